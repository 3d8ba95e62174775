"""Add the conversation status, replace the outbox by a job table, and rename tables and columns."""

import time

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

revision = "009"
down_revision = "008"

RENAMED_TABLES = {
    "chat_shared": "chat_blobs",
    "chat_members": "chat_staff_accounts",
    "chat_member_keys": "chat_staff_tokens",
    "chat_activity": "chat_audit_log",
    "chat_shortfalls": "chat_flagged_answers",
}
RENAMED_CONVERSATION_COLUMNS = {
    "questions": "question_count",
    "answering": "answer_number",
    "due_at": "answer_due_at",
    "watched": "has_remote_subscriber",
    "address": "ip_hash",
    "reserved": "reserved_tokens",
    "person_due_at": "status_due_at",
    "reply_to": "reply_email",
    "needed_person": "was_escalated",
    "received": "received_number",
}


def upgrade() -> None:
    _rename_tables_and_columns()
    _add_status()
    _replace_outbox()
    _replace_counters()


def _rename_tables_and_columns() -> None:
    for old_name, new_name in RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
    for old_name, new_name in RENAMED_CONVERSATION_COLUMNS.items():
        op.execute(f"ALTER TABLE chat_conversations RENAME COLUMN {old_name} TO {new_name}")
    for table in ("messages", "photos", "audit_log", "search", "flagged_answers"):
        op.execute(f"ALTER TABLE chat_{table} RENAME COLUMN conversation TO conversation_id")

    # SQLite cannot rename an index.
    for index in (
        "activity_by_conversation",
        "shortfalls_by_kind",
        "conversations_behind",
        "conversations_person_due",
    ):
        op.execute(f"DROP INDEX chat_{index}")
    for definition in (
        "chat_audit_log_by_conversation ON chat_audit_log (conversation_id)",
        "chat_flagged_answers_by_kind ON chat_flagged_answers (kind, is_handled, at)",
        "chat_conversations_unindexed ON chat_conversations (updated_at)"
        " WHERE indexed_version < version",
        "chat_conversations_status_due ON chat_conversations (status_due_at)"
        " WHERE status_due_at IS NOT NULL",
    ):
        op.execute(f"CREATE INDEX {definition}")


def _add_status() -> None:
    status = Column("status", Text, nullable=False, server_default="assistant")
    delivered = Column("ticket_delivered", Boolean, nullable=False, server_default=sa.text("false"))
    op.add_column("chat_conversations", status)
    op.add_column("chat_conversations", delivered)
    op.execute("UPDATE chat_conversations SET status = 'waiting' WHERE waiting_since IS NOT NULL")
    op.execute("UPDATE chat_conversations SET status = 'assigned' WHERE staff_id IS NOT NULL")
    # The outbox kept a delivered ticket as a row with an empty body.
    op.execute("""
        UPDATE chat_conversations SET ticket_delivered = true
        WHERE status = 'waiting' AND id IN (
            SELECT conversation FROM chat_outbox WHERE kind = 'request'
            GROUP BY conversation HAVING max(length(body)) = 0
        )
    """)
    op.execute("DROP INDEX chat_conversations_waiting")
    for status_name, column in (("waiting", "waiting_since"), ("assigned", "staff_id")):
        op.execute(
            f"CREATE INDEX chat_conversations_{status_name} ON chat_conversations ({column})"
            f" WHERE status = '{status_name}'"
        )


def _replace_outbox() -> None:
    op.create_table(
        "chat_jobs",
        Column("id", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("conversation_id", Text),
        Column("payload", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("due_at", Double),
        Column("failure", Text),
    )
    op.create_index("chat_jobs_by_kind", "chat_jobs", ["kind", "due_at"])
    op.create_index("chat_jobs_by_conversation", "chat_jobs", ["conversation_id"])
    op.execute("""
        INSERT INTO chat_jobs (id, kind, conversation_id, payload, attempts, due_at, failure)
        SELECT id, CASE kind WHEN 'request' THEN 'ticket' ELSE 'reply_mail' END,
               conversation, body, tries, due_at, failure
        FROM chat_outbox WHERE due_at IS NOT NULL OR failure IS NOT NULL
    """)
    op.drop_table("chat_outbox")


def _replace_counters() -> None:
    op.create_table(
        "chat_staff_presence",
        Column("staff_id", Text, primary_key=True),
        Column("seen_at", Double, nullable=False),
    )
    op.execute("""
        INSERT INTO chat_staff_presence (staff_id, seen_at)
        SELECT name, value FROM chat_counters WHERE kind = 'present'
    """)
    # These counters differ while a deletion has yet to be erased from SQLite's files.
    has_pending_erasure = op.get_bind().scalar(
        sa.text("""
            SELECT sum(CASE name WHEN 'noted' THEN value ELSE -value END)
            FROM chat_counters WHERE kind = 'deletions'
        """)
    )
    if has_pending_erasure:
        for kind in ("checkpoint", "vacuum"):
            values = f"'{kind}', '{kind}', '{time.time()}', 0, 0"
            op.execute(
                f"INSERT INTO chat_jobs (id, kind, payload, attempts, due_at) VALUES ({values})"
            )
    op.execute("DELETE FROM chat_counters WHERE kind IN ('present', 'deletions', 'turn', 'probe')")
