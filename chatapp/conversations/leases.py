"""Leases. A lease lets one run write to an answer, and its expiry reveals a dead worker."""

import os
import secrets
import time
from collections.abc import Collection
from functools import cache

import sqlalchemy as sa

from chatapp.conversations.conversation import Conversation
from chatapp.conversations.queries import UPDATE_BY_ID
from chatapp.db.schema import conversations

LEASE_SECONDS = 7

c = conversations.c


def generate_lease() -> str:
    """Return a new lease token, whose prefix identifies this process."""
    return _get_process_prefix(os.getpid()) + secrets.token_hex(6)


def renew_leases(db: sa.Connection, leased: Collection[Conversation], seconds: float) -> None:
    """Extend each lease by `seconds` from now, and save its `reserved_tokens`."""
    due_at = time.time() + seconds
    rows = [
        {"key": row.id, "answer_due_at": due_at, "reserved_tokens": row.reserved_tokens}
        for row in leased
    ]
    db.execute(UPDATE_BY_ID, rows)


def renew_process_leases(db: sa.Connection) -> None:
    """Renew every lease of this process, including those whose run has not started yet."""
    is_ours = c.lease.startswith(_get_process_prefix(os.getpid()))
    ids = sa.select(c.id).where(c.answer_due_at.is_not(None), is_ours)
    # One of this process's stalled transactions may hold a row lock.
    unlocked_ids = ids.with_for_update(skip_locked=True)
    renewal = conversations.update().where(c.id.in_(unlocked_ids))
    db.execute(renewal.values(answer_due_at=time.time() + LEASE_SECONDS))


def list_expired(db: sa.Connection) -> list[Conversation]:
    """Return the conversations whose lease or pause has expired."""
    rows = db.execute(conversations.select().where(c.answer_due_at < time.time()))
    return [Conversation(*row) for row in rows]


@cache
def _get_process_prefix(_process_id: int) -> str:
    """It is random because process ids repeat across hosts. The argument separates forks."""
    return secrets.token_hex(6)
