"""Turn each conversation's turns and events into one log of messages.

It is one transaction, so a crash leaves format 001 as it was. A 0.1.0 worker that is still running
finds its tables and columns gone, and so can write nothing more to a conversation.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from alembic import context, op
from msgspec import json
from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, Text

revision = "002"
down_revision = "001"

BATCH = 500
ASKED_FIELDS = {"number", "attempt", "question_id", "answer_id", "text", "agent", "caller", "at"}
Json = dict[str, Any]

_CONVERSATIONS = sa.text("""
    SELECT id, owner, turns, updated_at, NOT EXISTS (
        SELECT 1 FROM chat_conversations newer
        WHERE newer.owner = c.owner AND (newer.updated_at, newer.id) > (c.updated_at, c.id)
    )
    FROM chat_conversations c WHERE id > :after ORDER BY id LIMIT :batch
""")
_EVENTS = sa.text("""
    SELECT t.conversation, t.key, t.replaced, t.holder, t.due_at, t.stop_requested,
           e.entry, e.end_offset, e.body, t.number, t.question_id
    FROM chat_turns t JOIN chat_events e ON e.turn = t.key
    WHERE t.conversation > :after AND t.conversation <= :last
    ORDER BY t.conversation, t.number, t.key, e.entry, e.end_offset
""")


def upgrade() -> None:
    db = op.get_bind()
    if db.dialect.name == "postgresql":
        db.execute(sa.text("LOCK chat_conversations, chat_turns, chat_events"))
    conversations, messages = _create_tables()
    after, converted = "", 0
    report = context.config.attributes.get("progress", lambda _: None)
    while heads := db.execute(_CONVERSATIONS, {"after": after, "batch": BATCH}).all():
        rows = db.execute(_EVENTS, {"after": after, "last": heads[-1].id}).all()
        new = {head.id: _conversation(*head) for head in heads}
        log = [
            message
            for (id, _), attempt in groupby(rows, itemgetter(0, 1))
            if id in new
            for message in _messages(new[id], list(attempt))
        ]
        db.execute(conversations.insert(), list(new.values()))
        if log:
            db.execute(messages.insert(), log)
        after = heads[-1].id
        report(f"Converted {(converted := converted + len(heads)):,} conversations so far.")
    for table in ("chat_events", "chat_turns", "chat_conversations"):
        op.drop_table(table)
    op.rename_table(conversations.name, "chat_conversations")
    _create_indexes()


def _conversation(id: str, owner: str, turns: int, updated_at: float, is_newest: bool) -> Json:
    return {
        "id": id,
        "owner": owner,
        "created_at": updated_at,
        "updated_at": updated_at,
        "is_current": bool(is_newest),
        "version": 2 * turns,
        "questions": turns,
        "title": "",
        "window_start": 0,
        "answering": None,
        "lease": None,
        "due_at": None,
        "stop_requested": False,
        "watched": False,
    }


def _messages(conversation: Json, rows: Sequence[Sequence[Any]]) -> Iterator[Json]:
    """The rows for one attempt at a turn. It also notes in `conversation` what they say of it."""
    asked, *events = _events(rows)
    if asked["type"] != "Asked":
        asked, events = _stand_in(conversation, rows[0]), [asked, *events, {"type": "Damaged"}]
    turn, at, caller = asked["number"], asked["at"], asked["caller"]
    if asked["attempt"] == 1:
        id, text = asked["question_id"], asked["text"]
        question = {"type": "Question", "number": 2 * turn - 1, "id": id, "at": at, "text": text}
        yield _row(conversation, question, "customer", question)
        if turn == 1:
            conversation.update(created_at=at, title=_title(text))
    began = {
        "type": "Began",
        "number": 2 * turn,
        "id": asked["answer_id"],
        "turn": turn,
        "attempt": asked["attempt"],
        "agent": asked["agent"],
        "visit": {"address": caller.get("address", ""), "customer": caller.get("customer")},
        "at": at,
    }
    _, _, replaced, holder, due_at, stop_requested, *_ = rows[0]
    yield _row(conversation, began, "assistant", [began, *events]) | {"replaced": bool(replaced)}
    if not replaced:
        steps = [event["since"] for event in events if event["type"] == "StepStarted"]
        conversation["window_start"] = steps[-1] if steps else conversation["window_start"]
        if due_at is not None:
            unfinished = {"lease": holder, "due_at": due_at, "stop_requested": bool(stop_requested)}
            conversation.update(unfinished, answering=2 * turn)


def _events(rows: Sequence[Sequence[Any]]) -> Iterator[Json]:
    for _, pieces in groupby(rows, itemgetter(6)):
        event: Json = {}
        for *_, end_offset, body, _, _ in pieces:
            try:
                event = _converted(json.decode(body), event, end_offset)
            except ValueError, LookupError, TypeError:
                # Kept as it is. Readers salvage the rest of its answer.
                yield {"type": "Damaged", "body": body}
        if event:
            yield event


def _converted(piece: Json, before: Json, end_offset: int) -> Json:
    if before:  # Text was stored in pieces, which may overlap.
        piece["text"] = before["text"][: end_offset - len(piece["text"])] + piece["text"]
    elif piece["type"] == "Spent":
        piece["type"] = "Usage"
    elif piece["type"] == "StepStarted":
        piece["since"] = 2 * piece["since"] - 1  # From a turn's number to its question's.
    elif piece["type"] == "Asked" and not piece.keys() >= ASKED_FIELDS:
        raise ValueError("The question lacks a field.")
    return piece


def _stand_in(conversation: Json, row: Sequence[Any]) -> Json:
    """For an Asked event that cannot be read: what the turn's own row says."""
    _, key, *_, number, question_id = row
    answer_id, _, attempt = key.rpartition("-")
    ids = {"question_id": question_id, "answer_id": answer_id}
    unknown = {"text": "\ufffd", "agent": "", "caller": {}, "at": conversation["updated_at"]}
    return {"number": number, "attempt": int(attempt), **ids, **unknown}


def _row(conversation: Json, head: Json, author: str, body: object) -> Json:
    return {
        "conversation": conversation["id"],
        "number": head["number"],
        "attempt": head.get("attempt", 1),
        "id": head["id"],
        "author": author,
        "version": head["number"],
        "replaced": False,
        "body": json.encode(body).decode(),
    }


def _title(text: str) -> str:
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", " ".join(text.split()))
    return (line if len(line) <= 80 else f"{line[:79]}…") or "…"


def _create_tables() -> tuple[sa.Table, sa.Table]:
    op.create_table(
        "chat_shared",
        Column("name", Text, primary_key=True),
        Column("version", Integer, nullable=False),
        Column("value", LargeBinary, nullable=False),
    )
    conversations = op.create_table(
        "chat_conversations_002",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        Column("is_current", Boolean, nullable=False),
        Column("version", Integer, nullable=False),
        Column("questions", Integer, nullable=False),
        Column("title", Text, nullable=False),
        Column("window_start", Integer, nullable=False),
        Column("answering", Integer),
        Column("lease", Text),
        Column("due_at", Double),
        Column("stop_requested", Boolean, nullable=False),
        Column("watched", Boolean, nullable=False),
    )
    messages = op.create_table(
        "chat_messages",
        Column("conversation", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("id", Text, nullable=False),
        Column("author", Text, nullable=False),
        Column("version", Integer, nullable=False),
        Column("replaced", Boolean, nullable=False),
        Column("body", Text, nullable=False),
    )
    return conversations, messages


def _create_indexes() -> None:
    op.create_index("chat_messages_by_id", "chat_messages", ["conversation", "id"])
    op.create_index("chat_messages_by_version", "chat_messages", ["conversation", "version"])
    op.create_index("chat_conversations_by_owner", "chat_conversations", ["owner", "updated_at"])
    op.create_index("chat_conversations_by_age", "chat_conversations", ["updated_at"])
    for name, column, where in [
        ("current", "owner", "is_current"),
        ("empty", "updated_at", "title = ''"),
        ("due", "due_at", "due_at IS NOT NULL"),
    ]:
        op.create_index(
            f"chat_conversations_{name}",
            "chat_conversations",
            [column],
            unique=name == "current",
            sqlite_where=sa.text(where),
            postgresql_where=sa.text(where),
        )
