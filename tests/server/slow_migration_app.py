"""The test shop, with a migration that blocks the worker for longer than every timeout."""

import sqlalchemy as sa
from alembic import command

from chatapp import concurrency
from chatapp.db.engines import postgresql, sqlite
from tests.support import shop

postgresql.STATEMENT_TIMEOUT_SECONDS = postgresql.IDLE_TRANSACTION_TIMEOUT_SECONDS = (
    postgresql.Connection.read_timeout
) = 1
sqlite.LOCK_TIMEOUT_SECONDS = 0.5
original_upgrade = command.upgrade


def upgrade_slowly(config, revision):
    shop.record_tool_run("migration")
    connection = config.attributes["connection"]
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_sleep(1.5)))
    concurrency.sleep_native_thread(4)
    original_upgrade(config, revision)


def create_app():
    command.upgrade = upgrade_slowly
    return shop.create_app()
