"""The host's own Alembic migrations, in a database that it shares with the chat."""

import os
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from chatapp.db.database import Database
from tests.support.processes import PROJECT_ROOT

FLASK_MIGRATE_HOST = """
import os
import flask_migrate
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from chatapp import Chat

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["CHAT_DATABASE_URL"]
db = SQLAlchemy(app)
db.Table("products", db.Column("id", db.Integer, primary_key=True))
flask_migrate.Migrate(app, db)
Chat().init_app(app)
with app.app_context():
    flask_migrate.init()
    flask_migrate.migrate()
    flask_migrate.upgrade()
"""
ALEMBIC_HOST = """
import os
from pathlib import Path
from alembic import command, config

Path("migrations/versions").mkdir(parents=True)
template = Path(config.Config().get_template_directory(), "generic/script.py.mako")
template.copy_into("migrations")
Path("migrations/env.py").write_text('''
import os
import sqlalchemy as sa
from alembic import context
import chatapp

metadata = sa.MetaData()
sa.Table("products", metadata, sa.Column("id", sa.Integer, primary_key=True))
with sa.create_engine(os.environ["CHAT_DATABASE_URL"]).begin() as connection:
    context.configure(connection=connection, target_metadata=metadata)
    context.run_migrations()
''')
settings = config.Config()
settings.set_main_option("script_location", "migrations")
command.revision(settings, autogenerate=True)
command.upgrade(settings, "head")
"""


def list_changes(deployment, *model_names, **options):
    metadata = sa.MetaData()
    for name in model_names:
        sa.Table(name, metadata, sa.Column("id", sa.Integer))
    with deployment.engine.connect() as db:
        changes = compare_metadata(MigrationContext.configure(db, opts=options), metadata)
    return {(action, table.name) for action, table in changes}


@pytest.mark.parametrize(
    ("script", "database_url"),
    [(FLASK_MIGRATE_HOST, "postgresql"), (ALEMBIC_HOST, "sqlite")],
    ids=["flask_migrate", "alembic"],
    indirect=["database_url"],
)
def test_generated_migration_changes_only_host_tables(deployment, database_url, script):
    Database(database_url).close()
    chat_tables = set(sa.inspect(deployment.engine).get_table_names())
    deployment.execute_sql("CREATE TABLE chat_rooms (id integer)")
    env = os.environ | deployment.settings | {"PYTHONPATH": str(PROJECT_ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=deployment.directory, env=env, check=True)
    tables = set(sa.inspect(deployment.engine).get_table_names())
    assert tables == chat_tables | {"products", "alembic_version"}


@pytest.mark.parametrize("stored_format", ["001", "008", "head"])
def test_tables_of_each_format_are_excluded(deployment, stored_format):
    deployment.migrate_database(stored_format)
    assert list_changes(deployment, include_schemas=True) == set()


def test_host_model_of_chat_table_is_excluded(sqlite_deployment):
    sqlite_deployment.migrate_database("head")
    assert list_changes(sqlite_deployment, "chat_messages") == set()


def test_host_may_use_former_table_name(sqlite_deployment):
    sqlite_deployment.migrate_database("head")
    assert list_changes(sqlite_deployment, "chat_members") == {("add_table", "chat_members")}


def test_database_without_chat_is_compared_in_full(sqlite_deployment):
    sqlite_deployment.execute_sql("CREATE TABLE chat_photos (id integer)")
    expected = {("add_table", "chat_messages"), ("remove_table", "chat_photos")}
    assert list_changes(sqlite_deployment, "chat_messages") == expected


def test_host_filters_still_apply(sqlite_deployment):
    sqlite_deployment.execute_sql("CREATE TABLE legacy (id integer)")
    filters = {
        "include_name": lambda name, *_: name != "legacy",
        "include_object": lambda _, name, *__: name != "external",
    }
    assert list_changes(sqlite_deployment, "external", **filters) == set()
