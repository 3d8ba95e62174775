"""`chatapp staff`: the staff accounts of a standalone chat."""

import re

import click

from chatapp.cli.database import CLI_USER, load_cli_settings, migrate_database, open_database
from chatapp.cli.output import echo_untrusted
from chatapp.cli.selection import validate_email
from chatapp.conversations.participants import Staff
from chatapp.conversations.text import sanitize_for_display, truncate_line
from chatapp.desk import accounts, presence
from chatapp.desk.audit_log import record_action

LOCAL_URL = "http://127.0.0.1:8000/chat"

email_argument = click.argument("email", callback=validate_email)


@click.group()
def staff() -> None:
    """Grant or revoke access to the staff pages."""


@staff.command("add")
@email_argument
@click.option(
    "--name", default="", help="What customers see. By default, the address's first word."
)
def add_staff(email: str, name: str) -> None:
    """Print a link that signs one browser in. Run it again for another link."""
    with open_database() as database:
        if not database.get_stored_format():
            location = database.path or "CHAT_DATABASE_URL"
            notice = f"Making a new database at {location}. The server must use the same."
            click.echo(notice, err=True)
            migrate_database()
    with open_database() as database, database.write() as db:
        existing_names = {account.id: account.name for account in accounts.list_accounts(db)}
        default_name = existing_names.get(email) or re.split(r"[._+@]", email)[0].title() or "Staff"
        name = truncate_line(name, accounts.MAX_NAME_CHARS) or default_name
        token = accounts.invite_staff(db, Staff(email, name))
        record_action(db, CLI_USER, f"made a sign-in link for {email}")
    public_url = load_cli_settings().public_url
    click.echo(f"{public_url or LOCAL_URL}/staff/sign-in/{token}")
    name = sanitize_for_display(name)
    click.echo(f"It works once, within a day. Customers will see the name {name}.", err=True)
    if not public_url:
        click.echo("If the chat is at another address, set CHAT_PUBLIC_URL to that.", err=True)


@staff.command("list")
def list_staff() -> None:
    """Print each account's address and name."""
    with open_database() as database, database.read() as db:
        for account in accounts.list_accounts(db):
            echo_untrusted(f"{account.id}  {account.name}")


@staff.command("remove")
@email_argument
def remove_staff(email: str) -> None:
    """Delete an account, which signs it out everywhere at once."""
    with open_database() as database, database.write() as db:
        if not accounts.delete_account(db, email):
            raise click.ClickException(f"{email} is not a member of staff.")
        presence.mark_offline(db, email)
        record_action(db, CLI_USER, f"removed {email}")
    click.echo(f"Removed {email}.")
