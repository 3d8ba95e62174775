"""The periodic deletion of expired conversations and counters."""

import time

import pytest

from chatapp.conversations import queries, retention
from chatapp.db import counters, jobs
from chatapp.db.counters import CounterKey, CounterKind
from tests.support.app import on_both_databases
from tests.support.waiting import wait_until

RETENTION_DAYS = 30

pytestmark = on_both_databases


@pytest.fixture
def harness(create_harness):
    return create_harness(CHAT_RETENTION_DAYS=RETENTION_DAYS)


def seed_conversation(harness, age_days):
    return harness.seed_conversation("Hi", columns={"updated_at": time.time() - age_days * 86_400})


def read_hourly_counters(deployment):
    """Return the name and value of each hourly counter, including the expired ones."""
    return deployment.execute_sql("SELECT name, value FROM chat_counters WHERE kind = 'hourly'")


def test_background_job_deletes_conversations_past_retention(harness):
    recent_id = seed_conversation(harness, RETENTION_DAYS - 1)
    expired_ids = [
        seed_conversation(harness, RETENTION_DAYS + 1) for _ in range(retention.BATCH_SIZE + 10)
    ]
    harness.runtime.worker.start()
    wait_until(lambda: not any(map(harness.load_conversation, expired_ids)))
    assert not any(map(harness.load_messages, expired_ids))
    assert harness.load_conversation(recent_id) and harness.load_messages(recent_id)


def test_empty_conversations_are_deleted_after_one_day(harness):
    for conversation_id, age_days in ("new", 0.9), ("old", 1.1):
        with harness.database.write() as db:
            queries.insert_conversation(db, conversation_id, "me")
        harness.update_conversation(conversation_id, updated_at=time.time() - age_days * 86_400)
    retention.delete_expired_data(harness.database, RETENTION_DAYS)
    assert harness.load_conversation("new") and not harness.load_conversation("old")


def test_only_pending_ticket_outlives_its_expired_conversation(harness):
    conversation_id = seed_conversation(harness, RETENTION_DAYS + 1)
    with harness.database.write() as db:
        for job_id in "failed", "pending":
            jobs.enqueue_job(db, "ticket", job_id, "{}", conversation_id=conversation_id)
        jobs.mark_job_failed(db, "failed", "550")
    retention.delete_expired_data(harness.database, RETENTION_DAYS)
    assert not harness.load_conversation(conversation_id)
    with harness.database.read() as db:
        assert [job.id for job in jobs.list_jobs(db, "ticket")] == ["pending"]


def test_expired_counters_are_deleted(deployment, harness):
    with harness.database.write() as db:
        counters.increment_counter(
            db, CounterKey(CounterKind.HOURLY, "expired", time.time() - 1), 1
        )
        counters.increment_counter(
            db, CounterKey(CounterKind.HOURLY, "current", time.time() + 3600), 1
        )
    retention.delete_expired_data(harness.database, RETENTION_DAYS)
    assert read_hourly_counters(deployment) == [("current", 1)]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_expired_counter_is_skipped_while_another_transaction_renews_it(deployment, harness):
    with harness.database.write() as db:
        counters.increment_counter(db, CounterKey(CounterKind.HOURLY, "me", 0), 5)
    with harness.database.write() as db:
        counters.increment_counter(db, CounterKey(CounterKind.HOURLY, "me", time.time() + 3600), 1)
        retention.delete_expired_data(harness.database, RETENTION_DAYS)
    assert read_hourly_counters(deployment) == [("me", 1)]
