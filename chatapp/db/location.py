"""Selects the database of a standalone chat. In a host's app, DATABASE_URL belongs to the host."""

import logging
import os
from contextlib import closing, suppress
from pathlib import Path

from chatapp.db.database import Database
from chatapp.errors import DatabaseUnavailableError, SettingsError
from chatapp.settings import get_standalone_instance_path

log = logging.getLogger("chatapp.db")


def get_standalone_database_url() -> str:
    """Return CHAT_DATABASE_URL, or else an existing chat.db, DATABASE_URL or a new chat.db.

    Raise `SettingsError` if chat.db and DATABASE_URL both hold a chat.
    """
    if explicit_url := os.environ.get("CHAT_DATABASE_URL"):
        return explicit_url
    path = get_standalone_instance_path() / "chat.db"
    if platform_url := os.environ.get("DATABASE_URL"):
        if not path.exists():
            return platform_url
        if _has_other_chat(platform_url, path):
            raise SettingsError(
                f"Both {path} and DATABASE_URL hold a chat. Set CHAT_DATABASE_URL to one of them."
            )
        log.warning("Using %s, which exists. To use DATABASE_URL, set CHAT_DATABASE_URL.", path)
    return f"sqlite:///{path}"


def _has_other_chat(url: str, path: Path) -> bool:
    # `url` may be another program's, for a server that we do not support or cannot reach.
    with (
        suppress(SettingsError, DatabaseUnavailableError),
        closing(Database(url, migrate=False)) as database,
    ):
        is_same_file = database.path and database.path.resolve() == path.resolve()
        return not is_same_file and database.get_stored_format() is not None
    return False
