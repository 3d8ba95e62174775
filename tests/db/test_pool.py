"""How many connections a worker opens to PostgreSQL, and when it closes them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from chatapp.db import pool
from chatapp.db.database import Database
from chatapp.errors import DatabaseUnavailableError
from tests.support.waiting import wait_until


@pytest.fixture
def database_url(postgres):
    return postgres.create_database()


def count_connections(deployment):
    statement = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        " AND backend_type = 'client backend' AND pid != pg_backend_pid()"
    )
    return len(deployment.execute_sql(statement))


def get_backend_pid(database, seconds=0):
    with database.read() as db:
        return db.exec_driver_sql(f"SELECT pg_backend_pid(), pg_sleep({seconds})").scalar()


def test_concurrent_transactions_share_three_connections(database_url):
    with closing(Database(database_url)) as database, ThreadPoolExecutor(30) as executor:
        pids = set(executor.map(lambda _: get_backend_pid(database, 0.01), range(90)))
    assert len(pids) == 3


def test_queue_that_progresses_does_not_time_out(database_url, monkeypatch):
    monkeypatch.setattr(pool, "POOL_TIMEOUT_SECONDS", 1)  # The queue takes 1.5 seconds.
    with (
        closing(Database(database_url, pool_size=1)) as database,
        ThreadPoolExecutor(30) as executor,
    ):
        assert len(set(executor.map(lambda _: get_backend_pid(database, 0.05), range(30)))) == 1


def test_idle_worker_keeps_one_connection(deployment, harness, monkeypatch):
    monkeypatch.setattr(pool, "SHRINK_AFTER_SECONDS", 0.1)
    database = harness.runtime.database
    with database.read(), database.read(), database.read(), database.with_dedicated_pool().read():
        assert count_connections(deployment) >= 4
    harness.runtime.worker.start()
    wait_until(lambda: count_connections(deployment) == 1)


def test_exhausted_pool_times_out_and_recovers(database_url, monkeypatch):
    monkeypatch.setattr(pool, "POOL_TIMEOUT_SECONDS", 0.01)
    with closing(Database(database_url, pool_size=5)) as database:
        for _ in range(2):
            with ExitStack() as transactions:
                for _ in range(5):
                    transactions.enter_context(database.read())
                with pytest.raises(DatabaseUnavailableError, match="CHAT_DATABASE_POOL_SIZE=5"):
                    get_backend_pid(database)


def test_pool_size_is_a_setting(database_url, create_harness):
    database = create_harness(CHAT_DATABASE_POOL_SIZE=6).runtime.database
    with ExitStack() as transactions:
        assert len({transactions.enter_context(database.read()) for _ in range(6)}) == 6
