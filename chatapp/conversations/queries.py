"""Queries on `chat_conversations`. Every change to a conversation locks its row first."""

import secrets
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from chatapp.conversations.conversation import Conversation
from chatapp.conversations.participants import Principal
from chatapp.db import erasure, jobs, schema
from chatapp.db.database import build_upsert
from chatapp.db.schema import conversations
from chatapp.errors import RequestError


class ConversationVersion(NamedTuple):
    """The columns by which the poller detects a change."""

    version: int
    lease: str | None
    answer_due_at: float | None
    stop_requested: bool
    has_remote_subscriber: bool


c = conversations.c

# Built once, because building a statement costs more than executing it.
_BY_ID = conversations.select().where(c.id == sa.bindparam("key"))
_CURRENT = conversations.select().where(c.owner == sa.bindparam("key"), sa.text("is_current"))
_HAS_ID = c.id.in_(sa.bindparam("keys", expanding=True))
_BY_IDS = conversations.select().where(_HAS_ID).order_by(c.id)
_VERSIONS = sa.select(c.id, *(c[name] for name in ConversationVersion._fields)).where(_HAS_ID)
_FOR_UPDATE = {query: query.with_for_update() for query in (_BY_ID, _CURRENT, _BY_IDS)}
_LATEST_ID = (
    sa.select(c.id)
    .where(c.owner == sa.bindparam("key"))
    .where(c.id.like(sa.bindparam("pattern")) | (c.id == sa.bindparam("id")))
    .order_by(c.updated_at.desc())
)
# Spelled as in their partial indexes.
IS_WAITING, IS_ASSIGNED = sa.text("status = 'waiting'"), sa.text("status = 'assigned'")
UPDATE_BY_ID = conversations.update().where(c.id == sa.bindparam("key"))


def generate_id() -> str:
    """Return a random id for a conversation, a message, a photo or a job."""
    return secrets.token_hex(12)


def insert_conversation(
    db: sa.Connection, id: str, owner: str, *, is_current: bool = False
) -> None:
    """Insert a row, unless `id` exists or a concurrent request has inserted the current one."""
    now = time.time()
    row = Conversation(id, owner, now, now, is_current)._asdict()
    db.execute(build_upsert(db.dialect.name, conversations), row)


def find_conversation(db: sa.Connection, id: str, *, lock: bool = False) -> Conversation | None:
    row = db.execute(_FOR_UPDATE[_BY_ID] if lock else _BY_ID, {"key": id}).first()
    return Conversation(*row) if row else None


def find_conversations(
    db: sa.Connection, ids: Collection[str], *, lock: bool = False
) -> dict[str, Conversation]:
    """Return the rows by id. They are locked in id order, to avoid deadlocks between workers."""
    rows = db.execute(_FOR_UPDATE[_BY_IDS] if lock else _BY_IDS, {"keys": list(ids)})
    return {row[0]: Conversation(*row) for row in rows}


def find_current_conversation(
    db: sa.Connection, owner: str, *, lock: bool = False
) -> Conversation | None:
    row = db.execute(_FOR_UPDATE[_CURRENT] if lock else _CURRENT, {"key": owner}).first()
    return Conversation(*row) if row else None


def get_conversation(db: sa.Connection, id: str, *, lock: bool = False) -> Conversation:
    """Return any owner's conversation, for staff. Raise `RequestError` if there is none."""
    if not (conversation := find_conversation(db, id, lock=lock)):
        raise RequestError("not_found")
    return conversation


def get_owned_conversation(
    db: sa.Connection, principal: Principal, id: str | None, *, lock: bool = False
) -> Conversation:
    """Return conversation `id`, or with None the current one, if `principal` owns it."""
    if id is None:
        conversation = find_current_conversation(db, principal.owner, lock=lock)
    else:
        conversation = find_conversation(db, id, lock=lock)
    if not conversation or conversation.owner != principal.owner:
        raise RequestError("not_found")
    return conversation


def lock_current_conversation(db: sa.Connection, principal: Principal) -> Conversation:
    """Lock and return the current conversation, creating it at the first message."""
    if conversation := find_current_conversation(db, principal.owner, lock=True):
        return conversation
    insert_conversation(db, generate_id(), principal.owner, is_current=True)
    return get_owned_conversation(db, principal, None, lock=True)


def get_versions(db: sa.Connection, ids: Collection[str]) -> dict[str, ConversationVersion]:
    rows = db.execute(_VERSIONS, {"keys": list(ids)}).all()
    return {id: ConversationVersion(*columns) for id, *columns in rows}


def list_conversations(
    db: sa.Connection,
    owner: str,
    limit: int | None = None,
    *,
    before: float | None = None,
    exclude_empty: bool = False,
) -> list[Conversation]:
    """Return the conversations of `owner`, most recently updated first."""
    query = conversations.select().where(c.owner == owner).order_by(c.updated_at.desc())
    if before is not None:
        query = query.where(c.updated_at < before)
    if exclude_empty:
        query = query.where(c.title != "")
    return [Conversation(*row) for row in db.execute(query.limit(limit))]


def list_active_ids(db: sa.Connection, owner: str, since: float) -> Sequence[str]:
    return db.scalars(sa.select(c.id).where(c.owner == owner, c.updated_at >= since)).all()


def find_latest_id(db: sa.Connection, owner: str, prefix: str, exact_id: str) -> str | None:
    """Return the latest id of `owner` that starts with `prefix` or equals `exact_id`."""
    id: str | None = db.scalar(_LATEST_ID, {"key": owner, "pattern": f"{prefix}%", "id": exact_id})
    return id


def save_conversation(db: sa.Connection, conversation: Conversation) -> Conversation:
    """Write every column, so the row must have stayed locked since it was read."""
    values = conversation._asdict()
    db.execute(UPDATE_BY_ID, {"key": values.pop("id")} | values)
    return conversation


def clear_current_conversation(db: sa.Connection, owner: str) -> None:
    if current := find_current_conversation(db, owner, lock=True):
        save_conversation(db, current._replace(is_current=False, version=current.version + 1))


def set_current_conversation(db: sa.Connection, conversation: Conversation) -> Conversation:
    """Make a locked `conversation` the one that its owner's page displays."""
    if conversation.is_current:
        return conversation
    clear_current_conversation(db, conversation.owner)
    try:
        with db.begin_nested():
            return save_conversation(db, conversation._replace(is_current=True))
    except sa.exc.IntegrityError:  # A concurrent request has set another one.
        return conversation


def delete_conversations(db: sa.Connection, ids: Sequence[str]) -> None:
    """Delete all but pending jobs, since the customer was promised a reply to their ticket."""
    db.execute(conversations.delete().where(c.id.in_(ids)))
    for table in (schema.photos, schema.search, schema.flagged_answers):
        db.execute(table.delete().where(table.c.conversation_id.in_(ids)))
    messages = schema.messages
    if db.execute(messages.delete().where(messages.c.conversation_id.in_(ids))).rowcount:
        erasure.schedule_erasure(db)
    jobs.delete_conversation_jobs(db, ids, failed_only=True)
