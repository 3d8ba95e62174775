"""Queries on `chat_messages`. All changes go through `write_messages`."""

import logging
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from chatapp.conversations import leases
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import (
    Message,
    Question,
    SystemMessage,
    create_placeholder,
    decode_message,
    encode_message,
)
from chatapp.conversations.queries import generate_id, save_conversation
from chatapp.conversations.text import truncate_line
from chatapp.db.database import build_upsert
from chatapp.db.schema import messages
from chatapp.telemetry import daily_stats

log = logging.getLogger("chatapp.db")

MAX_TITLE_CHARS = 80
MAX_MESSAGE_NUMBER = 2**31 - 1

m = messages.c

# Bytes on SQLite, whose driver would fail the whole query over one body that is not UTF-8.
_BODY = sa.cast(m.body, sa.Text().with_variant(sa.LargeBinary(), "sqlite"))
_IN_CONVERSATION = m.conversation_id == sa.bindparam("key")
_ROWS = sa.select(m.number, m.attempt, m.replaced, m.author, m.id, _BODY).where(_IN_CONVERSATION)
_IN_RANGE = (
    _ROWS.where(~m.replaced, m.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(m.number.desc())
    .limit(sa.bindparam("limit"))
)
_CHANGED = _ROWS.where(m.version > sa.bindparam("cursor")).limit(sa.bindparam("limit"))
_NUMBER_BY_ID = sa.select(m.number).where(
    _IN_CONVERSATION, m.id == sa.bindparam("id"), m.author == sa.bindparam("author")
)
_UPDATE_ANSWER = messages.update().where(
    _IN_CONVERSATION, m.number == sa.bindparam("answer_number"), ~m.replaced
)


def load_messages(
    db: sa.Connection,
    conversation_id: str,
    first: int = 0,
    last: int = MAX_MESSAGE_NUMBER,
    *,
    limit: int = MAX_MESSAGE_NUMBER,
) -> list[Message]:
    """Return the newest `limit` messages numbered `first` to `last`, except replaced attempts."""
    parameters = {"key": conversation_id, "first": first, "last": last, "limit": limit}
    return _decode_rows(conversation_id, db.execute(_IN_RANGE, parameters))


def load_answer(db: sa.Connection, conversation_id: str, number: int | None) -> Answer | None:
    """Return the latest attempt at answer `number`, if there is one."""
    loaded = load_messages(db, conversation_id, number, number) if number else []
    return loaded[0] if loaded and isinstance(loaded[0], Answer) else None


def load_replaced_attempts(db: sa.Connection, conversation_id: str, number: int) -> list[Answer]:
    rows = db.execute(_ROWS.where(m.number == number, m.replaced), {"key": conversation_id})
    attempts = _decode_rows(conversation_id, rows)
    return [attempt for attempt in attempts if isinstance(attempt, Answer)]


def load_changes(
    db: sa.Connection, conversation: Conversation, cursor: int, *, limit: int = MAX_MESSAGE_NUMBER
) -> list[Message]:
    """Return the messages that changed after version `cursor`, and the running answer."""
    changes: list[Message] = []
    if cursor < conversation.version:
        parameters = {"key": conversation.id, "cursor": cursor, "limit": limit}
        changes = _decode_rows(conversation.id, db.execute(_CHANGED, parameters))
    number = conversation.answer_number
    if number and conversation.lease and all(message.number != number for message in changes):
        changes += load_messages(db, conversation.id, number, number)
        changes.sort(key=lambda message: message.number)
    return changes


def find_last_answer_number(db: sa.Connection, conversation_id: str) -> int | None:
    query = sa.select(m.number).where(
        m.conversation_id == conversation_id, m.author == Answer.author
    )
    number: int | None = db.scalar(query.order_by(m.number.desc()).limit(1))
    return number


def find_message_number(
    db: sa.Connection, conversation_id: str, author: str, message_id: str
) -> int | None:
    """Senders choose `message_id`, which serves as an idempotency key."""
    parameters = {"key": conversation_id, "id": message_id, "author": author}
    number: int | None = db.scalar(_NUMBER_BY_ID, parameters)
    return number


def write_messages(
    db: sa.Connection, conversation: Conversation, *changed: Message
) -> Conversation:
    """Store new or changed messages, and save and return the locked `conversation`.

    Number new messages from `conversation.version + 1`. A running answer gets a new lease.
    """
    updated = conversation
    for message in changed:
        if message.number > conversation.version:
            updated = _apply_new_message(updated, message)
        if isinstance(message, Answer):
            updated = _apply_answer(updated, message)
    if not conversation.title:
        daily_stats.count_conversation(db, conversation.created_at)
    version = max([conversation.version + 1, *(message.number for message in changed)])
    rows = [_build_row(conversation.id, version, message) for message in changed]
    db.execute(build_upsert(db.dialect.name, messages, "version", "replaced", "body"), rows)
    return save_conversation(db, updated._replace(version=version))


def create_system_message(conversation: Conversation, key: str, **details: str) -> SystemMessage:
    """Return a message that is numbered to follow the last one in `conversation`."""
    return SystemMessage(conversation.version + 1, generate_id(), time.time(), key, details)


def update_running_answers(db: sa.Connection, bodies: Sequence[tuple[Conversation, str]]) -> None:
    """Store the encoded progress of running answers, and renew their leases. No version changes."""
    rows = [
        {"key": conversation.id, "answer_number": conversation.answer_number, "body": body}
        for conversation, body in bodies
    ]
    db.execute(_UPDATE_ANSWER, rows)
    leases.renew_leases(db, [conversation for conversation, _ in bodies], leases.LEASE_SECONDS)


def _apply_new_message(conversation: Conversation, message: Message) -> Conversation:
    title, question_count = conversation.title, conversation.question_count
    if isinstance(message, Question):
        title = title if question_count else truncate_line(message.text, MAX_TITLE_CHARS)
        question_count += 1
    return conversation._replace(
        title=title or "…", question_count=question_count, updated_at=time.time()
    )


def _apply_answer(conversation: Conversation, answer: Answer) -> Conversation:
    if answer.finish_reason and answer.number != conversation.answer_number:
        return conversation  # A late result or a rating must not touch a later answer's lease.
    steps, now = answer.steps, time.time()
    return conversation._replace(
        answer_number=None if answer.finish_reason else answer.number,
        lease=leases.generate_lease() if answer.is_running else None,
        answer_due_at=now + leases.LEASE_SECONDS if answer.is_running else answer.deadline,
        stop_requested=False,
        has_remote_subscriber=False,
        window_start=steps[-1].started.window_start if steps else conversation.window_start,
        updated_at=now if answer.is_running else conversation.updated_at,
    )


def _build_row(conversation_id: str, version: int, message: Message) -> dict[str, object]:
    return {
        "conversation_id": conversation_id,
        "number": message.number,
        "attempt": message.started.attempt if isinstance(message, Answer) else 1,
        "id": message.id,
        "author": message.author,
        "version": version,
        "replaced": isinstance(message, Answer) and message.is_replaced,
        "body": encode_message(message),
    }


def _decode_rows(conversation_id: str, rows: Iterable[Sequence[Any]]) -> list[Message]:
    """Decode a result of `_ROWS` in message order, with a placeholder for each corrupt body."""
    decoded: list[Message] = []
    for number, attempt, is_replaced, author, id, body in sorted(map(tuple, rows)):
        try:
            message: Message | None = decode_message(body)
        except Exception:  # Invalid JSON, an unknown event, or an inconsistent sequence of events.
            _log_corrupt_message(conversation_id, number)
            at = decoded[-1].at if decoded else time.time()
            message = create_placeholder(author, number, id, attempt, at)
        if isinstance(message, Answer):
            message.is_replaced = is_replaced
        if message:
            decoded.append(message)
    return decoded


@lru_cache(1000)  # Logs each message once, and not at every read.
def _log_corrupt_message(conversation_id: str, number: int) -> None:
    log.error(
        "conversation=%s message=%d is corrupt: displaying a placeholder", conversation_id, number
    )
