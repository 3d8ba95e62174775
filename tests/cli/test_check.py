"""`chatapp check`, and the other commands that must not modify the database."""

import pytest
import sqlalchemy as sa

from tests.support.services import find_free_port


def dump_tables(deployment):
    names = sa.inspect(deployment.engine).get_table_names()
    return {name: deployment.execute_sql(f"SELECT * FROM {name}") for name in names}


def test_check_reports_ready_database_without_calling_model(deployment, harness, claude):
    assert "Database: ready\nOutbox: nothing is stuck" in deployment.run_cli("check")
    assert claude.requests == []


def test_check_suggests_correction_for_misspelled_setting(sqlite_deployment):
    output = sqlite_deployment.run_cli("check", CHAT_VISITOR_LIMITS="5")
    assert "Did you mean CHAT_VISITOR_LIMIT?" in output


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"ANTHROPIC_API_KEY": None}, "Set ANTHROPIC_API_KEY"),
        ({"CHAT_DAILY_TOKENS": "-1"}, "CHAT_DAILY_TOKENS"),
        ({"CHAT_HELP": "missing-directory"}, "CHAT_HELP"),
    ],
)
def test_check_names_invalid_setting(sqlite_deployment, settings, expected):
    assert expected in sqlite_deployment.run_cli("check", exit_code=1, **settings).splitlines()[-1]


def test_check_fails_if_smtp_server_is_unreachable(sqlite_deployment):
    settings = {
        "CHAT_SMTP_URL": f"smtp://127.0.0.1:{find_free_port()}",
        "CHAT_HELPDESK_EMAIL": "a@b.example",
    }
    assert "Helpdesk: failed." in sqlite_deployment.run_cli("check", exit_code=1, **settings)


@pytest.mark.parametrize("path", ["", "notes.txt", "notes.txt/chat.db"])
def test_check_fails_for_invalid_database_path(sqlite_deployment, tmp_path, path):
    (tmp_path / "notes.txt").write_text("These are notes, and not a database.")
    url = f"sqlite:///{tmp_path / path}"
    output = sqlite_deployment.run_cli("check", exit_code=1, CHAT_DATABASE_URL=url)
    assert "Database: failed." in output


def test_check_does_not_create_database(sqlite_deployment):
    assert "The first start will make" in sqlite_deployment.run_cli("check")
    assert list(sqlite_deployment.directory.iterdir()) == []


def test_check_does_not_store_help_index(deployment, harness, tmp_path):
    tables_before = dump_tables(deployment)
    (help_directory := tmp_path / "help").mkdir()
    (help_directory / "returns.md").write_text("# Returns\n\nWithin 30 days.")
    assert "Help: 1 article" in deployment.run_cli("check", CHAT_HELP=str(help_directory))
    assert dump_tables(deployment) == tables_before


def test_commands_other_than_migrate_do_not_migrate(deployment):
    deployment.migrate_database("001")
    tables_before = dump_tables(deployment)
    assert "Database: A migration is due, from format 001" in deployment.run_cli("check")
    for command in (
        "usage",
        "conversations list",
        "conversations export --email a@b.example",
        "conversations delete id",
        "outbox list",
        "outbox retry",
        "staff list",
        "staff add a@b.example",
    ):
        assert "run `chatapp migrate`" in deployment.run_cli(*command.split(), exit_code=1)
    assert dump_tables(deployment) == tables_before
