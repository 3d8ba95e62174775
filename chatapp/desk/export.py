"""Exports all that is stored about a conversation, as one line of JSON."""

import json
from base64 import b64encode
from datetime import UTC, datetime

import msgspec
import sqlalchemy as sa

from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.events import Json
from chatapp.conversations.message_log import load_changes
from chatapp.conversations.messages import Message, exclude_replaced
from chatapp.conversations.photos import load_conversation_photos
from chatapp.conversations.queries import find_conversation
from chatapp.conversations.serialization import serialize_messages
from chatapp.conversations.text import replace_unsafe_characters
from chatapp.desk.audit_log import list_conversation_entries
from chatapp.desk.personal_data import list_undelivered_tickets
from chatapp.locales import Translator


def export_conversation(db: sa.Connection, id: str, translator: Translator) -> str:
    """Of a deleted conversation, only undelivered tickets and staff actions can remain."""
    record: Json = {"id": id}
    if conversation := find_conversation(db, id):
        record |= _export_contents(db, conversation, translator)
    record["unsent_requests"] = list_undelivered_tickets(db, id)
    record["staff_actions"] = [
        {"at": _to_datetime(entry.at), "staff": entry.staff_name, "action": entry.action}
        for entry in list_conversation_entries(db, id)
    ]
    line = msgspec.json.encode(record).decode()
    # msgspec escapes only the C0 controls.
    return replace_unsafe_characters(line, lambda char: json.dumps(char).strip('"'))


def _export_contents(db: sa.Connection, conversation: Conversation, translator: Translator) -> Json:
    all_messages = load_changes(db, conversation, 0)
    messages = exclude_replaced(all_messages)
    answers = [message for message in messages if isinstance(message, Answer)]
    return {
        "owner": conversation.owner,
        "created_at": _to_datetime(conversation.created_at),
        "updated_at": _to_datetime(conversation.updated_at),
        "messages": list(serialize_messages(messages, translator)),
        "usage": {answer.id: msgspec.structs.asdict(answer.usage) for answer in answers},
        "log": [_export_stored_message(message) for message in all_messages],
        "photos": {
            id: f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
            for id, jpeg in load_conversation_photos(db, conversation.id).items()
        },
    }


def _export_stored_message(message: Message) -> Json:
    """Include what the API omits, such as replaced attempts and the store page."""
    common = {"author": message.author, "at": _to_datetime(message.at)}
    if isinstance(message, Answer):
        return common | {"replaced": message.is_replaced, "events": message.events}
    return msgspec.structs.asdict(message) | common


def _to_datetime(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
