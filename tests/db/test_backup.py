"""`chatapp backup`, and the documented restore."""

import pytest

from chatapp.conversations import queries
from chatapp.db.database import Database


def test_restored_backup_keeps_sessions_messages_and_search(
    create_harness, staff_chat, claude, tmp_path
):
    harness, backup_path = create_harness(staff_chat), tmp_path / "shop's backup.db"
    customer = harness.create_customer()
    claude.reply("It ships today.")
    customer.ask("Where is my tent?")
    expected_messages, matches = customer.get_messages(), harness.staff.search_inbox("tent")
    with harness.database.write() as db:  # The backup must not need the write lock.
        queries.insert_conversation(db, "uncommitted", "me")
        harness.run_cli("backup", str(backup_path))
    assert backup_path.stat().st_mode & 0o777 == 0o600
    harness.close()

    for path in tmp_path.glob("chat.db*"):
        path.unlink()
    backup_path.copy(tmp_path / "chat.db")
    restored = create_harness(staff_chat)
    customer.http.application = restored.app
    assert customer.get_messages() == expected_messages
    assert matches and restored.staff.search_inbox("tent") == matches
    assert restored.load_conversation("uncommitted") is None
    claude.reply("Tomorrow.")
    assert customer.ask("When does it arrive?").done


def test_older_format_is_copied_without_migration(sqlite_deployment, tmp_path):
    sqlite_deployment.migrate_database("001")
    sqlite_deployment.run_cli("backup", str(tmp_path / "backup.db"))
    for name in "chat.db", "backup.db":
        database = Database(f"sqlite:///{tmp_path / name}", migrate=False)
        assert database.get_stored_format() == "001"
        database.close()


@pytest.mark.parametrize("name", ["chat.db", "chat.db-wal", "earlier.db", "missing/backup.db"])
def test_unusable_destination_changes_no_file(sqlite_deployment, tmp_path, name):
    sqlite_deployment.migrate_database("001")
    (tmp_path / "earlier.db").write_text("An earlier backup")
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert name in sqlite_deployment.run_cli("backup", str(tmp_path / name), exit_code=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_failed_backup_leaves_no_file(sqlite_deployment, tmp_path):
    (tmp_path / "chat.db").write_text("Not a database. " * 100)
    assert "not a database" in sqlite_deployment.run_cli("backup", f"{tmp_path}/b.db", exit_code=1)
    assert [path.name for path in tmp_path.iterdir()] == ["chat.db"]


def test_missing_or_postgresql_database_is_reported(deployment, tmp_path):
    output = deployment.run_cli("backup", f"{tmp_path}/backup.db", exit_code=1)
    is_sqlite = deployment.engine.name == "sqlite"
    assert ("There is no database" if is_sqlite else "pg_dump") in output
