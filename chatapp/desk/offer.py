"""Whether escalation is offered to customers. Templates get this as `offer`."""

from typing import TYPE_CHECKING

from chatapp.desk import accounts, presence
from chatapp.tools.definition import ToolDefinition
from chatapp.tools.functions import create_tool

if TYPE_CHECKING:
    from chatapp.runtime import Runtime


def offer_person() -> str:
    """Show the customer a button with which they can ask for one of the shop's staff.

    Use it when they ask for a person, or when you cannot help.
    """
    return "The button is showing. Nothing is sent until the customer fills in its form."


class EscalationOffer:
    """Caches what it knows of the staff for a second, so that rendering needs no database."""

    def __init__(self, runtime: Runtime) -> None:
        self.has_staff, self.is_staff_online = runtime.identify_staff is not None, False
        self._runtime = runtime
        self._tool = create_tool(offer_person, card="chatapp/cards/person.html", read_only=True)

    def refresh(self) -> None:
        with self._runtime.database.read() as db:
            self.has_staff = bool(self._runtime.identify_staff) or accounts.has_accounts(db)
            self.is_staff_online = self.has_staff and presence.is_staff_online(db)

    @property
    def has_helpdesk(self) -> bool:
        return self._runtime.helpdesk is not None

    @property
    def is_available(self) -> bool:
        """Whether an escalation would reach anyone."""
        return self.has_staff or self.has_helpdesk

    @property
    def accepts_email(self) -> bool:
        """Whether anything would write to an email address that the customer enters."""
        return self.has_helpdesk or self._runtime.reply_mailer is not None

    def get_tools(self) -> dict[str, ToolDefinition]:
        return {self._tool.name: self._tool} if self.is_available else {}
