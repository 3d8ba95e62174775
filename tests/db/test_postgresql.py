"""PostgreSQL connections: pooling, prepared statements and PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from chatapp.conversations import queries
from chatapp.db.database import Database
from chatapp.settings import DEFAULT_POOL_SIZE
from chatapp.testing import Wait
from tests.support.services import run_pgbouncer


@pytest.fixture
def database_url(postgres):
    return postgres.create_database()


def test_transactions_behind_pgbouncer_keep_statement_timeout(postgres, database_url):
    def run_transaction(index):
        with database.write() as db:
            queries.insert_conversation(db, f"c{index}", "me")
            assert queries.find_conversation(db, f"c{index}", lock=True)
            return db.exec_driver_sql("SHOW statement_timeout").scalar()

    with (
        run_pgbouncer(postgres, database_url) as pooled_url,
        closing(Database(pooled_url)) as database,
        ThreadPoolExecutor(8) as pool,
    ):
        assert list(pool.map(run_transaction, range(400))) == ["4s"] * 400


def test_answer_is_stored_while_request_pool_is_exhausted(database_url, harness, claude, gate):
    def exhaust_pool(_text):
        if not gate.is_set():
            for _ in range(DEFAULT_POOL_SIZE):
                connections.enter_context(harness.runtime.database.read())
            gate.set()

    claude.reply("Before. ", Wait(gate), "After.")
    client = harness.create_client()
    with ExitStack() as connections:
        assert client.send(client.start(), "Hi", on_text=exhaust_pool).done


def test_statements_are_prepared_without_pooler(database_url, harness):
    with harness.database.read() as db:
        for _ in range(10):
            queries.find_conversation(db, "any")
        assert db.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()


def test_terminated_connection_is_replaced_and_still_rolls_back(deployment, harness):
    with harness.database.read() as db:
        backend_pid = db.exec_driver_sql("SELECT pg_backend_pid()").scalar()
    deployment.execute_sql(f"SELECT pg_terminate_backend({backend_pid}, 20000)")
    with pytest.raises(ZeroDivisionError), harness.database.write() as db:
        queries.insert_conversation(db, "rolled back", "me")
        raise ZeroDivisionError
    assert harness.load_conversation("rolled back") is None
