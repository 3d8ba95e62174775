"""Keep each running answer's address and reserved tokens beside its lease."""

import sqlalchemy as sa
from alembic import op

revision = "006"
down_revision = "005"


def upgrade() -> None:
    table, running = "chat_conversations", sa.text("lease IS NOT NULL")
    op.add_column(table, sa.Column("address", sa.Text, nullable=False, server_default=""))
    op.add_column(table, sa.Column("reserved", sa.Integer, nullable=False, server_default="0"))
    op.create_index(
        "chat_conversations_running", table, ["id"], sqlite_where=running, postgresql_where=running
    )
