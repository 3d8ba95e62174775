"""What the chat needs from the gunicorn that loads it. `gunicorn_conf`'s hooks register that."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Lazy, because `post_fork` imports this module before the worker has its own signal handlers.
# A SIGTERM that arrived during a slow import would be lost.
lazy from gunicorn.workers.base_async import AsyncWorker

lazy from chatapp import concurrency
lazy from chatapp.errors import SettingsError

MIN_CONNECTIONS = 3  # Two subscribers of one answer, and one request to stop it.
HEARTBEAT_INTERVAL_SECONDS = 0.25

_config: Any = None
_worker: Any = None


def register_gunicorn(config: Any, worker: Any = None) -> None:
    """Record gunicorn's `config` and this process's `worker`, which is None in the master."""
    global _config, _worker
    _config, _worker = config, worker


def get_max_connections() -> int | None:
    """Return how many requests a worker serves concurrently, or None if that is unknown.

    It is unknown outside gunicorn, and under a configuration that lacks the chat's hooks.
    Raise SettingsError if it is below `MIN_CONNECTIONS`, or the worker is gunicorn's default.
    """
    if _config:
        worker_class = _config.worker_class_str
        is_async = issubclass(_config.worker_class, AsyncWorker)
        max_connections: int = _config.worker_connections if is_async else _config.threads
    elif _is_sync_worker():
        worker_class, max_connections = "sync", 1
    else:
        return None
    if max_connections < MIN_CONNECTIONS:
        raise SettingsError(
            f"This gunicorn worker ({worker_class}) serves only {max_connections} at a time, "
            "so one answer would block all other requests. Start gunicorn with "
            "`-c python:chatapp.gunicorn_conf`, and do not override `worker_class`."
        )
    return max_connections


@contextmanager
def keep_worker_alive() -> Iterator[None]:
    """Send the worker's heartbeat from a native thread, so the block may outlast `timeout`."""
    is_finished = False

    def send_heartbeats() -> None:
        while not is_finished:
            _worker.notify()
            concurrency.sleep_native_thread(HEARTBEAT_INTERVAL_SECONDS)

    if _worker:
        concurrency.start_native_thread(send_heartbeats)
    try:
        yield
    finally:
        is_finished = True


def _is_sync_worker() -> bool:
    # No hook runs under gunicorn's default configuration. But gunicorn imports only the worker
    # class that it uses, and does so before it loads the app.
    is_gunicorn = os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn/")
    return (
        is_gunicorn
        and "gunicorn.workers.sync" in sys.modules
        and not concurrency.is_gevent_patched()
    )
