"""gunicorn's worker classes, and its heartbeat timeout during a migration."""

import pytest

from chatapp.server import hosting
from tests.support.processes import Gunicorn
from tests.support.shop import read_tool_runs

NO_CONFIG = "-c", "/dev/null"
PROBE_APP = """
import sys
from chatapp.server.hosting import get_max_connections
print(f"max_connections={get_max_connections()}.", flush=True)
sys.exit(3)
"""


@pytest.mark.parametrize(
    "options", [NO_CONFIG, [*NO_CONFIG, "--preload"], ["-k", "sync"]], ids=" ".join
)
def test_sync_worker_is_rejected(tmp_path, claude, options):
    server = Gunicorn(tmp_path, claude.settings, "wsgi:app", options).spawn()
    assert server.wait_for_exit() == 3, server.log
    assert "(sync) serves only 1 at a time" in server.log
    assert "-c python:chatapp.gunicorn_conf" in server.log


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 2000),
        (["--preload", "--worker-connections", "50"], 50),
        (["-k", "gthread", "--threads", "8"], 8),
        ([*NO_CONFIG, "-k", "gevent"], None),
        ([*NO_CONFIG, "--threads", "8"], None),
    ],
)
def test_max_connections_follows_gunicorn_settings(tmp_path, options, expected):
    (tmp_path / "probe.py").write_text(PROBE_APP)
    server = Gunicorn(tmp_path, {}, "probe:app", options).spawn()
    server.wait_for_exit()
    assert f"max_connections={expected}." in server.log


def test_max_connections_is_unknown_in_subprocess_of_gunicorn(monkeypatch):
    monkeypatch.setenv("SERVER_SOFTWARE", "gunicorn/27.0.0")
    assert hosting.get_max_connections() is None


def test_long_migration_outlasts_timeouts_while_second_worker_waits(deployment):
    deployment.migrate_database("001")
    # The master does the imports, since they would take a worker longer than --timeout.
    config_path = deployment.directory / "config.py"
    config_path.write_text(
        "from chatapp.gunicorn_conf import *\nimport tests.server.slow_migration_app\n"
    )
    options = "-c", config_path, "--workers", "2", "--timeout", "3"
    server = deployment.start_server(*options, app="tests.server.slow_migration_app:create_app()")
    assert server.get_status("/readyz") == 200
    assert read_tool_runs(deployment.directory) == ["migration"]
    assert "Migrating the database from format 001" in server.log
    assert "Waiting for another process, which is migrating" in server.log
    assert server.log.count("Booting worker") == 2 and "TIMEOUT" not in server.log
