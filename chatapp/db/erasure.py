"""Removes deleted text from SQLite's files. PostgreSQL has its own vacuum.

`secure_delete` zeroes a deleted row, but copies remain in two places. The write-ahead log keeps old
versions of each page until a truncating checkpoint. Pages from which a row once moved, and the
full-text index, keep fragments until a VACUUM, which blocks writers while it copies the file.
"""

import logging
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from chatapp.concurrency import run_in_native_thread
from chatapp.db import jobs, schema
from chatapp.db.database import Database
from chatapp.db.engines.sqlite import configure_connection
from chatapp.errors import DatabaseUnavailableError

log = logging.getLogger("chatapp.db")

CHECKPOINT_DELAY_SECONDS = 5
# Writers queue behind a waiting checkpoint, so it waits briefly and is retried.
CHECKPOINT_BUSY_TIMEOUT_SECONDS = 0.25
VACUUM_BUSY_TIMEOUT_SECONDS = 5
# The delay batches a day's deletions, and leaves a window that always includes part of a night.
VACUUM_DELAY_SECONDS = 6 * 3600
VACUUM_DEADLINE_SECONDS = 22 * 3600
VACUUM_RETRY_SECONDS = 20
MAX_REQUIRED_IDLE_SECONDS = 30 * 60

c = schema.conversations.c


def schedule_erasure(db: sa.Connection) -> None:
    """Queue a checkpoint and a VACUUM. Call it in any transaction that deletes customers' text."""
    if db.dialect.name == "sqlite":
        jobs.enqueue_job(db, "checkpoint", "checkpoint", delay=CHECKPOINT_DELAY_SECONDS)
        jobs.enqueue_job(db, "vacuum", "vacuum", str(time.time()), delay=VACUUM_DELAY_SECONDS)


def run_checkpoint_job(database: Database, _job: jobs.Job) -> float | None:
    """Truncate the write-ahead log. Return the seconds until a retry if it is in use."""
    if truncate_wal(database):
        return None
    log.warning("Deleted text remains in the write-ahead log: another transaction is using it.")
    return CHECKPOINT_DELAY_SECONDS


def run_vacuum_job(database: Database, job: jobs.Job) -> float | None:
    """Run `vacuum_database`. Return the seconds until a retry if the database is in use."""
    with database.read() as db:
        if not _is_idle(db, deleted_at=float(job.payload)):
            return VACUUM_RETRY_SECONDS
        # VACUUM would block the host's writers, and can renumber its rowids.
        index_only = has_host_tables(db)
    vacuum_database(database, index_only=index_only)
    return None


def truncate_wal(database: Database) -> bool:
    """Checkpoint and empty the write-ahead log. Return False if a transaction prevented that."""
    # The passive checkpoint copies most pages without the write lock.
    statements = "PRAGMA wal_checkpoint(PASSIVE)", "PRAGMA wal_checkpoint(TRUNCATE)"
    [(is_busy, *_)] = _execute_statements(database, CHECKPOINT_BUSY_TIMEOUT_SECONDS, *statements)
    return not is_busy


def vacuum_database(database: Database, *, index_only: bool = False) -> None:
    """Rebuild the full-text index and the file, which drops every fragment of deleted rows."""
    optimize_index = "INSERT INTO chat_search_index (chat_search_index) VALUES ('optimize')"
    statements = [optimize_index] if index_only else [optimize_index, "VACUUM"]
    _execute_statements(database, VACUUM_BUSY_TIMEOUT_SECONDS, *statements)
    if not truncate_wal(database):  # The main file keeps its old pages until a checkpoint.
        with database.write() as db:
            jobs.enqueue_job(db, "checkpoint", "checkpoint")


def has_host_tables(db: sa.Connection) -> bool:
    our_tables = {*schema.metadata.tables, "chat_version"}
    return any(
        name not in our_tables and not name.startswith("chat_search_index")
        for name in sa.inspect(db).get_table_names()
    )


def _is_idle(db: sa.Connection, deleted_at: float) -> bool:
    """The required idle time falls to zero at the deadline. A running answer always postpones."""
    remaining_share = max(1 - (time.time() - deleted_at) / VACUUM_DEADLINE_SECONDS, 0)
    idle_seconds = time.time() - (db.scalar(sa.select(sa.func.max(c.updated_at))) or 0)
    has_running_answer = db.scalar(sa.select(sa.exists().where(c.lease.is_not(None))))
    return not has_running_answer and idle_seconds >= MAX_REQUIRED_IDLE_SECONDS * remaining_share


def _execute_statements(
    database: Database, busy_timeout: float, *statements: str
) -> list[tuple[int, ...]]:
    """Execute `statements` in autocommit mode in a native thread. Return the last one's rows."""
    uri = f"{Path(str(database.path)).as_uri()}?mode=rw"

    def execute_all() -> list[tuple[int, ...]]:
        with closing(sqlite3.connect(uri, uri=True, timeout=busy_timeout, autocommit=True)) as db:
            configure_connection(db)
            return [db.execute(statement).fetchall() for statement in statements][-1]

    try:
        return run_in_native_thread(execute_all)
    except sqlite3.Error as error:
        message = f"{statements[-1]} failed on {database.path}: {error}."
        raise DatabaseUnavailableError(message) from None
