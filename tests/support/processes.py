"""The process harness: the chat under gunicorn, on loopback.

`Gunicorn` is one server. `Deployment` is a database, a fake model and any number of servers.
`api_client.ApiClient` calls the JSON API of any of them.
The fixtures are at the end of this module.

    def test_answer_is_stored(deployment):
        server = deployment.start_server("--workers=2", CHAT_VISITOR_LIMIT=5)
        deployment.claude.reply("Hello.")
        client = ApiClient(server)
        assert client.send_message(server).read_to_end().done
        assert client.get_last_answer(server) == ("done", "Hello.")
"""

import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import alembic.command
import httpx2
import psutil
import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from chatapp.cli import main
from chatapp.db import migrator
from chatapp.testing import FakeClaude
from tests.support.api_client import http_client
from tests.support.services import find_free_port
from tests.support.waiting import wait_until

PROJECT_ROOT = Path(__file__).parents[2]
SHOP_APP = "tests.support.shop:create_app()"
START_TIMEOUT_SECONDS = 90
METRICS_TOKEN = "for-prometheus-only"
SHARED_SETTINGS = frozendict(
    CHAT_IDENTITY_SECRET="a secret that the shop shares with the chat",
    CHAT_VISITOR_LIMIT=5,
    CHAT_ADDRESS_LIMIT=7,
    CHAT_CONVERSATION_LIMIT=12,
)


class Gunicorn:
    """A gunicorn that serves `app` from `directory` with the project's configuration.

    Its environment holds only `settings`, so it inherits no API key. `env` and `command` may be
    changed before it starts. As a context manager, it starts and is killed on exit.
    """

    def __init__(self, directory, settings, app=SHOP_APP, options=()):
        self.directory, self.port = Path(directory), find_free_port()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/chat"
        self.env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(PROJECT_ROOT)}
        self.env |= {name: str(value) for name, value in settings.items()}
        self.command = [sys.executable, "-m", "gunicorn", "-c", PROJECT_ROOT / "gunicorn.conf.py"]
        self.command += ["--bind", f"127.0.0.1:{self.port}", *options, app]
        self.log_path = self.directory / f"gunicorn-{self.port}.log"

    def __enter__(self):
        self.spawn()
        try:
            self.wait_until_healthy()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def workers(self):
        return psutil.Process(self.process.pid).children()

    @property
    def log(self):
        return self.log_path.read_text()

    def spawn(self):
        """Start the master process in its own process group, without waiting for it."""
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.env,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        return self

    def wait_until_healthy(self):
        def is_healthy():
            assert self.process.poll() is None, self.log
            with suppress(httpx2.TransportError):
                return http_client.get(f"{self.url}/healthz", timeout=5).is_success
            return False

        wait_until(is_healthy, START_TIMEOUT_SECONDS)

    def wait_for_exit(self):
        """Return the master's exit code. Kill the server if it does not exit in time."""
        try:
            return self.process.wait(START_TIMEOUT_SECONDS)
        finally:
            self.kill()

    def kill(self):
        """Send SIGKILL to the master and its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def get_status(self, path):
        """Return the HTTP status of a GET request for `path`, such as "/readyz"."""
        return http_client.get(self.origin + path).status_code

    def get_metrics(self):
        """Return the Prometheus samples, keyed like "chat_answers_total done"."""
        headers = {"Authorization": f"Bearer {METRICS_TOKEN}"}
        response = http_client.get(f"{self.origin}/metrics", headers=headers).raise_for_status()
        return Counter(
            {
                " ".join([sample.name, *sample.labels.values()]): sample.value
                for family in text_string_to_metric_families(response.text)
                for sample in family.samples
            }
        )


class Deployment(ExitStack):
    """A database, a fake model and the servers that share them.

    The default database is SQLite in `directory`. Leaving the `with` block kills the servers.
    """

    def __init__(self, directory, database_url=None, claude=None):
        super().__init__()
        self.directory = directory
        self.database_url = database_url or f"sqlite:///{directory}/chat.db"
        self.claude = claude or self.enter_context(FakeClaude())
        self.engine = sa.create_engine(
            self.database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
        )
        self.settings = self.claude.settings | {
            "CHAT_DATABASE_URL": self.database_url,
            "CHAT_METRICS_TOKEN": METRICS_TOKEN,
            "CHAT_TRUSTED_PROXIES": "1",
        }
        self.servers = []

    def spawn_server(self, *options, app=SHOP_APP, **settings):
        """Start a server without waiting for it. `settings` are environment variables."""
        server = Gunicorn(self.directory, self.settings | settings, app, options).spawn()
        self.callback(server.kill)
        self.servers.append(server)
        return server

    def start_server(self, *options, **settings):
        """Call `spawn_server`, and wait until the server is healthy."""
        return self.start_servers(1, *options, **settings)[0]

    def start_servers(self, count, *options, **settings):
        """Start `count` servers. Each has one worker by default, so a test can address a worker."""
        servers = [self.spawn_server(*options, **settings) for _ in range(count)]
        for server in servers:
            server.wait_until_healthy()
        return servers

    def run_cli(self, *arguments, exit_code=0, **settings):
        """Run `chatapp` in this process and return its output. A setting of None is unset."""
        result = CliRunner().invoke(main, arguments, env=self.settings | settings)
        assert not isinstance(result.exception, Exception), result.output
        assert result.exit_code == exit_code, result.output
        return result.output

    def execute_sql(self, statement, **parameters):
        """Commit `statement`, and return its rows, if any."""
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else None

    def migrate_database(self, revision):
        """Apply the migrations up to `revision`, such as "001"."""
        with self.engine.begin() as connection:
            alembic.command.upgrade(migrator.create_alembic_config(connection=connection), revision)

    def dump_messages(self):
        """Return the raw rows of every stored message."""
        return self.execute_sql("SELECT * FROM chat_messages ORDER BY 1, 2, 3")

    def count_leases(self):
        """Return the number of conversations that a worker holds a lease on."""
        return len(self.execute_sql("SELECT 1 FROM chat_conversations WHERE lease IS NOT NULL"))

    def charge_daily_budget(self, tokens):
        """Add `tokens` to today's total, which must exist, without charging any address."""
        statement = "UPDATE chat_counters SET value = value + :tokens WHERE name LIKE '____-__-__'"
        self.execute_sql(statement, tokens=tokens)

    def expire_daily_budget(self):
        """Expire every token budget, as midnight does."""
        self.execute_sql("UPDATE chat_counters SET expires_at = 0 WHERE kind = 'budget'")

    @contextmanager
    def lock_database(self):
        """Wait for write transactions to end, and block new ones until the block exits."""
        with self.engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                wait_until(lambda: _try_lock_tables(connection))
            yield

    def reset_claude(self):
        """Clear the fake's script, queue and records, for servers that outlive a test."""
        self.claude.script = None
        for collection in self.claude._replies, self.claude.requests, self.claude.rejections:
            collection.clear()

    def assert_no_errors(self):
        """Assert that the fake rejected no request, and that no server logged a traceback."""
        assert self.claude.rejections == []
        for server in self.servers:
            assert server.log.partition("Traceback")[2][:4000] == ""


def _try_lock_tables(connection):
    # All tables or none: waiting for one while holding another could deadlock.
    tables = ", ".join(sa.inspect(connection).get_table_names())
    try:
        connection.exec_driver_sql(f"LOCK {tables} IN EXCLUSIVE MODE NOWAIT")
    except sa.exc.OperationalError:
        connection.rollback()
        return False
    return True


@pytest.fixture
def deployment(tmp_path, database_url, claude):
    """A deployment with no server yet, on each database. It uses the `claude` fixture."""
    with Deployment(tmp_path, database_url, claude) as deployment:
        yield deployment
        deployment.assert_no_errors()


@pytest.fixture
def sqlite_deployment(tmp_path, claude):
    """Like `deployment`, on SQLite only."""
    with Deployment(tmp_path, claude=claude) as deployment:
        yield deployment
        deployment.assert_no_errors()


@pytest.fixture(scope="session")
def _get_cluster(request, tmp_path_factory):
    @cache
    def get_cluster(dialect):
        url = None if dialect == "sqlite" else request.getfixturevalue("postgres").create_database()
        deployment = stack.enter_context(Deployment(tmp_path_factory.mktemp(dialect), url))
        deployment.start_servers(2, **SHARED_SETTINGS)
        return deployment

    with ExitStack() as stack:
        yield get_cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def cluster(request, _get_cluster):
    """A session-wide deployment with two running servers, on each database.

    It has `SHARED_SETTINGS` and its own fake, `cluster.claude`. Leave both servers running.
    """
    deployment = _get_cluster(request.param)
    deployment.reset_claude()
    yield deployment
    deployment.assert_no_errors()
