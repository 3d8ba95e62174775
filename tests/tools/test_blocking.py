"""Tools that block a gevent worker, with a second worker ready to recover expired leases."""

import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from chatapp.testing import ToolCall, Wait
from tests.support.api_client import ApiClient
from tests.support.processes import Deployment
from tests.support.shop import read_tool_runs
from tests.support.waiting import wait_until

APP = "tests.tools.blocking_app:app"
# If set, leases keep their production duration, and the tests take correspondingly longer.
AT_FULL_LENGTH = os.environ.get("AT_FULL_LENGTH", "")
BLOCK_SECONDS = 15 if AT_FULL_LENGTH else 4.5  # Longer than a lease and its grace period.

sqlite_only = pytest.mark.parametrize("blocking_cluster", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def blocking_cluster(request, tmp_path_factory):
    is_sqlite = request.param == "sqlite"
    url = None if is_sqlite else request.getfixturevalue("postgres").create_database()
    with Deployment(tmp_path_factory.mktemp("blocking"), url) as deployment:
        deployment.start_servers(2, app=APP, AT_FULL_LENGTH=AT_FULL_LENGTH)
        yield deployment
        deployment.assert_no_errors()


@pytest.fixture
def host_connection(blocking_cluster):
    path = blocking_cluster.directory / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("DROP TABLE IF EXISTS bookings; CREATE TABLE bookings (seats)")
        yield connection


def read_tool_results(stream):
    turn = stream.read_to_end()
    assert turn.done, turn
    return [result["content"] for result in turn.server_tool_results]


def start_stalled_answer(deployment):
    """Start an answer on the first server, which the model continues once the event is set.

    Return that event, and one stream of the answer from each server.
    """
    first, second = deployment.servers
    deployment.claude.reply("Before. ", Wait(resume_event := threading.Event()), "After.")
    client = ApiClient(first)
    streams = [client.send_message(first).read_until("Before. ")]
    return resume_event, [*streams, client.subscribe(second).read_until("Before. ")]


def assert_answer_completes(streams):
    for stream in streams:
        turn = stream.read_to_end()
        assert turn.done and turn.assistant_text == "Before. After."


@sqlite_only
def test_wall_clock_step_interrupts_no_answer(blocking_cluster):
    resume_event, streams = start_stalled_answer(blocking_cluster)
    (blocking_cluster.directory / "clock-stepped").touch()
    time.sleep(BLOCK_SECONDS * 0.7)
    resume_event.set()
    assert_answer_completes(streams)


@sqlite_only
def test_sqlite_lock_wait_in_tool_interrupts_no_answer(blocking_cluster, host_connection):
    server, claude = blocking_cluster.servers[0], blocking_cluster.claude
    resume_event, streams = start_stalled_answer(blocking_cluster)
    host_connection.execute("BEGIN EXCLUSIVE")
    claude.reply(ToolCall("book_seat"))
    claude.reply("It is booked.")
    booking_stream = ApiClient(server).send_message(server)

    wait_until(lambda: "tool=book_seat is blocking the worker" in server.log)
    resume_event.set()
    time.sleep(BLOCK_SECONDS)
    host_connection.execute("COMMIT")
    assert_answer_completes(streams)
    assert read_tool_results(booking_stream) == ["Booked."]
    assert "lost its lease" not in server.log


@sqlite_only
def test_concurrent_sqlite_transactions_commit_in_thread_pool(blocking_cluster, host_connection):
    server, claude = blocking_cluster.servers[0], blocking_cluster.claude
    claude.reply(*[ToolCall("book_seat_in_thread", {"seconds": 0.3})] * 4)
    claude.reply("All booked.")
    assert read_tool_results(ApiClient(server).send_message(server)) == ["Booked."] * 4
    assert host_connection.execute("SELECT count(*) FROM bookings").fetchall() == [(4,)]


@sqlite_only
def test_blocking_async_tool_is_logged_by_name(blocking_cluster):
    server, claude = blocking_cluster.servers[0], blocking_cluster.claude
    claude.reply(ToolCall("block_async", {"seconds": 3 if AT_FULL_LENGTH else 1}))
    claude.reply("Done.")
    assert read_tool_results(ApiClient(server).send_message(server)) == ["Unblocked."]
    assert "tool=block_async is blocking the worker" in server.log


@sqlite_only
def test_subprocess_of_async_tool_does_not_block_worker(blocking_cluster):
    server, claude = blocking_cluster.servers[0], blocking_cluster.claude
    claude.reply(ToolCall("echo_in_subprocess", {"text": "Echo."}))
    claude.reply("Done.")
    assert read_tool_results(ApiClient(server).send_message(server)) == ["Echo."]


@pytest.mark.parametrize("blocking_cluster", ["sqlite", "postgresql"], indirect=True)
def test_tool_blocked_in_c_interrupts_no_answer(blocking_cluster):
    server, claude = blocking_cluster.servers[0], blocking_cluster.claude
    resume_event, streams = start_stalled_answer(blocking_cluster)
    claude.reply(ToolCall("wait_for_block"))  # Its timeout is shorter than BLOCK_SECONDS.
    waiting_stream = ApiClient(server).send_message(server)
    wait_until(lambda: "wait_for_block" in read_tool_runs(blocking_cluster.directory))
    claude.reply(ToolCall("block", {"seconds": BLOCK_SECONDS}))
    claude.reply("Done.")
    claude.reply("Done.")
    blocked_stream = ApiClient(server).send_message(server)

    wait_until(lambda: "tool=block is blocking the worker" in server.log)
    resume_event.set()
    assert_answer_completes(streams)
    assert read_tool_results(waiting_stream) == ["Waited."]
    assert read_tool_results(blocked_stream) == ["Unblocked."]
    assert "blocking_app.py line" in server.log and "lost its lease" not in server.log


def test_hung_sync_tool_is_killed_and_its_stack_logged(sqlite_deployment, claude):
    server = sqlite_deployment.start_server(app=APP, AT_FULL_LENGTH=1, MAX_OVERDUE_SECONDS=0.5)
    claude.reply(ToolCall("hang"))
    claude.reply("It may have worked.")
    assert "unknown" in read_tool_results(ApiClient(server).send_message(server))[0]
    wait_until(lambda: "threading.Event().wait()" in server.log)
    assert read_tool_runs(server.directory) == ["killed"]
    assert "tool=hang hung, and was aborted" in server.log
    sqlite_deployment.servers.clear()  # The logged traceback is expected.
