"""Running answers when gunicorn receives SIGTERM, SIGHUP or SIGINT."""

import os
import signal
import threading
import time

import httpx2
import pytest

from chatapp.testing import ToolCall, Wait
from tests.support.api_client import ApiClient, get_pending_call_id
from tests.support.processes import Gunicorn
from tests.support.shop import read_tool_runs
from tests.support.waiting import wait_until

INTERRUPTED_ERROR = {"message": "This answer was interrupted.", "retryable": True}
FULL_TEXT = "So far and the rest."


@pytest.fixture
def extra_server(cluster):
    """A third server on the cluster's database, which the test may terminate."""
    with Gunicorn(cluster.directory, cluster.settings) as server:
        yield server
    assert "Traceback" not in server.log


def start_answer(claude, server, gate):
    """Start an answer that waits for `gate` after "So far". Return its client and stream."""
    claude.reply("So far", Wait(gate), " and the rest.")
    client = ApiClient(server)
    return client, client.send_message(server).read_until("So far")


def is_listening(worker):
    return any(connection.status == "LISTEN" for connection in worker.net_connections())


def test_sigterm_drains_answers_and_keeps_pending_approval(cluster, extra_server, gate):
    claude, other_server = cluster.claude, cluster.servers[0]
    claude.reply(ToolCall("cancel_order", {"order_id": "1042"}))
    paused_client = ApiClient(extra_server)
    call_id = get_pending_call_id(paused_client.send_message(extra_server).read_to_end())
    _, stream = start_answer(claude, extra_server, gate)
    second_gate = threading.Event()
    disconnected_client, second_stream = start_answer(claude, extra_server, second_gate)
    second_stream.close()

    [worker] = extra_server.workers
    extra_server.process.terminate()
    wait_until(lambda: not is_listening(worker))
    gate.set()
    assert stream.read_to_end().done and stream.turn.assistant_text == FULL_TEXT
    second_gate.set()
    assert extra_server.process.wait(30) == 0
    assert disconnected_client.get_last_answer(other_server) == ("done", FULL_TEXT)

    claude.reply("Cancelled.")
    turn = paused_client.resume_answer(other_server, approved=[call_id]).read_to_end()
    assert turn.assistant_text == "Cancelled."
    assert read_tool_runs(cluster.directory).count(f"cancel_order {call_id}") == 1


def test_sighup_drains_old_worker_while_new_worker_serves(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server("--preload")
    client, stream = start_answer(claude, server, gate)
    stream.close()
    [old_worker] = server.workers
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not is_listening(old_worker))
    stream = client.subscribe(server).read_until("So far")
    claude.reply("From the new worker.")
    assert ApiClient(server).send_message(server).read_to_end().done
    gate.set()
    assert stream.read_to_end().done and stream.turn.assistant_text == FULL_TEXT
    wait_until(lambda: old_worker not in server.workers)


def test_sigterm_drains_answer_with_no_open_connection(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server()
    claude.reply(Wait(gate), "No subscriber.")
    headers = {"Connection": "close"}
    with httpx2.Client(base_url=server.url, trust_env=False, headers=headers) as form_client:
        form_client.get("/")
        assert form_client.post("/ask", data={"text": "Hello?"}).status_code == 303
    server.process.terminate()
    wait_until(lambda: "Worker exiting" in server.log)
    gate.set()
    assert server.process.wait(30) == 0
    assert "outcome=done" in server.log
    assert sqlite_deployment.count_leases() == 0


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_graceful_timeout_marks_answers_interrupted(sqlite_deployment, claude, gate, signal_name):
    server = sqlite_deployment.start_server("--preload", "--graceful-timeout", "4")
    _, stream = start_answer(claude, server, gate)
    _, second_stream = start_answer(claude, server, gate)
    second_stream.close()
    server.process.send_signal(signal.Signals[signal_name])
    assert stream.read_to_end().error == INTERRUPTED_ERROR
    wait_until(lambda: server.log.count("outcome=interrupted") == 2)
    assert all(request.disconnected.wait(20) for request in claude.requests)
    assert sqlite_deployment.count_leases() == 0


def test_sigint_marks_answers_interrupted_before_exit(cluster, extra_server, gate):
    client, stream = start_answer(cluster.claude, extra_server, gate)
    with cluster.lock_database():  # Delays the write that marks the answer.
        os.killpg(extra_server.process.pid, signal.SIGINT)  # As Ctrl-C in a terminal does.
        assert cluster.claude.requests[0].disconnected.wait(20)
        time.sleep(0.4)  # Without our hooks, gunicorn would have exited by now.
    assert extra_server.process.wait(30) == 0
    assert cluster.count_leases() == 0
    assert client.get_last_answer(cluster.servers[0]) == ("error", "So far")
    assert stream.read_to_end().error == INTERRUPTED_ERROR
