"""`chatapp conversations`: reading, exporting and deleting stored conversations."""

from datetime import UTC, datetime
from typing import Any

import click

from chatapp.cli.database import CLI_USER, open_database
from chatapp.cli.output import echo_untrusted
from chatapp.cli.selection import Selection, add_date_options, add_person_options
from chatapp.conversations.message_log import load_messages
from chatapp.conversations.queries import find_conversation
from chatapp.conversations.text import truncate_line
from chatapp.conversations.transcript import format_transcript
from chatapp.db.erasure import truncate_wal
from chatapp.desk.export import export_conversation
from chatapp.desk.personal_data import erase_conversation
from chatapp.locales import LanguageRegistry
from chatapp.settings import load_settings

id_argument = click.argument("id", required=False)


@click.group()
def conversations() -> None:
    """List, show, export or delete conversations."""


@conversations.command("list")
@add_person_options
@add_date_options
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1, 10**9))
def list_conversations(limit: int, **options: Any) -> None:
    """Print the id, last activity (UTC), question count and owner, newest first."""
    with open_database() as database:
        for id in Selection(**options).find_ids(database, limit):
            with database.read() as db:
                row = find_conversation(db, id)
            if row:
                updated_at = datetime.fromtimestamp(row.updated_at, UTC)
                owner = truncate_line(row.owner, 999)
                echo_untrusted(
                    f"{id}  {updated_at:%Y-%m-%d %H:%M}  {row.question_count:4}  {owner}"
                )


@conversations.command("show")
@id_argument
@add_person_options
def show_conversations(**options: Any) -> None:
    """Print transcripts."""
    with open_database() as database:
        for id in Selection(**options).require_ids(database):
            with database.read() as db:
                messages = load_messages(db, id)
            echo_untrusted(f"== {id} ==\n\n{format_transcript(messages)}\n")


@conversations.command("export")
@id_argument
@add_person_options
@add_date_options
def export_conversations(**options: Any) -> None:
    """Print all that is stored, as one line of JSON for each conversation."""
    english_settings = load_settings({"CHAT_TEXTS": {}, "CHAT_LANGUAGES": []}, ".")
    translator = LanguageRegistry(english_settings).get_translator()
    with open_database() as database:
        for id in Selection(**options).require_ids(database):
            with database.read() as db:
                line = export_conversation(db, id, translator)
            click.echo(line.encode())


@conversations.command("delete")
@id_argument
@add_person_options
def delete_conversations(**options: Any) -> None:
    """Delete permanently. A running answer ends, and undelivered mail is cancelled."""
    with open_database() as database:
        if not (ids := Selection(**options).require_ids(database)):
            raise click.ClickException("Nothing was deleted.")
        for id in ids:
            with database.write() as db:
                erase_conversation(db, CLI_USER, id)
        click.echo(f"Deleted {len(ids)} conversation{'s' * (len(ids) != 1)}.")
        if database.path:
            truncate_wal(database)  # If the log is in use, the queued job does this later.
