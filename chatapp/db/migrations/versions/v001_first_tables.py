"""Create the first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text, text

revision = "001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "chat_conversations",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("turns", Integer, nullable=False),
        Column("updated_at", Double, nullable=False),
    )
    op.create_index("chat_conversations_by_owner", "chat_conversations", ["owner", "updated_at"])
    op.create_index("chat_conversations_by_age", "chat_conversations", ["updated_at"])
    _partial_index("chat_conversations_empty", "chat_conversations", "updated_at", "turns = 0")
    op.create_table(
        "chat_turns",
        Column("key", Text, primary_key=True),
        Column("conversation", Text, nullable=False),
        Column("number", Integer, nullable=False),
        Column("question_id", Text, nullable=False),
        Column("replaced", Boolean, nullable=False),
        Column("holder", Text),
        Column("due_at", Double),
        Column("stop_requested", Boolean, nullable=False),
    )
    op.create_index("chat_turns_by_number", "chat_turns", ["conversation", "number"])
    op.create_index("chat_turns_by_question", "chat_turns", ["conversation", "question_id"])
    _partial_index("chat_turns_due", "chat_turns", "due_at", "due_at IS NOT NULL")
    op.create_table(
        "chat_events",
        Column("turn", Text, primary_key=True),
        Column("entry", Integer, primary_key=True),
        Column("end_offset", Integer, primary_key=True),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "chat_counters",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("value", BigInteger, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_index("chat_counters_by_expiry", "chat_counters", ["expires_at"])
    op.create_table(
        "chat_outbox",
        Column("id", Text, primary_key=True),
        Column("body", Text, nullable=False),
        Column("tries", Integer, nullable=False),
        Column("due_at", Double),
        Column("conversation", Text, nullable=False),
    )
    op.create_index("chat_outbox_due", "chat_outbox", ["due_at"])
    op.create_index("chat_outbox_by_conversation", "chat_outbox", ["conversation", "due_at"])
    op.create_table(
        "chat_secrets",
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )


def _partial_index(name: str, table: str, column: str, where: str) -> None:
    op.create_index(name, table, [column], sqlite_where=text(where), postgresql_where=text(where))
