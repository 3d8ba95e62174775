"""Factories for gunicorn that return the test shop with patched internals."""

import time
import traceback
from contextlib import contextmanager

import greenlet

from chatapp.db.database import Database
from chatapp.limits import read_timeouts
from chatapp.web import sse
from tests.support.shop import create_app

# Deployment.assert_no_errors() fails on the word "Traceback".
SWITCH_LOG_MESSAGE = "Traceback of a greenlet switch in a write transaction"


def create_app_with_short_socket_timeouts():
    """Shorten the timeouts for a stalled subscriber and an incomplete request body."""
    sse.WRITE_TIMEOUT_SECONDS = 2
    read_timeouts.READ_TIMEOUT_SECONDS = 4
    return create_app()


def create_app_with_switch_tracing(**options):
    """Log `SWITCH_LOG_MESSAGE` whenever a greenlet yields while it holds SQLite's write lock."""
    writers, original_write = set(), Database.write

    @contextmanager
    def trace_write(database):
        with original_write(database) as db:
            if db.dialect.name == "sqlite":
                writers.add(greenlet.getcurrent())
            try:
                yield db
            finally:
                writers.discard(greenlet.getcurrent())

    def log_switch(_event, greenlets):
        if (origin := greenlets[0]) in writers:
            print(SWITCH_LOG_MESSAGE, *traceback.format_stack(origin.gr_frame), flush=True)

    Database.write = trace_write
    greenlet.settrace(log_switch)
    app = create_app(**options)

    @app.post("/sleep-in-transaction")
    def sleep_in_transaction():
        """Cause a switch, to prove that the tracing detects one."""
        with Database(app.extensions["chatapp"].settings.database_url).write():
            time.sleep(0.001)
        return ""

    return app
