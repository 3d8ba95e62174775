"""Add the table of customers' photos."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision = "007"
down_revision = "006"


def upgrade() -> None:
    op.create_table(
        "chat_photos",
        Column("id", Text, primary_key=True),
        Column("conversation", Text, nullable=False),
        Column("size", Integer, nullable=False),
        Column("jpeg", LargeBinary, nullable=False),
    )
    op.create_index("chat_photos_by_conversation", "chat_photos", ["conversation", "size"])
