"""A conversation's status, and the one table of its transitions.

- assistant: the assistant answers, and nobody waits for staff.
- waiting: the customer is in the queue for staff. The assistant still answers.
- assigned: one member of staff has the conversation. The assistant is silent.
"""

import time
from typing import Literal

import sqlalchemy as sa

from chatapp.conversations.conversation import Conversation, ConversationStatus
from chatapp.conversations.message_log import write_messages
from chatapp.conversations.messages import Message
from chatapp.conversations.participants import Staff
from chatapp.conversations.queries import save_conversation
from chatapp.db.counters import increment_counter
from chatapp.telemetry.daily_stats import get_stat_key

type StatusEvent = Literal[
    "escalate",  # The customer asks for staff.
    "take_over",
    "renew",  # The assignee replies, or still has the page open.
    "hand_back",
    "expire",  # `status_due_at` has passed.
    "fail_ticket",  # The ticket cannot be delivered.
    "leave_to_helpdesk",  # The helpdesk has had the ticket for some time.
]

TRANSITIONS: frozendict[tuple[ConversationStatus, StatusEvent], ConversationStatus] = frozendict(
    {
        ("assistant", "escalate"): "waiting",
        ("assistant", "take_over"): "assigned",
        ("assistant", "fail_ticket"): "waiting",
        ("waiting", "escalate"): "waiting",
        ("waiting", "take_over"): "assigned",
        ("waiting", "expire"): "waiting",
        ("waiting", "fail_ticket"): "waiting",
        ("waiting", "leave_to_helpdesk"): "assistant",
        ("assigned", "escalate"): "assigned",
        ("assigned", "take_over"): "assigned",
        ("assigned", "renew"): "assigned",
        ("assigned", "hand_back"): "assistant",
        ("assigned", "expire"): "waiting",
        ("assigned", "fail_ticket"): "assigned",
    }
)


class InvalidTransitionError(Exception):
    """`TRANSITIONS` does not allow the event in the conversation's status."""


def apply_status_event(
    conversation: Conversation,
    event: StatusEvent,
    now: float,
    *,
    staff: Staff | None = None,
    due_at: float | None = None,
) -> Conversation:
    """Return `conversation` in its next status, with the fields that depend on that.

    `staff` is a new assignee. `due_at` is when the next status expires, if it does.
    """
    if not (status := TRANSITIONS.get((conversation.status, event))):
        raise InvalidTransitionError(f"{event=} is not allowed in status={conversation.status!r}")
    staff_id, staff_name = conversation.staff_id, conversation.staff_name
    if status != "assigned":
        staff_id = staff_name = None
    elif staff:
        staff_id, staff_name = staff.id, staff.name
    return conversation._replace(
        status=status,
        status_due_at=None if status == "assistant" else due_at,
        waiting_since=(conversation.waiting_since or now) if status == "waiting" else None,
        staff_id=staff_id,
        staff_name=staff_name,
        was_escalated=True,
        ticket_delivered=False,
    )


def change_status(
    db: sa.Connection,
    conversation: Conversation,
    event: StatusEvent,
    message: Message | None = None,
    *,
    staff: Staff | None = None,
    due_at: float | None = None,
) -> Conversation:
    """Apply `event` to a locked `conversation`, and store it with the `message` that reports it."""
    updated = apply_status_event(conversation, event, time.time(), staff=staff, due_at=due_at)
    updated = write_messages(db, updated, message) if message else save_conversation(db, updated)
    if not conversation.was_escalated:
        increment_counter(db, get_stat_key("needed_person", conversation.created_at))
    return updated
