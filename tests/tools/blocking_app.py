"""An app with tools that block, a wall clock that can step, and shortened leases."""

import asyncio
import os
import sqlite3
import threading
import time
from asyncio.subprocess import PIPE
from contextlib import closing
from pathlib import Path

import gevent
from gevent import monkey

from chatapp import Chat, concurrency
from chatapp.agent import recovery, run_registry
from chatapp.conversations import leases
from chatapp.db.engines import postgresql
from chatapp.server.standalone import create_base_app
from chatapp.streaming import watchdog
from chatapp.tools import executor
from tests.support.shop import read_tool_runs, record_tool_run

if not os.environ.get("AT_FULL_LENGTH"):
    leases.LEASE_SECONDS, run_registry.RENEW_INTERVAL_SECONDS, recovery.GRACE_SECONDS = 1.5, 0.3, 1
    (
        watchdog.MONITOR_INTERVAL_SECONDS,
        watchdog.CHECK_INTERVAL_SECONDS,
        concurrency.MAX_CLOCK_GAP_SECONDS,
    ) = 0.1, 0.1, 0.3
    postgresql.IDLE_TRANSACTION_TIMEOUT_SECONDS, postgresql.Connection.read_timeout = 1, 2
if overdue_seconds := os.environ.get("MAX_OVERDUE_SECONDS"):
    executor.LATE_RESULT_SECONDS = float(overdue_seconds)

sleep_in_c = monkey.get_original("time", "sleep")
original_time = time.time
time.time = lambda: original_time() + 15 * Path("clock-stepped").exists()

chat = Chat(instructions="Help the customers of the test shop.")


@chat.tool
def block(seconds: float) -> str:
    """Block in C."""
    record_tool_run("block")
    sleep_in_c(seconds)
    return "Unblocked."


@chat.tool
async def block_async(seconds: float) -> str:
    """Block in C, on the event loop."""
    await asyncio.sleep(0)
    sleep_in_c(seconds)
    return "Unblocked."


@chat.tool
async def echo_in_subprocess(text: str) -> str:
    """Pipe `text` through `cat`, which exits only if the event loop keeps running."""
    process = await asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE)
    output, _ = await process.communicate(text.encode())
    return output.decode()


@chat.tool(timeout=3)
def wait_for_block() -> str:
    """Return shortly after the tool `block` has run."""
    record_tool_run("wait_for_block")
    while "block" not in read_tool_runs("."):
        time.sleep(0.05)
    time.sleep(0.2)
    return "Waited."


@chat.tool
def book_seat(seconds: float = 0) -> str:
    """Hold a write transaction in the host's SQLite file for `seconds`."""
    with closing(sqlite3.connect("shop.db", timeout=25)) as connection, connection:
        connection.execute("INSERT INTO bookings VALUES (1)")
        time.sleep(seconds)
    return "Booked."


@chat.tool
def book_seat_in_thread(seconds: float) -> str:
    """Call `book_seat` in gevent's thread pool, as docs/tools.md recommends."""
    return gevent.get_hub().threadpool.apply(book_seat, (seconds,))


@chat.tool(timeout=0.1)
def hang() -> None:
    """Wait forever."""
    try:
        threading.Event().wait()
    finally:
        record_tool_run("killed")


app = create_base_app(__name__)
chat.init_app(app)
