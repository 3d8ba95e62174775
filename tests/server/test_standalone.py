"""`gunicorn wsgi:app`, with valid and invalid settings."""

import sys
from pathlib import Path

import pytest

from tests.support.api_client import ApiClient
from tests.support.processes import Gunicorn


def test_api_key_is_the_only_required_setting(tmp_path, claude):
    with Gunicorn(tmp_path, claude.settings, "wsgi:app") as server:
        claude.reply("Hello.")
        assert ApiClient(server).send_message(server).read_to_end().assistant_text == "Hello."
        statuses = [server.get_status(path) for path in ("/healthz", "/readyz", "/metrics")]
        assert statuses == [200, 200, 404]
    assert (tmp_path / "instance/chat.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("settings", "options", "expected_message"),
    [
        ({"ANTHROPIC_API_KEY": ""}, [], "Set ANTHROPIC_API_KEY"),
        ({"CHAT_VISITOR_LIMIT": "many"}, ["--workers", "3"], "CHAT_VISITOR_LIMIT: Input should"),
        ({"CHAT_DATABASE_URL": "mysql://db"}, ["--preload"], "Set CHAT_DATABASE_URL to"),
    ],
)
def test_invalid_setting_exits_with_one_line(tmp_path, claude, settings, options, expected_message):
    server = Gunicorn(tmp_path, claude.settings | settings, "wsgi:app", options).spawn()
    assert server.wait_for_exit() == 3, server.log
    [line] = {line for line in server.log.splitlines() if not line.startswith("[")}
    assert expected_message in line


def test_serve_uses_platform_port_and_database(tmp_path, claude, postgres):
    database_url = postgres.create_database().replace("postgresql:", "postgres:")
    server = Gunicorn(tmp_path, claude.settings | {"DATABASE_URL": database_url})
    server.env["PORT"] = str(server.port)
    server.command = [Path(sys.executable).with_name("chatapp"), "serve"]
    with server:
        claude.reply("Hello.")
        assert ApiClient(server).send_message(server).read_to_end().done
    assert f"http://0.0.0.0:{server.port}" in server.log
    assert not (tmp_path / "instance").exists()
