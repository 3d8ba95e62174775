"""The log of staff actions. It holds no customer's text, so it outlives a deletion."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from chatapp.conversations.participants import Staff
from chatapp.db.schema import audit_log

c = audit_log.c


class AuditEntry(NamedTuple):
    id: int
    at: float
    staff_id: str
    staff_name: str
    action: str  # A phrase that follows the name, such as "took over".
    conversation_id: str | None


def record_action(
    db: sa.Connection, staff: Staff, action: str, conversation_id: str | None = None
) -> None:
    """Call it in the transaction that performs `action`."""
    row = {"at": time.time(), "staff_id": staff.id, "staff_name": staff.name, "action": action}
    db.execute(audit_log.insert(), row | {"conversation_id": conversation_id})


def list_recent_entries(db: sa.Connection, limit: int, offset: int = 0) -> list[AuditEntry]:
    """Return entries, newest first."""
    query = audit_log.select().order_by(c.id.desc()).limit(limit).offset(offset)
    return [AuditEntry(*row) for row in db.execute(query)]


def list_conversation_entries(db: sa.Connection, conversation_id: str) -> list[AuditEntry]:
    """Return a conversation's entries, oldest first."""
    query = audit_log.select().where(c.conversation_id == conversation_id).order_by(c.id)
    return [AuditEntry(*row) for row in db.execute(query)]
