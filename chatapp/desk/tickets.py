"""Tickets: escalations that are delivered to the helpdesk, through the job queue."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
import sqlalchemy as sa

from chatapp.conversations import message_log, queries
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import Message, Question, find_last_escalation, find_last_page
from chatapp.conversations.participants import Customer, Page
from chatapp.conversations.transcript import format_transcript
from chatapp.db import erasure, jobs
from chatapp.db.database import Database
from chatapp.db.schema import conversations
from chatapp.desk.status import change_status
from chatapp.limits import rate_limits
from chatapp.limits.rate_limits import HourlyLimit
from chatapp.settings import Settings

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

MAX_TRANSCRIPT_MESSAGES = 200
QUEUE_RETENTION_SECONDS = 3600  # A conversation with a delivered ticket stays queued this long.


class Escalation(msgspec.Struct, frozen=True):
    """A ticket, as the `escalate` callback receives it.

    Attributes:
        id: The same on every delivery attempt.
        email: What the customer entered, unverified.
        question: The longest of their last three messages before the request, for a subject.
        asked_at: When they asked for staff.
        page: The last store page that their browser reported.
        link: The conversation's URL on the staff pages, if those exist.
    """

    id: str
    conversation_id: str
    customer: Customer | None
    email: str
    note: str
    transcript: str
    question: str = ""
    asked_at: datetime | None = None
    page: Page | None = None
    link: str | None = None


type Helpdesk = Callable[[Escalation], object]


def reserve_ticket(db: sa.Connection, settings: Settings) -> float:
    """Count one ticket. Return 0, or above CHAT_HELPDESK_LIMIT, the seconds until the reset."""
    limit = settings.helpdesk_limit
    return rate_limits.increment_hourly_count(db, HourlyLimit.TICKETS, "everyone", limit)


def is_near_ticket_limit(db: sa.Connection, settings: Settings) -> bool:
    """Return whether over half of CHAT_HELPDESK_LIMIT is used."""
    count = rate_limits.get_hourly_count(db, HourlyLimit.TICKETS, "everyone")
    return 0 < settings.helpdesk_limit < 2 * count


def enqueue_ticket(db: sa.Connection, conversation: Conversation) -> None:
    """Queue a ticket for the conversation's latest escalation, with the transcript so far."""
    messages = message_log.load_messages(db, conversation.id, limit=MAX_TRANSCRIPT_MESSAGES)
    request = find_last_escalation(messages)
    details = request.details if request else {}
    customer_id, customer_email = details.get("customer_id"), details.get("customer_email")
    inbox_url = details.get("inbox")
    before = request.number if request else message_log.MAX_MESSAGE_NUMBER
    ticket = Escalation(
        id=queries.generate_id(),
        conversation_id=conversation.id,
        customer=Customer(customer_id, customer_email or None) if customer_id else None,
        email=conversation.reply_email or "",
        note=details.get("note", ""),
        transcript=format_transcript(messages),
        question=_select_subject(messages, before),
        asked_at=datetime.fromtimestamp(int(request.at if request else time.time()), UTC),
        page=find_last_page(messages),
        link=f"{inbox_url}c/{conversation.id}" if inbox_url else None,
    )
    payload = msgspec.json.encode(ticket).decode()
    jobs.enqueue_job(db, "ticket", ticket.id, payload, conversation_id=conversation.id)


def deliver_ticket(runtime: Runtime, job: jobs.Job) -> None:
    assert runtime.helpdesk
    runtime.helpdesk(job.decode_payload(Escalation))


def record_ticket_outcome(db: sa.Connection, job: jobs.Job, is_delivered: bool) -> None:
    """After a permanent failure, tell the customer that no reply will come, and queue them."""
    conversation = queries.find_conversation(db, job.conversation_id or "", lock=True)
    if not conversation:
        erasure.schedule_erasure(db)  # The job has the last copy of a deleted conversation.
    elif not is_delivered:
        message = message_log.create_system_message(conversation, "request_failed")
        change_status(db, conversation, "fail_ticket", message, due_at=conversation.status_due_at)
    elif conversation.status == "waiting":
        queries.save_conversation(db, conversation._replace(ticket_delivered=True))


def dequeue_delivered_tickets(database: Database) -> None:
    """Leave long waits with a delivered ticket to the helpdesk, whose replies we never see."""
    c = conversations.c
    query = conversations.select().where(
        queries.IS_WAITING,
        c.waiting_since < time.time() - QUEUE_RETENTION_SECONDS,
        c.ticket_delivered,
        c.status_due_at.is_(None),
    )
    with database.write() as db:
        for row in db.execute(query.with_for_update(skip_locked=True)).all():
            # The version stays, as customers see no change. The index must drop its "waiting" term.
            indexed_version = min(row.indexed_version, row.version - 1)
            conversation = Conversation(*row)._replace(indexed_version=indexed_version)
            change_status(db, conversation, "leave_to_helpdesk")


def _select_subject(messages: Sequence[Message], before: int) -> str:
    """The last message is often just "a person, please", so take the longest of three."""
    questions = (message for message in messages if isinstance(message, Question))
    texts = [question.text for question in questions if question.number < before]
    return max(texts[-3:], key=len, default="")
