"""Times the migration of a large 0.1.0 database, after killing a first attempt partway."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bench.fake_messages_api import ANSWERS_DIRECTORY
from bench.servers import extract_first_release
from chatapp.conversations import message_log
from chatapp.db.database import Database
from chatapp.testing import Text, ToolCall
from tests.support.api_client import ApiClient
from tests.support.processes import Deployment
from tests.support.services import Postgres

MIGRATE_SCRIPT = (
    "import sys; from chatapp.db.database import Database; Database(sys.argv[1]).get_signing_key()"
)
SERIES_CTE = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < :count)"
# For each table, the select list that makes copy number `i` of a row.
COPY_COLUMNS = frozendict(
    chat_conversations="id || i, owner || i, turns, updated_at - i",
    chat_turns="i || key, conversation || i, number, question_id, replaced, NULL, NULL, false",
    chat_events="i || turn, entry, end_offset, body",
)


@click.command()
@click.option("--conversations", "conversation_count", default=200_000, show_default=True)
def main(conversation_count: int) -> None:
    with Postgres() as postgres, TemporaryDirectory() as directory:
        release_directory = extract_first_release(Path(directory))
        database_urls = {
            "SQLite": f"sqlite:///{directory}/chat.db",
            "PostgreSQL": postgres.create_database(),
        }
        for name, database_url in database_urls.items():
            with Deployment(Path(directory) / name, database_url) as deployment:
                original_id = _seed_database(deployment, release_directory, conversation_count)
                event_count = _count_rows(deployment, "chat_events")
                _interrupt_migration(database_url)
                assert _count_rows(deployment, "chat_events") == event_count
                start_time = time.monotonic()
                database = Database(database_url)
                seconds = time.monotonic() - start_time
                with database.read() as db:
                    assert (
                        len(message_log.load_messages(db, f"{original_id}{conversation_count}"))
                        == 6
                    )
                assert _count_rows(deployment, "chat_messages") == 6 * conversation_count
                database.close()
            row = f"| {name} | {conversation_count:,} | {event_count:,} | {seconds:.0f} s |"
            print(row, flush=True)


def _seed_database(deployment: Deployment, release_directory: Path, conversation_count: int) -> str:
    """Have 0.1.0 store a conversation of three questions, copy its rows, and return its id."""
    answer = Text((ANSWERS_DIRECTORY / "short.md").read_text(), size=50)
    server = deployment.start_server(PYTHONPATH=release_directory)
    client = ApiClient(server)
    deployment.claude.reply(ToolCall("check_stock", {"sku": "tent"}))
    for question in "Is the tent in stock?", "When would it come?", "Can I send it back?":
        deployment.claude.reply(answer)
        assert client.send_message(server, question).read_to_end().done
    server.kill()
    for table, columns in COPY_COLUMNS.items():
        statement = f"INSERT INTO {table} {SERIES_CTE} SELECT {columns} FROM n, {table}"
        deployment.execute_sql(statement, count=conversation_count)
    if deployment.engine.dialect.name == "postgresql":
        deployment.execute_sql("ANALYZE")
    return client.conversation_id


def _count_rows(deployment: Deployment, table: str) -> int:
    [(row_count,)] = deployment.execute_sql(f"SELECT count(*) FROM {table}")
    return row_count


def _interrupt_migration(database_url: str) -> None:
    with subprocess.Popen([sys.executable, "-c", MIGRATE_SCRIPT, database_url]) as process:
        time.sleep(3)
        assert process.poll() is None, "The migration ended within 3 s: increase --conversations"
        process.kill()


if __name__ == "__main__":
    main()
