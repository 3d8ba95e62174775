"""Creating, reading, switching and deleting a customer's conversations.

A function that takes a `principal` raises `RequestError` for another owner's conversation.
"""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa

from chatapp.agent.answers import stop_answer
from chatapp.conversations import message_log, queries
from chatapp.conversations.conversation import ConversationUpdate
from chatapp.conversations.message_log import MAX_MESSAGE_NUMBER
from chatapp.conversations.participants import Principal
from chatapp.db.database import Database
from chatapp.errors import RequestError
from chatapp.limits.rate_limits import HourlyLimit, enforce_hourly_limit
from chatapp.settings import Settings

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

GUEST_TRANSFER_SECONDS = 30 * 60


def create_conversation(db: sa.Connection, settings: Settings, principal: Principal) -> str:
    """Create an empty conversation, and return its id."""
    ip_hash = principal.metadata.ip_hash
    enforce_hourly_limit(db, HourlyLimit.CONVERSATIONS, ip_hash, settings.conversation_limit)
    queries.insert_conversation(db, id := queries.generate_id(), principal.owner)
    return id


def read_conversation(
    database: Database,
    principal: Principal,
    id: str | None,
    *,
    last: int = MAX_MESSAGE_NUMBER,
    limit: int = MAX_MESSAGE_NUMBER,
) -> ConversationUpdate:
    """Return the newest `limit` messages up to number `last`."""
    with database.read() as db:
        conversation = queries.get_owned_conversation(db, principal, id)
        messages = message_log.load_messages(db, conversation.id, last=last, limit=limit)
    return ConversationUpdate(conversation, messages)


def read_changes(
    database: Database, principal: Principal, id: str, cursor: int, limit: int
) -> ConversationUpdate | None:
    """Return the changes after `cursor`, or None if `id` is not current or they reach `limit`."""
    with database.read() as db:
        conversation = queries.find_current_conversation(db, principal.owner)
        if not conversation or conversation.id != id or cursor > conversation.version:
            return None
        changes = message_log.load_changes(db, conversation, cursor, limit=limit)
    return ConversationUpdate(conversation, changes) if len(changes) < limit else None


def read_last_answer(database: Database, principal: Principal, id: str) -> ConversationUpdate:
    """Return the last answer with its question, or no messages."""
    with database.read() as db:
        conversation = queries.get_owned_conversation(db, principal, id)
        number = message_log.find_last_answer_number(db, id)
        messages = message_log.load_messages(db, id, number - 1, number) if number else []
    return ConversationUpdate(conversation, messages)


def leave_conversation(runtime: Runtime, principal: Principal) -> None:
    """Stop the current conversation's answer, and display an empty chat in every tab."""
    with suppress(RequestError):  # There may be no current conversation.
        stop_answer(runtime, principal, None)
    with runtime.database.write() as db:
        queries.clear_current_conversation(db, principal.owner)


def delete_conversation(runtime: Runtime, principal: Principal, id: str) -> None:
    stop_answer(runtime, principal, id)
    with runtime.database.write() as db:
        queries.get_owned_conversation(db, principal, id, lock=True)
        queries.delete_conversations(db, [id])


def transfer_guest_conversations(database: Database, guest_owner: str, customer_owner: str) -> None:
    """Move a guest's recent conversations to the customer whom they have signed in as.

    Older ones stay, because on a shared computer they may be someone else's.
    """
    with database.read() as db:
        since = time.time() - GUEST_TRANSFER_SECONDS
        if not (ids := queries.list_active_ids(db, guest_owner, since)):
            return
    with database.write() as db:
        for conversation in queries.find_conversations(db, ids, lock=True).values():
            if conversation.owner == guest_owner:
                moved = conversation._replace(
                    owner=customer_owner, version=conversation.version + 1, is_current=False
                )
                queries.save_conversation(db, moved)
                if conversation.is_current:
                    queries.set_current_conversation(db, moved)
