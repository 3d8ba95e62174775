"""Copies a live SQLite database. SQLite's backup API would restart at every concurrent write."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

BUSY_TIMEOUT_SECONDS = 30


def write_backup(database_path: Path, backup_path: Path) -> None:
    """Write one snapshot without blocking writers. `backup_path` appears only when complete."""
    with TemporaryDirectory(prefix=".chat-backup-", dir=backup_path.parent) as directory:
        partial_path = Path(directory, "partial.db").absolute()
        partial_path.touch(mode=0o600)  # It holds the signing key.
        uri = f"{database_path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_SECONDS)) as db:
            db.execute("VACUUM INTO ?", [str(partial_path)])
        with partial_path.open("rb") as file:
            os.fsync(file.fileno())
        partial_path.rename(backup_path)
