"""Any worker serves any request about an answer, whichever worker runs it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatapp.testing import Text, ToolCall, Wait
from tests.support.api_client import ApiClient, ApiError, get_pending_call_id
from tests.support.shop import read_tool_runs
from tests.support.waiting import wait_until

CANCEL_CALL = ToolCall("cancel_order", {"order_id": "1042"})


def race_requests(open_stream, servers):
    """Call `open_stream(server)` on all `servers` at once. Return each text or error code."""
    barrier = threading.Barrier(len(servers))

    def read_answer(server):
        barrier.wait()
        try:
            return open_stream(server).read_to_end().assistant_text
        except ApiError as error:
            return error.code

    with ThreadPoolExecutor(len(servers)) as pool:
        return list(pool.map(read_answer, servers))


def test_other_worker_streams_running_answer(cluster, gate):
    server, other_server = cluster.servers
    subscribed = threading.Event()
    cluster.claude.reply("One. ", Wait(subscribed), "Two. ", Wait(gate), "Three.")
    client = ApiClient(server)
    local_stream = client.send_message(server).read_until("One. ")
    remote_stream = client.subscribe(other_server).read_until("One. ")
    subscribed.set()
    remote_stream.read_until("Two. ")
    gate.set()
    turn = remote_stream.read_to_end()
    assert turn == local_stream.read_to_end()
    assert turn.done and turn.assistant_text == "One. Two. Three."
    assert len(cluster.claude.requests) == 1


def test_switching_worker_after_every_event_delivers_text_once(cluster):
    text = "".join(f"wörd{number}🙂 " for number in range(60))
    cluster.claude.reply(Text(text, size=5, pace=0.005))
    client = ApiClient(cluster.servers[0])
    turns = [client.send_message(cluster.servers[0]).close()]
    while not turns[-1].done:
        assert not turns[-1].error
        stream = client.subscribe(cluster.servers[len(turns) % 2], turns[-1].last_event_id)
        stream.read_event()
        turns.append(stream.close())
    assert "".join(turn.assistant_text for turn in turns) == text
    assert len(cluster.claude.requests) == 1


def test_old_event_id_resumes_finished_answer(cluster, gate):
    server, other_server = cluster.servers
    first_chunk_read = threading.Event()
    cluster.claude.reply("Ünë ", Wait(first_chunk_read), "deux ", Wait(gate), "trois")
    client = ApiClient(server)
    client.send_message(server).close()
    event_id = client.subscribe(other_server).read_until("Ünë ").close().last_event_id
    first_chunk_read.set()
    wait_until(lambda: client.get_last_answer(other_server) == ("streaming", "Ünë deux "))
    gate.set()
    assert client.subscribe(server).read_to_end().done
    assert client.subscribe(other_server, event_id).read_to_end().assistant_text == "deux trois"


@pytest.mark.parametrize("text", ["", "So far"])
@pytest.mark.parametrize("server_index", [0, 1], ids=["same worker", "other worker"])
def test_stop_cancels_idle_model_request_and_allows_next_message(cluster, gate, text, server_index):
    server, stop_server = cluster.servers[0], cluster.servers[server_index]
    cluster.claude.reply(*([text] if text else []), Wait(gate), "Never sent.")
    cluster.claude.reply("Next answer.")
    client = ApiClient(server)
    stream = client.send_message(server).read_until(text)
    [request] = wait_until(lambda: cluster.claude.requests)
    client.stop_answer(stop_server)
    assert client.send_message(stop_server, "Next?").read_to_end().assistant_text == "Next answer."
    assert request.disconnected.wait(20)
    assert stream.read_to_end().stopped and stream.turn.assistant_text == text
    assert client.get_messages(stop_server)[1]["status"] == "stopped"


def test_concurrent_approvals_run_tool_once(cluster):
    cluster.claude.reply(CANCEL_CALL)
    cluster.claude.reply("Cancelled.")
    client = ApiClient(cluster.servers[0])
    call_id = get_pending_call_id(client.send_message(cluster.servers[0]).read_to_end())
    results = race_requests(
        lambda server: client.resume_answer(server, approved=[call_id]), cluster.servers * 4
    )
    assert [result for result in results if result not in ("busy", "not_waiting")] == ["Cancelled."]
    assert read_tool_runs(cluster.directory).count(f"cancel_order {call_id}") == 1


def test_other_worker_accepts_approval(cluster):
    server, other_server = cluster.servers
    cluster.claude.reply(CANCEL_CALL)
    cluster.claude.reply("Cancelled.")
    client = ApiClient(server)
    call_id = get_pending_call_id(client.send_message(server).read_to_end())
    assert get_pending_call_id(client.subscribe(other_server).read_to_end()) == call_id
    turn = client.resume_answer(other_server, approved=[call_id]).read_to_end()
    assert turn.assistant_text == "Cancelled."
    assert client.get_last_answer(server) == ("done", "Cancelled.")


def test_concurrent_duplicate_messages_are_answered_once(cluster):
    cluster.claude.reply("Once.")
    client = ApiClient(cluster.servers[0])
    results = race_requests(
        lambda server: client.send_message(server, message_id="same"), cluster.servers * 3
    )
    assert results == ["Once."] * 6
    assert len(client.get_messages(cluster.servers[1])) == 2
    assert len(cluster.claude.requests) == 1


def test_disconnect_from_non_resumable_post_stops_idle_answer(cluster, gate):
    server, other_server = cluster.servers
    cluster.claude.reply("So far", Wait(gate), " and more.")
    client = ApiClient(server)
    client.send_message(server, resumable=False).read_until("So far").close()
    assert cluster.claude.requests[0].disconnected.wait(10)  # Less than the ping interval.
    assert client.subscribe(other_server).read_to_end().stopped
    assert client.get_last_answer(other_server) == ("stopped", "So far")


def test_disconnect_from_get_or_resumable_post_does_not_stop_answer(cluster, gate):
    server, other_server = cluster.servers
    text = "Enough writes for a dropped connection to be noticed."
    cluster.claude.reply("So far. ", Wait(gate), Text(text, pace=0.03))
    client = ApiClient(server)
    streams = client.send_message(server), client.subscribe(server), client.subscribe(other_server)
    for stream in streams:
        stream.read_until("So far. ").close()
    gate.set()
    assert not client.subscribe(other_server).read_to_end().stopped
    assert client.get_last_answer(other_server) == ("done", f"So far. {text}")
