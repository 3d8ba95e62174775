"""Which staff are online. Each open staff page sends a heartbeat."""

import time

import sqlalchemy as sa

from chatapp.db.database import Database, build_upsert
from chatapp.db.schema import staff_presence

PRESENCE_TTL_SECONDS = 75  # A background tab's timers may run only once a minute.
MIN_WRITE_INTERVAL_SECONDS = 5

c = staff_presence.c


def record_heartbeat(database: Database, staff_id: str) -> None:
    """Most calls only read, so that polling pages do not compete for the write lock."""
    with database.read() as db:
        seen_at = db.scalar(sa.select(c.seen_at).where(c.staff_id == staff_id)) or 0
    if (now := time.time()) - seen_at >= MIN_WRITE_INTERVAL_SECONDS:
        with database.write() as db:
            upsert = build_upsert(db.dialect.name, staff_presence, "seen_at")
            db.execute(upsert, {"staff_id": staff_id, "seen_at": now})


def mark_offline(db: sa.Connection, staff_id: str) -> None:
    db.execute(staff_presence.delete().where(c.staff_id == staff_id))


def is_staff_online(db: sa.Connection) -> bool:
    is_recent = c.seen_at > time.time() - PRESENCE_TTL_SECONDS
    return bool(db.scalar(sa.select(sa.exists().where(is_recent))))
