"""The options that select the conversations for a command."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import click

from chatapp.conversations.queries import find_conversation
from chatapp.conversations.text import is_email, normalize_email
from chatapp.db.database import Database
from chatapp.desk import inbox, personal_data

DAY_SECONDS = 86_400
EXCLUDED_MENTIONS_NOTICE = (
    "These are left out, since they may be someone else's. They only mention the address, or "
    "come from the same visitor as one that does. "
    "Read them with `show ID`, and then name them by id, or add --mentions to take them all:"
)


def validate_email(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """The click callback for a parameter that takes an email address."""
    if text is not None and not is_email(text):
        raise click.BadParameter("give a whole address, such as anna@example.de.")
    return text and normalize_email(text)


def add_person_options[F: Callable[..., None]](command: F) -> F:
    email = click.option("--email", callback=validate_email, help="Those of this address's owner.")
    mentions = click.option(
        "--mentions", is_flag=True, help="With --email: also the uncertain ones."
    )
    customer = click.option("--customer", help="Those of the signed-in customer with this id.")
    return customer(email(mentions(command)))


def add_date_options[F: Callable[..., None]](command: F) -> F:
    day = click.DateTime(["%Y-%m-%d"])
    first_day = click.option(
        "--from", "--since", "first_day", type=day, help="Last active from this day (UTC)."
    )
    last_day = click.option(
        "--to", "--until", "last_day", type=day, help="Last active up to and on this day."
    )
    return first_day(last_day(command))


class Selection(NamedTuple):
    id: str | None = None
    customer: str | None = None
    email: str | None = None
    mentions: bool = False
    first_day: datetime | None = None
    last_day: datetime | None = None

    def find_ids(self, database: Database, limit: int | None = None) -> Sequence[str]:
        """Return the selected ids, most recently updated first."""
        # An empty string, as from an unset shell variable, must select nothing and not everything.
        selectors = [value for value in (self.id, self.customer, self.email) if value is not None]
        if len(selectors) > 1:
            raise click.UsageError("Give either a conversation's id, --customer or --email.")
        if self.mentions and not self.email:
            raise click.UsageError("--mentions needs --email.")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise click.UsageError("--from must not be after --to.")
        since = self.first_day.replace(tzinfo=UTC).timestamp() if self.first_day else 0
        until = (self.last_day or datetime.max).replace(tzinfo=UTC).timestamp() + DAY_SECONDS
        if not selectors:
            with database.read() as db:
                return inbox.list_recent_ids(db, since, until, limit=limit)
        ids = self._find_by_selector(database)
        with database.read() as db:
            # A ticket that has outlived its conversation has no date.
            dates = {id: row.updated_at if (row := find_conversation(db, id)) else 0 for id in ids}
        in_range = [id for id in ids if since <= dates[id] < until]
        return sorted(in_range, key=dates.__getitem__, reverse=True)[:limit]

    def require_ids(self, database: Database) -> Sequence[str]:
        """Like `find_ids`, for a command that must not default to every conversation."""
        if not any(self):
            raise click.UsageError("Give a conversation's id, or an option that chooses some.")
        if not (ids := self.find_ids(database)):
            hint = " To find an email address, use --email." if "@" in (self.customer or "") else ""
            click.echo(f"No conversation matches.{hint}", err=True)
        return ids

    def _find_by_selector(self, database: Database) -> list[str]:
        if self.email:
            return self._find_by_email(database, self.email)
        with database.read() as db:
            if self.customer is not None:
                return personal_data.find_by_customer(db, self.customer)
            if self.id and personal_data.has_stored_data(db, self.id):
                return [self.id]
        raise click.ClickException(f"There is no conversation {self.id!r}.")

    def _find_by_email(self, database: Database, email: str) -> list[str]:
        with database.read() as db:
            owned, uncertain = personal_data.find_by_email(db, email)
        if self.mentions:
            return owned + uncertain
        if uncertain:
            click.echo(EXCLUDED_MENTIONS_NOTICE, err=True)
            click.echo("\n".join(f"  {id}" for id in uncertain), err=True)
        return owned
