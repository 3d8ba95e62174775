"""A customer's request for staff. It waits in the chat if staff are online, or becomes a ticket.

Each outcome is a system message, which tells the customer what has happened:

    person_awaited  staff are online  ->  staff_joined, or after CHAT_PERSON_SECONDS:
                                          nobody_came   a ticket was queued
                                          still_queued  no ticket is possible
    person_asked    nobody is online, and a ticket was queued
    person_queued   nobody is online, and no ticket is possible
    address_left    the conversation is already assigned
"""

import time
import unicodedata
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from chatapp.conversations import message_log
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import Question, SystemMessage
from chatapp.conversations.participants import Principal
from chatapp.conversations.queries import lock_current_conversation
from chatapp.conversations.text import is_email
from chatapp.desk import presence, tickets
from chatapp.desk.status import change_status
from chatapp.errors import RequestError
from chatapp.limits import rate_limits
from chatapp.limits.rate_limits import HourlyLimit, enforce_hourly_limit

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

MAX_HOURLY_PER_OWNER, MAX_HOURLY_PER_IP = 5, 20
# Applies near CHAT_HELPDESK_LIMIT, so that a few IP addresses cannot use all of it.
MAX_HOURLY_PER_IP_NEAR_LIMIT = 2


class Draft(NamedTuple):
    """Text that is stored as a question without an answer."""

    id: str
    text: str


def request_escalation(
    runtime: Runtime,
    principal: Principal,
    form_id: str,
    email: str,
    note: str,
    *,
    inbox_url: str | None,
    rejected_question: Draft | None = None,
) -> None:
    """Escalate the principal's current conversation. A repeated `form_id` counts once.

    `inbox_url` is None if there are no staff pages, and "" if their URL is not known yet.
    `rejected_question` is a question that a limit has kept from the assistant.
    """
    has_inbox = inbox_url is not None
    if not (has_inbox or runtime.helpdesk):
        raise RequestError("not_found")
    if (email := unicodedata.normalize("NFKC", email).strip()) and not is_email(email):
        raise RequestError("bad_email")
    rate_limits.check_message_length(note)
    with runtime.database.write() as db:
        conversation = lock_current_conversation(db, principal)
        if rejected_question:
            conversation = _store_draft(db, conversation, principal, rejected_question)
        email = email or conversation.reply_email or ""
        if conversation.status == "assigned" and not email:
            # Staff have just taken over and there is no email to store, so the note goes to them.
            _enforce_limits(runtime, db, principal)
            if note.strip():
                _store_draft(db, conversation, principal, Draft(form_id, note))
            return
        id, now = f"{form_id}-{conversation.question_count}", time.time()
        if message_log.find_message_number(db, conversation.id, SystemMessage.author, id):
            return  # The same form again, with no question in between.
        _enforce_limits(runtime, db, principal)
        conversation = conversation._replace(reply_email=email or None)

        key = _route_escalation(runtime, db, conversation, has_inbox=has_inbox)
        due_at = None
        if key in ("person_awaited", "address_left"):
            due_at = conversation.status_due_at or now + runtime.settings.person_seconds
        details = {"email": email, "note": note, "inbox": inbox_url or ""}
        details |= _get_sender_details(principal)
        message = SystemMessage(conversation.version + 1, id, now, key, details)
        conversation = change_status(db, conversation, "escalate", message, due_at=due_at)
        if key == "person_asked":
            tickets.enqueue_ticket(db, conversation)


def expire_wait(runtime: Runtime, db: sa.Connection, conversation: Conversation) -> None:
    """End a locked conversation's wait in the chat, with a ticket if one is possible."""
    email = conversation.reply_email
    if email and runtime.helpdesk and not tickets.reserve_ticket(db, runtime.settings):
        message = message_log.create_system_message(conversation, "nobody_came", email=email)
        tickets.enqueue_ticket(db, change_status(db, conversation, "expire", message))
    else:
        message = message_log.create_system_message(conversation, "still_queued")
        change_status(db, conversation, "expire", message)


def _route_escalation(
    runtime: Runtime, db: sa.Connection, conversation: Conversation, *, has_inbox: bool
) -> str:
    """Return the key of the system message that says where the escalation goes."""
    if conversation.status == "assigned":
        return "address_left"
    if has_inbox and presence.is_staff_online(db):
        return "person_awaited"
    if not runtime.helpdesk:
        return "person_queued"
    if not conversation.reply_email:
        raise RequestError("bad_email")
    if not (retry_after := tickets.reserve_ticket(db, runtime.settings)):
        return "person_asked"
    if has_inbox:
        return "person_queued"
    raise RequestError("helpdesk_full", retry_after=retry_after)


def _enforce_limits(runtime: Runtime, db: sa.Connection, principal: Principal) -> None:
    is_near_limit = tickets.is_near_ticket_limit(db, runtime.settings)
    ip_limit = MAX_HOURLY_PER_IP_NEAR_LIMIT if is_near_limit else MAX_HOURLY_PER_IP
    enforce_hourly_limit(db, HourlyLimit.ESCALATIONS, principal.owner, MAX_HOURLY_PER_OWNER)
    enforce_hourly_limit(db, HourlyLimit.ESCALATIONS, principal.metadata.ip_hash, ip_limit)


def _store_draft(
    db: sa.Connection, conversation: Conversation, principal: Principal, draft: Draft
) -> Conversation:
    if message_log.find_message_number(db, conversation.id, Question.author, draft.id):
        return conversation
    if len(draft.text) > rate_limits.MAX_MESSAGE_CHARS:
        return conversation  # It stays in the composer, where the customer was told to shorten it.
    number, page = conversation.version + 1, principal.metadata.page
    question = Question(number, draft.id, time.time(), draft.text, page)
    return message_log.write_messages(db, conversation, question)


def _get_sender_details(principal: Principal) -> dict[str, str]:
    """These are stored, because a ticket or a mail may be written long after the request."""
    details = {"language": principal.metadata.language or ""}
    if customer := principal.metadata.customer:
        details |= {"customer_id": customer.id, "customer_email": customer.email or ""}
    return details
