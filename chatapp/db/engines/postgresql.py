"""PostgreSQL connections with short timeouts, which also work behind PgBouncer."""

from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

from chatapp.db.engines import connect_and_execute

STATEMENT_TIMEOUT_SECONDS = 4
# A frozen server enforces no statement timeout, so the client has a slightly longer one.
READ_TIMEOUT_SECONDS = 5
# Releases the locks of a worker that froze inside a transaction, before their waiters time out.
IDLE_TRANSACTION_TIMEOUT_SECONDS = 3
CONNECT_TIMEOUT_SECONDS = 3
MIGRATION_LOCK_KEY = 0x63686174  # "chat"


class ReadTimeoutError(psycopg.OperationalError):
    """The server accepted a request, and did not respond."""


class Connection(psycopg.Connection[Any]):
    """Closes itself when the server sends nothing for `read_timeout` seconds."""

    read_timeout: float | None = READ_TIMEOUT_SECONDS

    def wait[T](self, gen: PQGen[T], interval: float = 1, timeout: float | None = None) -> T:
        """psycopg calls this for every exchange with the server."""
        try:
            return super().wait(gen, interval, self.read_timeout)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise ReadTimeoutError(f"no response within {self.read_timeout} seconds") from None


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    """Return an engine in autocommit mode, for use with `begin_transaction`."""
    engine = sa.create_engine(
        url,
        connect_args={
            "autocommit": True,
            "connect_timeout": CONNECT_TIMEOUT_SECONDS,
            # Keepalives detect a lost host during a migration, which has no read timeout.
            "keepalives_idle": 10,
            "keepalives_interval": 2,
        },
        **options,
    )
    sa.event.listen(engine, "do_connect", _open_connection)
    return engine


def begin_transaction(engine: sa.Engine, write: bool) -> sa.Connection:
    """Begin a transaction, set its timeouts and verify the connection, in one round trip.

    The timeouts are local to the transaction, because a pooler shares the session. A read uses one
    snapshot, as on SQLite, or the messages that it loads could be ahead of their cursor.
    """
    begin = "BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ"
    statement = (
        f"{begin}; SET LOCAL statement_timeout = '{STATEMENT_TIMEOUT_SECONDS}s';"
        f" SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_TIMEOUT_SECONDS}s'"
    )
    try:
        return connect_and_execute(engine, statement)
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated or isinstance(error.orig, ReadTimeoutError):
            raise
    return connect_and_execute(engine, statement)  # The server had closed the pooled connection.


def begin_migration(db: sa.Connection) -> bool:
    """Take the migration lock and disable the timeouts. Return False if the lock is held.

    The connection must not be reused afterwards.
    """
    if not db.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(MIGRATION_LOCK_KEY))):
        return False
    db.exec_driver_sql(
        "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
    )
    connection = db.connection.driver_connection
    assert isinstance(connection, Connection)
    connection.read_timeout = None
    return True


def _open_connection(_dialect: Any, _record: Any, arguments: Any, options: Any) -> Connection:
    connection = Connection.connect(*arguments, **options)
    # A pooler announces a fake process id. It may give each transaction another session, in which
    # our prepared statements do not exist.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    return connection
