"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import copy
import os
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from chatapp.db import migrator
from chatapp.db.pool import POOL_TIMEOUT_SECONDS, ConnectionLimiter
from chatapp.errors import DatabaseUnavailableError, SettingsError
from chatapp.settings import DEFAULT_POOL_SIZE

URL_HINT = "Set CHAT_DATABASE_URL to sqlite:////path/to/chat.db or postgresql://user@host/name."

# The first key is "chat" in ASCII, which separates our advisory locks from the host's.
_ADVISORY_LOCK = sa.text(f"SELECT pg_advisory_xact_lock({0x63686174}, CAST(:key AS integer))")


class _DatabaseLockedError(DatabaseUnavailableError):
    """Another process holds the write lock. Before our first transaction, it is migrating."""


class Database:
    """A connection pool. Creating it migrates the database, or waits for the process that does.

    With `migrate=False` nothing is changed, and a transaction on an older format raises
    `SettingsError`. `path` is SQLite's main file, or None on PostgreSQL. `pool_size` applies only
    to PostgreSQL.
    """

    def __init__(
        self, url: str, *, migrate: bool = True, pool_size: int = DEFAULT_POOL_SIZE
    ) -> None:
        self._url, self._can_migrate = _parse_url(url), migrate
        backend = self._url.get_backend_name()
        self.path = Path(str(self._url.database)).absolute() if backend == "sqlite" else None
        try:
            self._backend = import_module(f"chatapp.db.engines.{backend}")
        except ImportError:
            raise SettingsError("Install the `postgresql` extra to use PostgreSQL.") from None
        options = {} if self.path else {"pool_size": pool_size + 1, "max_overflow": 0}
        self._engine = self._create_pooled_engine(**options)
        self._limiter = ConnectionLimiter(self._engine, pool_size)
        self._acquire_slot = self._limiter.acquire_slot
        self._unpooled_engine = self._create_engine(poolclass=sa.NullPool)
        self._inode: int | None = None
        self._signing_key: str | None = None
        if migrate:
            self._initialize()

    def get_stored_format(self) -> str | None:
        """Return the schema revision, or None if our tables or the SQLite file do not exist."""
        if self.path and not _get_inode(self.path):
            return None
        with self._begin(self._engine, write=False) as db:
            return migrator.get_stored_format(db)

    def get_signing_key(self) -> str:
        """Return the key that the first start generated. The first call migrates, if needed."""
        if self._signing_key is None:
            if (stored_format := self.get_stored_format()) != migrator.get_latest_format():
                self._migrate(stored_format)
            with self._begin(self._engine, write=False) as db:
                self._signing_key = migrator.get_signing_key(db)
        return self._signing_key

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Begin a read-only transaction."""
        self.get_signing_key()
        return self._begin(self._engine, write=False)

    def write(self) -> AbstractContextManager[sa.Connection]:
        """Begin a write transaction. Never wait inside it: it holds SQLite's only write lock."""
        self.get_signing_key()
        return self._begin(self._engine, write=True)

    def write_unpooled(self) -> AbstractContextManager[sa.Connection]:
        """Like `write`, for a native thread, which cannot use the event loop's pool."""
        return self._begin(self._unpooled_engine, write=True)

    def with_dedicated_pool(self) -> Database:
        """Return a copy for one thread, whose transactions do not queue behind requests."""
        if self.path:
            return self  # No SQLite transaction waits while it holds a connection.
        dedicated = copy.copy(self)
        dedicated._acquire_slot = self._limiter.acquire_reserved_slot
        return dedicated

    def close(self) -> None:
        """Close the idle connections. The next transaction opens a new one."""
        self._engine.dispose()
        self._inode = None

    def _create_pooled_engine(self, **options: Any) -> sa.Engine:
        engine = self._create_engine(pool_timeout=POOL_TIMEOUT_SECONDS, **options)
        os.register_at_fork(after_in_child=partial(_discard_connections, weakref.ref(engine)))
        return engine

    def _create_engine(self, **options: Any) -> sa.Engine:
        # Parameters hold customers' text, which must not reach the log through an exception.
        engine: sa.Engine = self._backend.create_engine(self._url, hide_parameters=True, **options)
        return engine

    def _initialize(self) -> None:
        log_progress = migrator.ProgressLogger(delay=1)
        while self._signing_key is None:
            try:
                if self.path:
                    self._prepare_file(self.path)
                self.get_signing_key()
            except _DatabaseLockedError:
                log_progress("Waiting for another process, which is migrating the database.")
                time.sleep(0.1)
            except OSError as error:
                raise SettingsError(f"Cannot create the database: {error}. {URL_HINT}") from None
            except DatabaseUnavailableError as error:
                if self.path:
                    raise SettingsError(str(error)) from None
                break  # A server may recover, and must not keep the host's app from starting.
        # Under --preload a fork follows, and the child would inherit our SQLite lock state.
        self.close()

    def _prepare_file(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Closing a descriptor releases the process's POSIX locks, so never open an existing file.
        if not path.exists():
            path.touch(mode=0o600)
        with _translate_errors(), self._unpooled_engine.connect() as db:
            db.exec_driver_sql("PRAGMA journal_mode = WAL")  # This persists in the file.

    def _migrate(self, stored_format: str | None) -> None:
        if not self._can_migrate:
            location = self.path or self._url.database
            raise SettingsError(migrator.format_migration_hint(stored_format, location))
        with self.write_unpooled() as db:
            if not self._backend.begin_migration(db):
                raise _DatabaseLockedError("Another process is migrating the database.")
            migrator.upgrade_database(db)

    @contextmanager
    def _begin(self, engine: sa.Engine, *, write: bool) -> Iterator[sa.Connection]:
        # SQLite would keep writing to an unlinked file, and lose those writes at exit.
        if self.path and self._inode and self._inode != _get_inode(self.path):
            raise DatabaseUnavailableError(
                f"{self.path} was removed or replaced. Put it back, or restart."
            )
        slot = self._acquire_slot() if engine is self._engine and not self.path else nullcontext()
        with _translate_errors(), slot, self._backend.begin_transaction(engine, write) as db:
            if self.path and not self._inode:
                self._inode = _get_inode(self.path)
            yield db
            db.commit()


def build_insert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT that supports ON CONFLICT clauses."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def build_upsert(dialect: str, table: sa.Table, *update_columns: str) -> sa.Insert:
    """Return an INSERT that, on a conflict, sets only `update_columns`."""
    insert = build_insert(dialect, table)
    if not update_columns:
        return insert.on_conflict_do_nothing()
    updates = {name: insert.excluded[name] for name in update_columns}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=updates)


def acquire_advisory_lock(db: sa.Connection, name: str) -> bool:
    """Lock `name` until the transaction ends. Return False on SQLite, which has one writer."""
    if db.dialect.name == "sqlite":
        return False
    db.execute(_ADVISORY_LOCK, {"key": zlib.crc32(name.encode()) >> 1})
    return True


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.IntegrityError, sa.exc.DataError:
        raise
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        message = f"The database is unavailable ({cause}). Check it and CHAT_DATABASE_URL."
        is_locked = cause == "database is locked"
        raise (_DatabaseLockedError if is_locked else DatabaseUnavailableError)(message) from None


def _get_inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return 0


def _parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise SettingsError(URL_HINT) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise SettingsError(URL_HINT)
    return url


def _discard_connections(engine_reference: weakref.ref[sa.Engine]) -> None:
    if engine := engine_reference():
        engine.dispose(close=False)
