"""A conversation's row, and an update to it for a subscriber."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from chatapp.conversations.answer import Answer
from chatapp.conversations.messages import Message

type ConversationStatus = Literal["assistant", "waiting", "assigned"]


class Conversation(NamedTuple):
    """A snapshot of a `chat_conversations` row. To change it: lock, `_replace` and save."""

    id: str
    owner: str
    created_at: float
    updated_at: float
    is_current: bool = False  # The owner's page displays it. An owner has at most one.
    version: int = 0  # Incremented by every change. A client's cursor is the version it has seen.
    question_count: int = 0
    title: str = ""  # The start of the first message, or "" while there is none.
    window_start: int = 0  # The number of the oldest message in the model's context window.

    # The unfinished answer.
    answer_number: int | None = None
    lease: str | None = None  # While it runs: the token of the one run that may write to it.
    answer_due_at: float | None = None  # When the lease or the pause expires.
    stop_requested: bool = False
    has_remote_subscriber: bool = False  # Another worker streams it, so it is flushed more often.
    ip_hash: str = ""  # Whose share of the budget it spends.
    reserved_tokens: int = 0

    # The escalation. Only `desk/status.py` changes the status, and the fields that depend on it.
    status: ConversationStatus = "assistant"
    status_due_at: float | None = None  # When the wait in the chat, or the assignment, expires.
    waiting_since: float | None = None
    staff_id: str | None = None
    staff_name: str | None = None
    was_escalated: bool = False  # The status has been other than "assistant" at some time.
    ticket_delivered: bool = False  # The helpdesk has a ticket for the current wait.
    reply_email: str | None = None  # Entered by the customer, and unverified.
    received_number: int = 0  # The customer has received the staff replies up to this message.

    indexed_version: int = 0  # The version that the search index reflects.

    @property
    def expects_updates(self) -> bool:
        """Whether an answer is running, or staff are assigned or awaited in the chat."""
        return bool(self.lease or self.status_due_at)


class ConversationUpdate(NamedTuple):
    """The current row, with the messages that a client does not have yet."""

    conversation: Conversation
    messages: Sequence[Message]
    base_version: int | None = None  # If known: the version since which only `messages` changed.

    def is_running(self, message: Message) -> bool:
        """Return whether `message` is an answer whose pause or finish is not stored yet."""
        conversation = self.conversation
        return (
            bool(conversation.lease)
            and message.number == conversation.answer_number
            and not (isinstance(message, Answer) and message.is_replaced)
        )
