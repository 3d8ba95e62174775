"""SQLite connections that wait for a lock without blocking the event loop."""

import sqlite3
import time
from typing import Any

import sqlalchemy as sa

from chatapp.db.engines import connect_and_execute

LOCK_TIMEOUT_SECONDS = 3


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    """Return an engine in autocommit mode, for use with `begin_transaction`."""
    engine = sa.create_engine(url, connect_args={"timeout": 0, "isolation_level": None}, **options)
    sa.event.listen(engine, "connect", configure_connection)
    return engine


def begin_transaction(engine: sa.Engine, write: bool) -> sa.Connection:
    """Retry until the lock is free. SQLite's own busy timeout would block every greenlet."""
    deadline, delay = time.monotonic() + LOCK_TIMEOUT_SECONDS, 0.001
    while True:
        try:
            return connect_and_execute(engine, "BEGIN IMMEDIATE" if write else "BEGIN")
        except sa.exc.OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
        time.sleep(delay)
        delay = min(delay * 1.5, 0.02)


def begin_migration(db: sa.Connection) -> bool:
    """Zero the free pages. The write lock already excludes other migrations.

    Format 001 was written without `secure_delete`, so its free pages may hold deleted text. A
    table that fills them all leaves zeros when it is dropped.
    """
    db.exec_driver_sql("""
        CREATE TABLE chat_filler AS WITH RECURSIVE pages(remaining) AS (
            SELECT freelist_count FROM pragma_freelist_count
            UNION ALL SELECT remaining - 1 FROM pages WHERE remaining > 0
        ) SELECT zeroblob(page_size) FROM pages, pragma_page_size
    """)
    db.exec_driver_sql("DROP TABLE chat_filler")
    return True


def configure_connection(connection: sqlite3.Connection, _record: object = None) -> None:
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = ON")  # Overwrites deleted rows with zeros.
