"""`chatapp migrate`, `backup` and `vacuum`, and how every command opens the database."""

import logging
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import click

from chatapp.conversations.participants import Staff
from chatapp.db import erasure, migrator
from chatapp.db.backup import write_backup
from chatapp.db.database import Database
from chatapp.db.location import get_standalone_database_url
from chatapp.settings import Settings, get_standalone_instance_path, load_settings

CLI_USER = Staff("command line", "The command line")  # For the audit log.


def load_cli_settings() -> Settings:
    """Return the settings of a standalone chat in the working directory."""
    config = {"CHAT_DATABASE_URL": get_standalone_database_url()}
    return load_settings(config, get_standalone_instance_path())


def open_database() -> closing[Database]:
    """Open the database without migrating it, since an older release may still be using it."""
    return closing(Database(load_cli_settings().database_url, migrate=False))


def migrate_database() -> None:
    with closing(Database(load_cli_settings().database_url)) as database:
        database.get_signing_key()  # Raises if the server is unreachable.


@click.command()
def migrate() -> None:
    """Convert the database to this release's format. Workers would otherwise do it at start."""
    logging.basicConfig(format="%(message)s")
    started_at, latest = time.monotonic(), migrator.get_latest_format()
    with open_database() as database:
        stored = database.get_stored_format()
        if database.path and not database.path.exists():  # The path may be mistyped.
            raise click.ClickException(migrator.format_migration_hint(stored, database.path))
    migrate_database()
    if stored == latest:
        click.echo(f"The database is already in format {latest}. Nothing was changed.")
    elif stored:
        seconds = time.monotonic() - started_at
        click.echo(f"Migrated from format {stored} to {latest} in {seconds:.1f} s.")
    else:
        click.echo(f"Created the tables, in format {latest}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def backup(file: Path) -> None:
    """Copy the SQLite database to FILE, which must not exist. The chat may be running."""
    with open_database() as database:
        path = database.path
    if not path:
        raise click.ClickException("This is for SQLite. On PostgreSQL, use `pg_dump -t 'chat_*'`.")
    started_at = time.monotonic()
    try:
        if not path.exists():
            raise click.ClickException(migrator.format_migration_hint(None, path))
        # SQLite would overwrite or delete a backup that has the name of one of its own files.
        reserved_paths = [f"{path.resolve()}-{suffix}" for suffix in ("wal", "shm", "journal")]
        if file.exists() or str(file.resolve()) in reserved_paths:
            raise click.ClickException(f"{file} exists or is reserved. Choose another name.")
        write_backup(path, file)
    except (OSError, sqlite3.Error) as error:
        raise click.ClickException(f"Cannot back up {path} to {file}: {error}.") from None
    click.echo(f"Backed up {path} to {file} in {time.monotonic() - started_at:.1f} s.")


@click.command()
def vacuum() -> None:
    """Rebuild the SQLite file, which removes every fragment of deleted text.

    Writers are blocked meanwhile. In your own tables that have no INTEGER PRIMARY KEY, SQLite may
    renumber the rowids.
    """
    with open_database() as database:
        if not database.path:
            raise click.ClickException("This is for SQLite. PostgreSQL runs its own VACUUM.")
        database.get_signing_key()  # Raises if the file is missing, or needs a migration.
        started_at = time.monotonic()
        erasure.vacuum_database(database)
        click.echo(f"Vacuumed {database.path} in {time.monotonic() - started_at:.1f} s.")
