"""The number of writes per message, and the query plans on a large database."""

import re
import time
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from chatapp.conversations import retention
from chatapp.db import counters, jobs
from chatapp.testing import ToolCall
from tests.support.api_client import get_pending_call_id
from tests.support.app import on_both_databases
from tests.support.shop import create_app
from tests.support.waiting import wait_until

RETENTION_DAYS = 30

# For each table, a SELECT that makes the rows of conversation number `i`.
SEED_QUERIES = frozendict(
    {
        """chat_conversations (id, owner, created_at, updated_at, is_current, version,
            question_count, title, window_start, stop_requested, has_remote_subscriber,
            indexed_version)""": """
            SELECT 'c' || i, 'guest:' || i, :now - 30 * i, :now - 30 * i, true, 2, 1,
                'Hello', 1, false, false, 2 FROM numbers""",
        "chat_messages": """
            SELECT 'c' || i, number, 1, 'm' || number, 'customer', 2, false, '{}'
            FROM numbers, (SELECT 1 AS number UNION SELECT 2) AS message_numbers""",
        "chat_counters": "SELECT 'hourly', 'messages ' || i, 1, :now + 3600 FROM numbers",
        "chat_jobs (id, kind, payload, attempts, due_at, conversation_id)": """
            SELECT 'o' || i, 'reply_mail', '', 1, :now + i, 'c' || i FROM numbers""",
    }
)
LARGE_TABLES = "conversations|messages|counters|jobs"
SMALL_INDEXES = "running|unindexed"  # Partial indexes with few rows, which may be scanned.
FULL_SCAN = re.compile(rf"(SCAN|Seq Scan on) chat_({LARGE_TABLES})(?!.*_({SMALL_INDEXES}))")

pytestmark = on_both_databases


@pytest.fixture
def harness(create_harness):
    return create_harness(create_app, CHAT_RETENTION_DAYS=RETENTION_DAYS)


@contextmanager
def record_statements():
    """Yield a list that receives each statement of any engine, with one set of its parameters."""
    statements = []

    def record_statement(_connection, _cursor, statement, parameters, _context, executemany):
        statements.append((statement, parameters[0] if executemany else parameters))

    sa.event.listen(sa.Engine, "before_cursor_execute", record_statement)
    try:
        yield statements
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement)


def seed_finished_conversations(deployment, count):
    numbers = "RECURSIVE numbers(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < :n)"
    for table, query in SEED_QUERIES.items():
        statement = f"INSERT INTO {table} WITH {numbers} {query}"
        deployment.execute_sql(statement, n=count, now=time.time())
    if deployment.engine.name == "postgresql":  # As autovacuum would. SQLite is never analyzed.
        deployment.execute_sql("ANALYZE")


def exercise_queries(harness, claude):
    """Run a customer's requests, the job queue, recovery and retention."""
    customer = harness.create_customer()
    claude.reply("Shall I?", ToolCall("cancel_order", {"order_id": "1"}))
    claude.script = lambda _: ["Done."]
    customer.run_turn("resume", approved=[get_pending_call_id(customer.ask("Cancel it"))])
    assert customer.ask("Thank you").done
    customer.get_messages()
    assert customer.http.get("/chat/").status_code == 200
    assert customer.run_turn("retry").done
    with harness.database.write() as db:
        jobs.enqueue_job(db, "ticket", "ticket", "{}", conversation_id=customer.conversation_id)
        jobs.claim_job(db, jobs.find_due_job(db, ["ticket"]).id, 60)
        jobs.count_jobs(db, "ticket")
        counters.get_counters(db, counters.CounterKind.USAGE)
    orphan_id = harness.seed_conversation("Hi", finish_reason=None, columns={"answer_due_at": 0})
    wait_until(lambda: harness.load_conversation(orphan_id).answer_due_at is None)
    headers = {"Chat-Seen": f".{customer.conversation_id}.1"}
    for path in "chats", "news", "earlier?above=3":
        assert customer.http.get(f"/chat/{path}", headers=headers).status_code == 200
    retention.delete_expired_data(harness.database, RETENTION_DAYS)
    assert customer.http.delete(customer.path).status_code == 204


def test_message_and_answer_take_two_writes(customer, claude):
    claude.script = lambda _: ["Yes."]
    customer.ask("First?")
    with record_statements() as statements:
        assert all(customer.ask("And then?").done for _ in range(20))
    assert sum(sql.startswith("INSERT INTO chat_messages") for sql, _ in statements) == 40


def test_no_query_scans_large_table(deployment, harness, claude, monkeypatch):
    monkeypatch.setattr("chatapp.agent.recovery.GRACE_SECONDS", 0)
    seed_finished_conversations(deployment, 5_000)
    harness.update_conversation("c1", updated_at=0)
    with record_statements() as statements:
        exercise_queries(harness, claude)
    queries = {sql: values for sql, values in statements if re.match("SELECT|UPDATE|DELETE", sql)}

    assert len(queries) > 20
    explain = "EXPLAIN QUERY PLAN" if deployment.engine.name == "sqlite" else "EXPLAIN"
    with deployment.engine.connect() as connection:
        for sql, values in queries.items():
            rows = connection.exec_driver_sql(f"{explain} {sql}", values)
            plan = "\n".join(row[-1] for row in rows)
            assert not FULL_SCAN.search(plan), f"{sql}\n{plan}"
            # For this one, the other indexes match nearly every row, which amounts to a scan.
            if "title = ''" in sql:
                assert "chat_conversations_empty" in plan, plan
