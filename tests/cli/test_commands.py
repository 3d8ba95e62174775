"""`chatapp usage`, `chatapp serve`, and commands whose database does not exist."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from chatapp.db import counters
from chatapp.testing import Finish
from tests.support.api_client import ApiClient
from tests.support.app import on_both_databases
from tests.support.processes import Gunicorn
from tests.support.waiting import wait_until


@on_both_databases
def test_usage_sums_tokens_per_day(harness, claude):
    for _ in range(2):
        usage = Finish(input_tokens=100, output_tokens=20, cache_read=500, cache_write=3)
        claude.reply("Hi", usage)
        harness.create_customer().ask()
    with harness.database.write() as db:
        counters.increment_counter(
            db, counters.CounterKey(counters.CounterKind.USAGE, "2001-01-01 input"), 9
        )
    assert [line.split() for line in harness.run_cli("usage").output.splitlines()] == [
        ["day", "input", "output", "cache_read", "cache_write", "budgeted", "cost"],
        [str(datetime.now(UTC).date()), "200", "40", "1000", "6", "297", "$0.0009"],
    ]
    assert "2001-01-01" in harness.run_cli("usage", "--days", "36500").output


def test_missing_sqlite_file_is_reported_and_not_created(sqlite_deployment):
    output = sqlite_deployment.run_cli("conversations", "list", exit_code=1)
    assert "There is no database at" in output
    assert list(sqlite_deployment.directory.iterdir()) == []


def test_missing_postgresql_database_is_reported(sqlite_deployment, postgres):
    url = f"{postgres.create_database()}_misspelled"
    for command in "check", "usage":
        output = sqlite_deployment.run_cli(command, exit_code=1, CHAT_DATABASE_URL=url)
        assert "The database is unavailable" in output and "does not exist" in output


def test_serve_starts_requested_number_of_workers(tmp_path, claude):
    server = Gunicorn(tmp_path, claude.settings)
    program = Path(sys.executable).with_name("chatapp")
    server.command = [program, "serve", "--bind", f"127.0.0.1:{server.port}", "--workers", "2"]
    with server:
        wait_until(lambda: len(server.workers) == 2)
        claude.reply("Hello.")
        assert ApiClient(server).send_message(server).read_to_end().assistant_text == "Hello."
