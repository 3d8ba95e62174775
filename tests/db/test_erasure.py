"""Deleted text leaves SQLite's files, while the database stays open."""

import random
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from chatapp.conversations import message_log, queries
from chatapp.conversations.retention import delete_expired_data
from chatapp.db import erasure, jobs
from chatapp.db.database import Database
from chatapp.desk.search_terms import get_text_terms
from chatapp.server.job_runner import run_erasure_jobs
from tests.support.messages import build_exchange
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

# Another process reads the files, since closing one here would release this process's locks on it.
READ_FILES = "import sys; sys.stdout.buffer.writelines(open(p, 'rb').read() for p in sys.argv[1:])"
APPEND_TEXT = sa.text("UPDATE chat_messages SET body = body || :text WHERE conversation_id = :id")
HOUR_SECONDS = 3600


@pytest.fixture(autouse=True)
def no_checkpoint_delay(monkeypatch):
    monkeypatch.setattr(erasure, "CHECKPOINT_DELAY_SECONDS", 0)
    monkeypatch.setattr("chatapp.server.worker.ERASURE_INTERVAL_SECONDS", 0.1)


def read_file_bytes(deployment):
    command = [sys.executable, "-S", "-c", READ_FILES, *deployment.directory.glob("chat.db*")]
    return subprocess.run(command, capture_output=True, check=True).stdout


def find_secrets(deployment):
    return {name.decode() for name in re.findall(rb"secret(\w+?)x", read_file_bytes(deployment))}


def store_secrets(database, *names):
    with database.write() as db:
        for name in names:
            queries.insert_conversation(db, name, "me")
            exchange = build_exchange(1, "Hi", answer=f"secret{name}x")
            message_log.write_messages(db, queries.get_conversation(db, name), *exchange)


def list_job_kinds(deployment):
    rows = deployment.execute_sql("SELECT kind FROM chat_jobs WHERE kind != 'lock'")
    return {kind for (kind,) in rows}


def advance_time(deployment, *, hours_since_deletion, idle_seconds):
    """Make the jobs' and the conversations' timestamps older."""
    elapsed = hours_since_deletion * HOUR_SECONDS
    deployment.execute_sql(
        "UPDATE chat_jobs SET due_at = due_at - :elapsed, payload = :deleted_at",
        elapsed=elapsed,
        deleted_at=str(time.time() - elapsed),
    )
    statement = "UPDATE chat_conversations SET updated_at = :at"
    deployment.execute_sql(statement, at=time.time() - idle_seconds)


@pytest.fixture
def kept_names(deployment, harness):
    """Delete half of 600 conversations, and return the rest. A checkpoint leaves fragments."""
    names, rng = [str(number) for number in range(600)], random.Random(1)
    store_secrets(harness.database, *names)
    with harness.database.write() as db:  # Growing rows move between pages, as answers do.
        for id in rng.choices(names, k=3 * len(names)):
            db.execute(APPEND_TEXT, {"id": id, "text": f" secret{id}x" * rng.randint(1, 20)})
    with harness.database.write() as db:
        queries.delete_conversations(db, names[::2])
    # Whether a moved row leaves a fragment depends on the page layout, so guarantee one.
    store_secrets(harness.database, "fragment")
    with deployment.engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA secure_delete = OFF")
        connection.exec_driver_sql("DELETE FROM chat_messages WHERE conversation_id = 'fragment'")
    run_erasure_jobs(harness.runtime)
    assert find_secrets(deployment) > set(names[1::2])
    return set(names[1::2])


def test_running_chat_checkpoints_after_customer_deletes(deployment, harness, claude):
    customers = {name: harness.create_customer() for name in ("gone", "kept")}
    for name, customer in customers.items():
        claude.reply(f"You said secret{name}x.")
        customer.ask(f"secret{name}x")
    assert find_secrets(deployment) == {"gone", "kept"}
    customers["gone"].http.delete(customers["gone"].path)
    wait_until(lambda: find_secrets(deployment) == {"kept"})


def test_delete_command_checkpoints_immediately(deployment, harness):
    store_secrets(harness.database, "named", "kept")
    deployment.run_cli("conversations", "delete", "named")
    assert find_secrets(deployment) == {"kept"}


def test_retention_schedules_erasure(deployment, harness):
    store_secrets(harness.database, "old", "kept")
    harness.update_conversation("old", updated_at=0)
    delete_expired_data(harness.database, 30)
    run_erasure_jobs(harness.runtime)
    assert find_secrets(deployment) == {"kept"}


def test_ticket_of_deleted_conversation_is_erased_after_delivery(deployment, harness):
    fields = '"id":"1","conversation_id":"c","customer":null,"email":"","note":""'
    with harness.database.write() as db:
        payload = f'{{{fields},"transcript":"secretgonex"}}'
        jobs.enqueue_job(db, "ticket", "1", payload, conversation_id="c")
    assert find_secrets(deployment) == {"gone"}
    harness.runtime.helpdesk = lambda _: None
    harness.runtime.worker.start()
    wait_until(lambda: find_secrets(deployment) == set())


def test_long_reader_postpones_checkpoint(deployment, harness, caplog, monkeypatch):
    monkeypatch.setattr("chatapp.server.job_runner.MAX_BATCH_SECONDS", 0.1)
    store_secrets(harness.database, "gone")
    with harness.database.read() as backup:
        queries.get_conversation(backup, "gone")
        with harness.database.write() as db:
            queries.delete_conversations(db, ["gone"])
        run_erasure_jobs(harness.runtime)
        assert "remains in the write-ahead log" in caplog.text
        assert find_secrets(deployment) == {"gone"}
    run_erasure_jobs(harness.runtime)
    assert find_secrets(deployment) == set()


@pytest.mark.parametrize(
    ("hours_since_deletion", "idle_seconds", "is_vacuumed"),
    [(1, HOUR_SECONDS, False), (7, 60, False), (7, HOUR_SECONDS, True), (23, 1, True)],
)
def test_vacuum_runs_when_idle_and_within_one_day(
    deployment, harness, kept_names, hours_since_deletion, idle_seconds, is_vacuumed
):
    advance_time(deployment, hours_since_deletion=hours_since_deletion, idle_seconds=idle_seconds)
    run_erasure_jobs(harness.runtime)
    assert (find_secrets(deployment) == kept_names) == is_vacuumed
    assert list_job_kinds(deployment) == (set() if is_vacuumed else {"vacuum"})


def test_running_answer_postpones_vacuum(deployment, harness, kept_names):
    advance_time(deployment, hours_since_deletion=23, idle_seconds=HOUR_SECONDS)
    harness.update_conversation(min(kept_names), lease="running")
    run_erasure_jobs(harness.runtime)
    assert list_job_kinds(deployment) == {"vacuum"}


def test_file_with_host_table_is_not_vacuumed_automatically(deployment, harness, kept_names):
    deployment.execute_sql("CREATE TABLE chat_orders AS SELECT 'a' AS name UNION ALL SELECT 'b'")
    deployment.execute_sql("DELETE FROM chat_orders WHERE name = 'a'")
    advance_time(deployment, hours_since_deletion=23, idle_seconds=HOUR_SECONDS)
    run_erasure_jobs(harness.runtime)
    assert deployment.execute_sql("SELECT rowid, name FROM chat_orders") == [(2, "b")]
    assert find_secrets(deployment) > kept_names
    assert list_job_kinds(deployment) == set()


def test_vacuum_command_removes_fragments_and_keeps_other_rows(deployment, kept_names):
    rows = deployment.dump_messages()
    assert "Vacuumed" in deployment.run_cli("vacuum")
    assert find_secrets(deployment) == kept_names
    assert deployment.dump_messages() == rows
    assert deployment.execute_sql("PRAGMA integrity_check") == [("ok",)]


def test_vacuum_removes_deleted_search_terms(deployment, staff_harness):
    ids = [staff_harness.seed_conversation(word) for word in ("walrus", "heron")]
    assert staff_harness.staff.search_inbox("walrus") == ids[:1]
    [term] = get_text_terms("walrus")
    suffix = term[2:].encode()  # The index shares prefixes between terms.
    deployment.run_cli("conversations", "delete", ids[0])
    assert suffix in read_file_bytes(deployment)
    deployment.run_cli("vacuum")
    assert suffix not in read_file_bytes(deployment)
    assert staff_harness.staff.search_inbox("heron") == ids[1:]


def test_vacuum_command_does_not_create_missing_file(deployment):
    assert "There is no database" in deployment.run_cli("vacuum", exit_code=1)
    assert not list(deployment.directory.glob("chat.db*"))


def test_migration_erases_text_that_format_001_left_in_free_pages(deployment):
    deployment.migrate_database("001")
    with closing(sqlite3.connect(deployment.directory / "chat.db", autocommit=True)) as old:
        old.execute("PRAGMA secure_delete = OFF")
        for id, body in enumerate(["secretshortx" * 9, "secretlongx" * 50_000, "secretkeptx"]):
            old.execute("INSERT INTO chat_outbox VALUES (?, ?, 0, 0, 'c')", [id, body])
        old.execute("DELETE FROM chat_outbox WHERE body != 'secretkeptx'")
    assert find_secrets(deployment) == {"short", "long", "kept"}
    Database(deployment.database_url).close()
    assert find_secrets(deployment) == {"kept"}
