"""Migrates a database to the latest format. One process does it, in one transaction."""

import logging
import secrets
import time
from functools import cache
from pathlib import Path

import alembic.command
import alembic.config
import alembic.script
import sqlalchemy as sa

from chatapp.db import autogenerate, schema  # noqa: F401 (it registers a filter with Alembic)
from chatapp.errors import SettingsError

log = logging.getLogger("chatapp.migration")

PROGRESS_INTERVAL_SECONDS = 10

_SIGNING_KEY = sa.select(schema.secrets.c.value).where(schema.secrets.c.name == "signing")


class ProgressLogger:
    """Logs a message after `delay` seconds, and then at most one per interval."""

    def __init__(self, delay: float = PROGRESS_INTERVAL_SECONDS) -> None:
        self._next_at = time.monotonic() + delay

    def __call__(self, message: str) -> None:
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + PROGRESS_INTERVAL_SECONDS
            log.warning("%s", message)


def get_latest_format() -> str:
    return _list_formats()[0]


def get_stored_format(db: sa.Connection) -> str | None:
    """Return None if our tables do not exist. Raise `SettingsError` for a newer format."""
    if not sa.inspect(db).has_table("chat_version"):
        return None
    stored_format: str | None = db.scalar(sa.text("SELECT version_num FROM chat_version"))
    if stored_format and stored_format not in _list_formats():
        raise SettingsError(
            f"A newer release wrote this database, in format {stored_format}. "
            "Upgrade, or restore a backup."
        )
    return stored_format


def format_migration_hint(stored_format: str | None, location: object) -> str:
    """Return what to do about a database that is not in the latest format."""
    if not stored_format:
        return f"There is no database at {location}. Set CHAT_DATABASE_URL."
    return (
        f"A migration is due, from format {stored_format} to {get_latest_format()}. "
        "Stop the old workers, back up, and run `chatapp migrate`."
    )


def upgrade_database(db: sa.Connection) -> None:
    """Migrate, unless another process just has. A new database also gets its signing key."""
    stored_format, latest_format = get_stored_format(db), get_latest_format()
    if stored_format == latest_format:
        return
    if stored_format:
        log.warning("Migrating the database from format %s to %s.", stored_format, latest_format)
    alembic.command.upgrade(create_alembic_config(connection=db, progress=ProgressLogger()), "head")
    if not db.scalar(_SIGNING_KEY):
        db.execute(schema.secrets.insert(), {"name": "signing", "value": secrets.token_hex(32)})


def get_signing_key(db: sa.Connection) -> str:
    key: str = db.execute(_SIGNING_KEY).scalar_one()
    return key


def create_alembic_config(**attributes: object) -> alembic.config.Config:
    config = alembic.config.Config(attributes=attributes)
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    return config


@cache
def _list_formats() -> list[str]:
    """Return the revisions, newest first."""
    scripts = alembic.script.ScriptDirectory.from_config(create_alembic_config())
    return [script.revision for script in scripts.walk_revisions()]
