"""Deletes expired data, in batches that hold the write lock only briefly."""

import time

import sqlalchemy as sa

from chatapp.conversations.queries import delete_conversations
from chatapp.db import counters, jobs
from chatapp.db.database import Database
from chatapp.db.schema import conversations

DAY_SECONDS = 86_400
BATCH_SIZE = 50

c = conversations.c


def delete_expired_data(database: Database, retention_days: int) -> None:
    """Delete expired counters and locks, and conversations that are empty or past retention."""
    with database.write() as db:
        counters.delete_expired_counters(db)
        jobs.delete_expired_locks(db)
    # The condition is spelled as in its partial index.
    _delete_conversations(database, DAY_SECONDS, sa.text("title = ''"))
    if retention_days:
        _delete_conversations(database, retention_days * DAY_SECONDS)


def _delete_conversations(
    database: Database, idle_seconds: float, *conditions: sa.TextClause
) -> None:
    query = sa.select(c.id).where(c.updated_at < time.time() - idle_seconds, *conditions)
    while True:
        with database.write() as db:
            ids = db.scalars(query.limit(BATCH_SIZE).with_for_update(skip_locked=True)).all()
            delete_conversations(db, ids)
        if len(ids) < BATCH_SIZE:
            return
        time.sleep(0.05)
