"""Add the staff, their keys, and the record of what they did."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "004"
down_revision = "003"


def upgrade() -> None:
    op.create_table(
        "chat_members",
        Column("email", Text, primary_key=True),
        Column("name", Text, nullable=False),
    )
    op.create_table(
        "chat_member_keys",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("email", Text, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "chat_activity",
        Column("id", Integer, primary_key=True),
        Column("at", Double, nullable=False),
        Column("staff_id", Text, nullable=False),
        Column("staff_name", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("conversation", Text),
    )
    op.create_index("chat_activity_by_conversation", "chat_activity", ["conversation"])
