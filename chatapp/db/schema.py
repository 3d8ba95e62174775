"""The tables. Their names start with `chat_`, because the database may be the host's."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import TSVECTOR

metadata = MetaData()

_ROW_ID = BigInteger().with_variant(Integer, "sqlite")  # SQLite's INTEGER has 64 bits.


def _build_partial_index(name: str, column: str, where: str, *, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, column, unique=unique, sqlite_where=condition, postgresql_where=condition)


# `Conversation` documents the columns, and has them in this order.
conversations = Table(
    "chat_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("is_current", Boolean, nullable=False),
    Column("version", Integer, nullable=False),
    Column("question_count", Integer, nullable=False),
    Column("title", Text, nullable=False),
    Column("window_start", Integer, nullable=False),
    Column("answer_number", Integer),
    Column("lease", Text),
    Column("answer_due_at", Double),
    Column("stop_requested", Boolean, nullable=False),
    Column("has_remote_subscriber", Boolean, nullable=False),
    Column("ip_hash", Text, nullable=False, server_default=""),
    Column("reserved_tokens", Integer, nullable=False, server_default="0"),
    Column("status", Text, nullable=False, server_default="assistant"),
    Column("status_due_at", Double),
    Column("waiting_since", Double),
    Column("staff_id", Text),
    Column("staff_name", Text),
    Column("was_escalated", Boolean, nullable=False, server_default=text("false")),
    Column("ticket_delivered", Boolean, nullable=False, server_default=text("false")),
    Column("reply_email", Text),
    Column("received_number", Integer, nullable=False, server_default="0"),
    Column("indexed_version", Integer, nullable=False, server_default="0"),
    Index("chat_conversations_by_owner", "owner", "updated_at"),
    Index("chat_conversations_by_age", "updated_at"),
    _build_partial_index("chat_conversations_waiting", "waiting_since", "status = 'waiting'"),
    _build_partial_index("chat_conversations_assigned", "staff_id", "status = 'assigned'"),
    _build_partial_index("chat_conversations_current", "owner", "is_current", unique=True),
    _build_partial_index("chat_conversations_unindexed", "updated_at", "indexed_version < version"),
    _build_partial_index("chat_conversations_empty", "updated_at", "title = ''"),
    _build_partial_index("chat_conversations_running", "id", "lease IS NOT NULL"),
    _build_partial_index("chat_conversations_due", "answer_due_at", "answer_due_at IS NOT NULL"),
    _build_partial_index(
        "chat_conversations_status_due", "status_due_at", "status_due_at IS NOT NULL"
    ),
)

# One row per message, and per attempt at an answer. `version` is the conversation's version at the
# row's last change. `body` is the output of `encode_message`.
messages = Table(
    "chat_messages",
    metadata,
    Column("conversation_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("replaced", Boolean, nullable=False),
    Column("body", Text, nullable=False),
    Index("chat_messages_by_id", "conversation_id", "id"),
    Index("chat_messages_by_version", "conversation_id", "version"),
)

# The index covers `size`, so that summing the sizes reads no photo.
photos = Table(
    "chat_photos",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation_id", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("jpeg", LargeBinary, nullable=False),
    Index("chat_photos_by_conversation", "conversation_id", "size"),
)

counters = Table(
    "chat_counters",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("chat_counters_by_expiry", "expires_at"),
)

# `Job` documents the columns, and has them in this order.
jobs = Table(
    "chat_jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("conversation_id", Text),
    Column("payload", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Double),
    Column("failure", Text),
    Index("chat_jobs_by_kind", "kind", "due_at"),
    Index("chat_jobs_by_conversation", "conversation_id"),
)

secrets = Table(
    "chat_secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

blobs = Table(
    "chat_blobs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("value", LargeBinary, nullable=False),
)

# Created by `chatapp staff add`. A host with its own login has none.
staff_accounts = Table(
    "chat_staff_accounts",
    metadata,
    Column("email", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

# The sign-in links and sessions of those accounts. Only a digest of each token is stored.
staff_tokens = Table(
    "chat_staff_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("email", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

staff_presence = Table(
    "chat_staff_presence",
    metadata,
    Column("staff_id", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
)

audit_log = Table(
    "chat_audit_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("staff_id", Text, nullable=False),
    Column("staff_name", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("conversation_id", Text),
    Index("chat_audit_log_by_conversation", "conversation_id"),
)

# The full-text index over `terms` differs by database, so only migration 008 defines it.
search = Table(
    "chat_search",
    metadata,
    Column("position", _ROW_ID, primary_key=True, autoincrement=False),
    Column("conversation_id", Text, nullable=False),
    Column("email", Text),
    Column("terms", Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
    Index("chat_search_by_conversation", "conversation_id", unique=True),
)

# `FlaggedAnswer` documents the columns, and has them in this order.
flagged_answers = Table(
    "chat_flagged_answers",
    metadata,
    Column("conversation_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("question", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("is_handled", Boolean, nullable=False),
    Index("chat_flagged_answers_by_kind", "kind", "is_handled", "at"),
)
