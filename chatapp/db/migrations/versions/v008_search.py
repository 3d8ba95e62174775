"""Add the search index, empty. Every conversation counts as behind, so the workers will fill it."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "008"
down_revision = "007"

SQLITE_INDEX = [
    """CREATE VIRTUAL TABLE chat_search_index USING fts5(
        terms, content=chat_search, content_rowid=position,
        tokenize=ascii, detail=none, columnsize=0
    )""",
    """CREATE TRIGGER chat_search_inserted AFTER INSERT ON chat_search BEGIN
        INSERT INTO chat_search_index (rowid, terms) VALUES (new.position, new.terms);
    END""",
    """CREATE TRIGGER chat_search_deleted AFTER DELETE ON chat_search BEGIN
        INSERT INTO chat_search_index (chat_search_index, rowid, terms)
        VALUES ('delete', old.position, old.terms);
    END""",
]
# Every search reads the whole list of pending entries, so it is kept short.
POSTGRESQL_INDEX = [
    """CREATE INDEX chat_search_index ON chat_search USING gin (terms)
    WITH (gin_pending_list_limit = 512)"""
]


def upgrade() -> None:
    indexed_version = Column("indexed_version", Integer, nullable=False, server_default="0")
    op.add_column("chat_conversations", indexed_version)
    is_behind = sa.text("indexed_version < version")
    op.create_index(
        "chat_conversations_behind",
        "chat_conversations",
        ["updated_at"],
        sqlite_where=is_behind,
        postgresql_where=is_behind,
    )

    row_id = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "chat_search",
        Column("position", row_id, primary_key=True, autoincrement=False),
        Column("conversation", Text, nullable=False),
        Column("email", Text),
        Column("terms", Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
    )
    op.create_index("chat_search_by_conversation", "chat_search", ["conversation"], unique=True)
    for statement in SQLITE_INDEX if op.get_bind().dialect.name == "sqlite" else POSTGRESQL_INDEX:
        op.execute(statement)

    op.create_table(
        "chat_shortfalls",
        Column("conversation", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("at", Double, nullable=False),
        Column("question", Text, nullable=False),
        Column("answer", Text, nullable=False),
        Column("comment", Text, nullable=False),
        Column("is_handled", Boolean, nullable=False),
    )
    op.create_index("chat_shortfalls_by_kind", "chat_shortfalls", ["kind", "is_handled", "at"])
