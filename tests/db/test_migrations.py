"""The schema that the migrations build, concurrent migrations, and `chatapp migrate`."""

import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from chatapp import SettingsError
from chatapp.db import schema
from chatapp.db.database import Database
from tests.db.dumps import restore_dump

# Six processes block on a pipe, and open the database together when the parent exits.
OPEN_CONCURRENTLY = """
import os, sys
from chatapp.db.database import Database
read_fd, write_fd = os.pipe()
for _ in range(6):
    if not os.fork():
        os.close(write_fd)
        os.read(read_fd, 1)
        os.write(1, f"{Database(sys.argv[1]).get_signing_key()}\\n".encode())
        sys.exit()
"""


def test_migrations_build_the_declared_schema(deployment):
    Database(deployment.database_url).close()
    with deployment.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "chat_version"})
        differences = compare_metadata(context, schema.metadata)
    # The full-text index differs by database, so only its migration describes it.
    names = [item.name for _, item in differences]
    assert [name for name in names if not name.startswith("chat_search_index")] == []


def test_migrations_leave_host_tables_unchanged(deployment):
    deployment.execute_sql("CREATE TABLE alembic_version AS SELECT 'host' AS version_num")
    deployment.execute_sql("CREATE TABLE conversations AS SELECT 1 AS id")
    Database(deployment.database_url).close()
    assert deployment.execute_sql("SELECT * FROM alembic_version") == [("host",)]
    assert deployment.execute_sql("SELECT * FROM conversations") == [(1,)]


def test_concurrent_workers_migrate_once_and_share_one_secret(deployment):
    command = [sys.executable, "-c", OPEN_CONCURRENTLY, deployment.database_url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=90)
    [(secret,)] = deployment.execute_sql("SELECT value FROM chat_secrets")
    assert result.stdout.split() == [secret] * 6 and "Traceback" not in result.stderr
    assert len(deployment.execute_sql("SELECT * FROM chat_version")) == 1


def test_newer_format_is_rejected(deployment):
    Database(deployment.database_url).close()
    deployment.execute_sql("UPDATE chat_version SET version_num = '999'")
    with pytest.raises(SettingsError, match="A newer release wrote this database"):
        Database(deployment.database_url)


def test_migrate_command_reports_formats_and_is_idempotent(deployment):
    restore_dump(deployment, "001")
    first_output, second_output = deployment.run_cli("migrate"), deployment.run_cli("migrate")
    [(latest,)] = deployment.execute_sql("SELECT * FROM chat_version")
    assert f"Migrated from format 001 to {latest} in" in first_output
    assert second_output == f"The database is already in format {latest}. Nothing was changed.\n"
