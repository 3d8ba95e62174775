"""A key-value store of versioned bytes, for values that one worker builds and all workers read."""

from collections.abc import Callable

import sqlalchemy as sa

from chatapp.db.database import Database, acquire_advisory_lock, build_upsert
from chatapp.db.schema import blobs

c = blobs.c


class BlobStore:
    """Each method is one transaction, and raises `DatabaseUnavailableError` during an outage."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def put(self, name: str, value: bytes) -> None:
        self.update(name, lambda _: value)

    def get(self, name: str) -> bytes | None:
        with self.database.read() as db:
            value: bytes | None = db.scalar(sa.select(c.value).where(c.name == name))
        return value

    def get_version(self, name: str) -> int:
        """Return a number that every write increments. It is 0 before the first."""
        with self.database.read() as db:
            return db.scalar(sa.select(c.version).where(c.name == name)) or 0

    def update(self, name: str, transform: Callable[[bytes], bytes]) -> None:
        """Atomically replace the value, or b"", by `transform(value)`, which must not block."""
        with self.database.write() as db:
            acquire_advisory_lock(db, f"blob {name}")
            query = sa.select(c.version, c.value).where(c.name == name)
            version, value = db.execute(query).first() or (0, b"")
            row = {"name": name, "version": version + 1, "value": transform(value)}
            db.execute(build_upsert(db.dialect.name, blobs, "version", "value"), row)

    def delete(self, name: str) -> None:
        with self.database.write() as db:
            db.execute(blobs.delete().where(c.name == name))

    def list_names(self, prefix: str) -> list[str]:
        with self.database.read() as db:
            # SQLite's LIKE would ignore case.
            query = sa.select(c.name).where(sa.func.substr(c.name, 1, len(prefix)) == prefix)
            return list(db.scalars(query.order_by(c.name)))
