"""Note who waits for a person and who holds a chat, and let the outbox keep what was refused."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, Double, Text

revision = "003"
down_revision = "002"


def upgrade() -> None:
    op.add_column("chat_conversations", Column("waiting_since", Double))
    op.add_column("chat_conversations", Column("staff_id", Text))
    op.add_column("chat_conversations", Column("staff_name", Text))
    op.add_column("chat_conversations", Column("person_due_at", Double))
    op.add_column("chat_conversations", Column("reply_to", Text))
    for name, column in [("waiting", "waiting_since"), ("person_due", "person_due_at")]:
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            f"chat_conversations_{name}",
            "chat_conversations",
            [column],
            sqlite_where=is_set,
            postgresql_where=is_set,
        )
    op.add_column("chat_outbox", Column("kind", Text, nullable=False, server_default="request"))
    op.add_column("chat_outbox", Column("failure", Text))
    failed = sa.text("failure IS NOT NULL")
    op.create_index(
        "chat_outbox_failed", "chat_outbox", ["id"], sqlite_where=failed, postgresql_where=failed
    )
