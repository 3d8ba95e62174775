"""Settings and server hooks for `gunicorn -c python:chatapp.gunicorn_conf`."""

from gevent import monkey

monkey.patch_all()  # Before the app's imports, also under --preload.

import gc
import logging
import mmap
import resource
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from chatapp.server import gunicorn_patches

worker_class = "gevent"
worker_connections = 2000
graceful_timeout = 60
timeout = 75  # A worker that is finishing its answers sends no heartbeat.
control_socket_disable = True

_MIN_OPEN_FILES = 10_240  # An answer uses two sockets, and the usual soft limit is 1,024.
_INTERRUPT_SECONDS = 2.5  # Of `graceful_timeout`, reserved for marking answers as interrupted.
_BOOT_FAILURE_EXIT_CODES = 3, 4  # The master shuts down when a worker exits with one of these.

_drain_threads: list[threading.Thread] = []
_exiting, _quitting = threading.Event(), threading.Event()
_has_boot_failed = mmap.mmap(-1, 1)  # A flag in memory that all workers share.


def nworkers_changed(server: Any, _new_value: int, _old_value: int | None) -> None:
    """Register the configuration for --preload. No other hook runs before the app loads then."""
    if server.cfg.preload_app:
        _register_gunicorn(server.cfg)


def on_starting(_server: Any) -> None:
    """Raise the soft limit on open files, as far as the hard limit allows."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    new_limit = max(soft_limit, min(hard_limit, _MIN_OPEN_FILES))
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


def pre_fork(server: Any, _worker: Any) -> None:
    """Unload the chat's modules from the master, so each worker imports the installed release.

    SIGHUP then also reloads this file. A master that has loaded the chat itself, as it does under
    --preload, keeps that release until it is restarted.
    """
    gunicorn_patches.patch_manage_workers(server)
    if "chatapp.settings" not in sys.modules:
        for name in [name for name in sys.modules if name.partition(".")[0] == "chatapp"]:
            del sys.modules[name]


def post_fork(_server: Any, worker: Any) -> None:
    """Register `worker` before it loads the app."""
    _register_gunicorn(worker.cfg, worker)


def post_worker_init(worker: Any) -> None:
    """Start each chat's background jobs, and a thread that drains it when `worker` stops."""
    # The app may be wrapped in middleware, so its chats cannot be reached through `worker.wsgi`.
    module = sys.modules.get("chatapp.server.worker")
    for chat_worker in module.Worker.instances if module else ():
        chat_worker.start()
        thread = threading.Thread(target=_drain_on_stop, args=(worker, chat_worker), daemon=True)
        _drain_threads.append(thread)
        thread.start()
    logging.getLogger("gunicorn.error").addFilter(_filter_socket_timeouts)
    gc.freeze()  # A full collection over all imported objects would stall every stream.
    gc.set_threshold(5000)  # Most of a request's objects are freed before the next collection.


def worker_int(_worker: Any) -> None:
    """Interrupt the running answers on SIGINT or SIGQUIT. gunicorn exits once this returns."""
    # Ctrl-C arrives twice: from the terminal and from the master.
    if _quitting.is_set():
        threading.Event().wait()  # Returning would exit before the first call has finished.
    _quitting.set()
    for thread in _drain_threads:
        thread.join()


def worker_exit(_server: Any, _worker: Any) -> None:
    """Keep the process alive until its answers have ended."""
    _suppress_repeated_boot_failure()
    if _drain_threads:  # Empty in the master, which calls this hook too.
        _exiting.set()
    for thread in _drain_threads:
        thread.join()


def _register_gunicorn(config: Any, worker: Any = None) -> None:
    # Not a module-level import: `pre_fork` unloads those, so the app would see another instance.
    from chatapp.server import hosting

    hosting.register_gunicorn(config, worker)


def _suppress_repeated_boot_failure() -> None:
    """Exit with status 1 if this worker failed to boot and another already has.

    The master shuts down at the first boot failure, and crashes with a traceback at a second.
    """
    error = sys.exception()
    if isinstance(error, SystemExit) and error.code in _BOOT_FAILURE_EXIT_CODES:
        if _has_boot_failed[0]:
            sys.exit(1)
        _has_boot_failed[0] = True


def _filter_socket_timeouts(record: logging.LogRecord) -> bool:
    """Drop gunicorn's traceback for a client that stopped reading, which is routine on phones."""
    is_timeout = record.exc_info and isinstance(record.exc_info[1], TimeoutError)
    return not (is_timeout and str(record.msg).startswith("Socket error"))


def _drain_on_stop(worker: Any, chat_worker: Any) -> None:
    """Once `worker` stops, let answers finish. Interrupt the rest before `graceful_timeout`."""
    while worker.alive and not _exiting.is_set():
        time.sleep(0.1)
    chat_worker.drain()
    gunicorn_patches.request_replacement(worker)
    grace_seconds = worker.cfg.graceful_timeout
    deadline = time.monotonic() + max(grace_seconds - _INTERRUPT_SECONDS, grace_seconds / 2)
    # Until gunicorn has closed its connections, one of them may still start an answer.
    while chat_worker.is_busy or not _exiting.is_set():
        if _quitting.wait(0.05) or time.monotonic() > deadline:
            break
    chat_worker.close()
