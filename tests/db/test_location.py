"""Which database a standalone chat and its commands use, given DATABASE_URL."""

import pytest

from chatapp.db.database import Database
from chatapp.server.standalone import create_app


@pytest.fixture
def platform_url(postgres):
    return postgres.create_database().replace("postgresql:", "postgres:")


@pytest.fixture
def chat_db_path(tmp_path):
    path = tmp_path / "instance/chat.db"
    Database(f"sqlite:///{path}").close()
    return path


def test_server_and_commands_use_database_url(create_harness, platform_url, tmp_path):
    harness = create_harness(create_app, CHAT_DATABASE_URL="", DATABASE_URL=platform_url)
    conversation_id = harness.seed_conversation("Hello")
    assert conversation_id in harness.run_cli("conversations", "list").output
    assert harness.database.path is None and not (tmp_path / "instance").exists()


def test_chat_database_url_takes_precedence(create_harness, platform_url, tmp_path):
    harness = create_harness(create_app, DATABASE_URL=platform_url)
    assert harness.database.path == tmp_path / "chat.db"


def test_mounted_chat_ignores_database_url(create_harness, platform_url, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", platform_url)
    assert create_harness(CHAT_DATABASE_URL="").database.path == tmp_path / "chat.db"


@pytest.mark.parametrize("url", [None, "mysql://127.0.0.1/shop", "sqlite:///instance/chat.db"])
def test_existing_chat_db_stays_in_use(create_harness, platform_url, chat_db_path, caplog, url):
    harness = create_harness(create_app, CHAT_DATABASE_URL="", DATABASE_URL=url or platform_url)
    assert harness.database.path == chat_db_path
    assert f"Using {chat_db_path}" in caplog.text


def test_start_fails_if_both_hold_a_chat(create_harness, platform_url, chat_db_path, capsys):
    Database(platform_url).close()
    with pytest.raises(SystemExit):
        create_harness(create_app, CHAT_DATABASE_URL="", DATABASE_URL=platform_url)
    assert f"Both {chat_db_path} and DATABASE_URL" in capsys.readouterr().err
