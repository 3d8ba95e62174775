"""Queries for the lists of conversations that staff see."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from chatapp.conversations.conversation import Conversation
from chatapp.conversations.queries import IS_ASSIGNED, IS_WAITING, find_conversations
from chatapp.db.schema import conversations, search
from chatapp.desk.flagged_answers import load_flagged_answers

c = conversations.c


class InboxRow(NamedTuple):
    conversation: Conversation
    email: str | None
    flags: set[str]


def count_waiting(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(conversations).where(IS_WAITING)) or 0


def list_waiting_ids(db: sa.Connection, limit: int, offset: int = 0) -> Sequence[str]:
    """Those who were told to wait in the chat come first, and then the longest wait."""
    query = sa.select(c.id).where(IS_WAITING).order_by(c.status_due_at.is_(None), c.waiting_since)
    return db.scalars(query.limit(limit).offset(offset)).all()


def list_assigned_ids(db: sa.Connection) -> Sequence[str]:
    """Return them most recently updated first."""
    # Sorted here, because for ORDER BY the planner may scan the whole `updated_at` index.
    rows: list[Any] = list(db.execute(sa.select(c.updated_at, c.id).where(IS_ASSIGNED)))
    return [id for _, id in sorted(rows, reverse=True)]


def list_recent_ids(
    db: sa.Connection,
    since: float | None = None,
    until: float | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
) -> Sequence[str]:
    """Return the non-empty conversations, most recently updated first."""
    query = sa.select(c.id).where(c.title != "").order_by(c.updated_at.desc())
    if since is not None:
        query = query.where(c.updated_at >= since)
    if until is not None:
        query = query.where(c.updated_at < until)
    return db.scalars(query.limit(limit).offset(offset)).all()


def load_inbox_rows(db: sa.Connection, ids: Sequence[str]) -> list[InboxRow]:
    """Return the rows in the order of `ids`, without deleted conversations."""
    by_id, flagged = find_conversations(db, ids), load_flagged_answers(db, ids)
    s = search.c
    query = sa.select(s.conversation_id, s.email).where(s.conversation_id.in_(ids))
    emails: dict[str, str | None] = dict(db.execute(query).all())
    return [
        InboxRow(by_id[id], emails.get(id), {answer.kind for answer in flagged[id]})
        for id in ids
        if id in by_id
    ]
