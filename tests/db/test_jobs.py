"""The job queue, and the locks that are built on it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from chatapp.db import jobs
from tests.support.app import on_both_databases

pytestmark = on_both_databases


@pytest.fixture
def database(harness):
    return harness.database


def test_one_of_several_workers_claims_a_job(database):
    def claim_job(_):
        with database.write() as db:
            return jobs.claim_job(db, "id", 60)

    with database.write() as db:
        jobs.enqueue_job(db, "ticket", "id", "payload")
    with ThreadPoolExecutor(4) as pool:
        [job] = filter(None, pool.map(claim_job, range(12)))
    assert (job.payload, job.attempts) == ("payload", 1)


def test_expired_claim_can_be_claimed_again(database):
    with database.write() as db:
        jobs.enqueue_job(db, "ticket", "id")
        jobs.claim_job(db, "id", ttl_seconds=-1)
        assert jobs.claim_job(db, "id", 60).attempts == 2


def test_delayed_job_is_not_due(database):
    with database.write() as db:
        jobs.enqueue_job(db, "ticket", "id", delay=60)
        assert jobs.find_due_job(db, ["ticket"]) is None
        assert jobs.claim_job(db, "id", 60) is None


def test_job_enqueued_again_while_running_survives_completion(database):
    with database.write() as db:
        jobs.enqueue_job(db, "checkpoint", "id")
        job = jobs.claim_job(db, "id", ttl_seconds=0)
        jobs.enqueue_job(db, "checkpoint", "id")
        jobs.complete_job(db, job)
        jobs.complete_job(db, jobs.claim_job(db, "id", 60))
        assert jobs.list_jobs(db, "checkpoint") == []


def test_failed_job_is_due_again_only_after_retry(database):
    with database.write() as db:
        jobs.enqueue_job(db, "ticket", "id")
        jobs.mark_job_failed(db, "id", "No such mailbox")
        assert jobs.find_due_job(db, ["ticket"]) is None
        assert jobs.retry_failed_jobs(db) == 1
        assert jobs.find_due_job(db, ["ticket"]).failure is None


def test_lock_is_exclusive_until_its_ttl_expires(database):
    with database.write() as db:
        ttls = -1, 60, 60
        assert [jobs.try_acquire_lock(db, "name", ttl) for ttl in ttls] == [True, True, False]


def test_held_lock_is_exclusive_until_released(database):
    with jobs.hold_lock(database, "name") as first, jobs.hold_lock(database, "name") as second:
        assert (first, second) == (True, False)
    with jobs.hold_lock(database, "name") as third:
        assert third
