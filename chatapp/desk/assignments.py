"""Staff's operations on a conversation: take over, reply and hand back.

An assignment is a lease. The assignee's open page renews it, and any worker ends an expired one, so
that no customer keeps writing to someone who has left.
"""

import logging
import time
from typing import TYPE_CHECKING

import sqlalchemy as sa

from chatapp.agent.answers import stop_answer
from chatapp.conversations import queries
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.message_log import create_system_message, find_message_number
from chatapp.conversations.messages import StaffReply
from chatapp.conversations.participants import Principal, RequestMetadata, Staff
from chatapp.db.database import Database
from chatapp.db.schema import conversations
from chatapp.desk import presence
from chatapp.desk.audit_log import record_action
from chatapp.desk.escalations import expire_wait
from chatapp.desk.replies import enqueue_reply_mail
from chatapp.desk.status import change_status
from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.limits.rate_limits import check_message_length

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.escalation")

ASSIGNMENT_TTL_SECONDS = 90  # A background tab's timers may run only once a minute.
ACTIVE_CONVERSATION_SECONDS = 600


def take_over_conversation(runtime: Runtime, staff: Staff, id: str, instead_of: str = "") -> None:
    """Assign it to `staff`. A colleague's conversation needs their id as `instead_of`."""
    with runtime.database.write() as db:
        conversation = queries.get_conversation(db, id, lock=True)
        if conversation.staff_id not in (None, staff.id, instead_of):
            raise RequestError("held", conversation.staff_name or "")
        if conversation.staff_id != staff.id:
            message = create_system_message(conversation, "staff_joined", name=staff.name)
            change_status(db, conversation, "take_over", message, staff=staff, due_at=_get_expiry())
            record_action(db, staff, "took over", id)
    # No answer can start or resume now, so one stop is enough.
    stop_answer(runtime, Principal(conversation.owner, RequestMetadata("")), id)


def send_reply(runtime: Runtime, staff: Staff, id: str, text: str, reply_id: str) -> None:
    """Store the assignee's reply. A repeated `reply_id` stores nothing."""
    if not text.strip():
        raise RequestError("blank")
    check_message_length(text)
    with runtime.database.write() as db:
        conversation = queries.get_conversation(db, id, lock=True)
        if find_message_number(db, id, StaffReply.author, reply_id):
            return
        _check_assignee(staff, conversation)
        reply = StaffReply(conversation.version + 1, reply_id, time.time(), text, staff)
        conversation = _display_unless_busy(db, conversation)
        change_status(db, conversation, "renew", reply, staff=staff, due_at=_get_expiry())
        if runtime.reply_mailer and conversation.reply_email:
            enqueue_reply_mail(db, id, reply.number)
        record_action(db, staff, "replied", id)


def hand_back_conversation(database: Database, staff: Staff, id: str) -> None:
    with database.write() as db:
        conversation = queries.get_conversation(db, id, lock=True)
        if conversation.status == "assigned":
            _check_assignee(staff, conversation)
            message = create_system_message(conversation, "handed_back", name=staff.name)
            change_status(db, conversation, "hand_back", message)
            record_action(db, staff, "handed back", id)


def renew_assignment(database: Database, staff: Staff, id: str) -> int:
    """Renew the assignment if `staff` has it. Return the conversation's version, or 0."""
    with database.write() as db:
        conversation = queries.find_conversation(db, id, lock=True)
        if conversation and conversation.staff_id == staff.id:
            change_status(db, conversation, "renew", due_at=_get_expiry())
    return conversation.version if conversation else 0


def expire_statuses(runtime: Runtime) -> None:
    """Return expired assignments to the queue, and end expired waits."""
    c = conversations.c
    with runtime.database.read() as db:
        ids = db.scalars(sa.select(c.id).where(c.status_due_at < time.time())).all()
    for id in ids:
        try:
            with runtime.database.write() as db:
                if conversation := _lock_if_expired(db, id):
                    _expire_status(runtime, db, conversation)
        except DatabaseUnavailableError:
            raise
        except Exception:  # It is queued without a message, so that it does not block the others.
            log.exception("conversation=%s cannot be sent to the helpdesk", id)
            with runtime.database.write() as db:
                if conversation := _lock_if_expired(db, id):
                    change_status(db, conversation, "expire")


def _lock_if_expired(db: sa.Connection, id: str) -> Conversation | None:
    """Return None if it has been renewed, or another worker has handled it."""
    conversation = queries.find_conversation(db, id, lock=True)
    due_at = conversation and conversation.status_due_at
    return conversation if due_at and due_at <= time.time() else None


def _expire_status(runtime: Runtime, db: sa.Connection, conversation: Conversation) -> None:
    if conversation.status == "assigned":
        staff = Staff(conversation.staff_id or "", conversation.staff_name or "")
        message = create_system_message(conversation, "staff_left", name=staff.name)
        due_at = time.time() + runtime.settings.person_seconds
        conversation = change_status(db, conversation, "expire", message, due_at=due_at)
        record_action(db, staff, "left without handing back", conversation.id)
        if presence.is_staff_online(db):
            return
    expire_wait(runtime, db, conversation)


def _check_assignee(staff: Staff, conversation: Conversation) -> None:
    if conversation.status != "assigned":
        raise RequestError("not_held")
    if conversation.staff_id != staff.id:
        raise RequestError("held", conversation.staff_name or "")


def _get_expiry() -> float:
    return time.time() + ASSIGNMENT_TTL_SECONDS


def _display_unless_busy(db: sa.Connection, conversation: Conversation) -> Conversation:
    """Make it current, so that a returning customer sees the reply, unless another is in use."""
    current = queries.find_current_conversation(db, conversation.owner)
    active_since = time.time() - ACTIVE_CONVERSATION_SECONDS
    if current and (current.status_due_at or current.updated_at > active_since):
        return conversation
    return queries.set_current_conversation(db, conversation)
