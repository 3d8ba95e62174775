"""Note which chats needed a person, and which of the staff's replies the customer has had."""

from alembic import op
from sqlalchemy import Boolean, Column, Integer, text

revision = "005"
down_revision = "004"


def upgrade() -> None:
    needed_person = Column("needed_person", Boolean, nullable=False, server_default=text("false"))
    received = Column("received", Integer, nullable=False, server_default="0")
    op.add_column("chat_conversations", needed_person)
    op.add_column("chat_conversations", received)
    op.execute(
        "UPDATE chat_conversations SET needed_person = true "
        "WHERE id IN (SELECT conversation FROM chat_outbox)"
    )
