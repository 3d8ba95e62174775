"""Recovery of answers whose worker was killed or suspended."""

import psutil

from chatapp.client import ChatClient
from chatapp.testing import Finish, ToolCall, Wait
from tests.support.api_client import ApiClient, get_pending_call_id
from tests.support.shop import read_tool_runs
from tests.support.waiting import wait_until

PARTIAL_TEXT = "Forty characters make about ten tokens. "


def test_answers_are_recovered_after_lease_expiry(deployment, claude, gate):
    """Four cases share this test, because each has to wait for a lease to expire."""
    server, suspended_server = deployment.start_servers(2)
    text_client, stop_client, tool_client, suspended_client = (ApiClient(server) for _ in range(4))

    def start_answer(client, answering_server):
        late_call = ToolCall("check_stock", {"sku": "late"})
        claude.reply(Finish(input_tokens=1000), PARTIAL_TEXT, Wait(gate), "Too late.", late_call)
        stream = client.send_message(answering_server, "Acknowledged").read_until(PARTIAL_TEXT)
        wait_until(lambda: client.get_last_answer(suspended_server) == ("streaming", PARTIAL_TEXT))
        return stream

    streams = [
        start_answer(text_client, server),
        start_answer(stop_client, server),
        start_answer(suspended_client, suspended_server),
    ]
    claude.reply(Finish(input_tokens=0), ToolCall("cancel_order", {"order_id": "7", "seconds": 60}))
    call_id = get_pending_call_id(tool_client.send_message(server).read_to_end())
    tool_client.resume_answer(server, approved=[call_id]).close()
    wait_until(lambda: read_tool_runs(deployment.directory))
    output_tokens = server.get_metrics()["chat_tokens_total output"]

    [suspended_worker] = suspended_server.workers
    with deployment.lock_database():  # So that it is not suspended holding SQLite's write lock.
        suspended_worker.suspend()
        wait_until(lambda: suspended_worker.status() == psutil.STATUS_STOPPED)
    server.workers[0].kill()
    server.wait_until_healthy()  # The master starts a replacement.
    stop_client.stop_answer(server)

    # A subscriber that connects before the lease expires is notified when it does.
    turn = text_client.subscribe(server).read_to_end()
    assert turn.assistant_text == PARTIAL_TEXT
    assert turn.error == {"message": "This answer was interrupted.", "retryable": True}
    assert text_client.get_messages(server)[0]["parts"] == [
        {"type": "text", "text": "Acknowledged"}
    ]
    wait_until(lambda: stop_client.get_last_answer(server)[0] != "streaming")
    wait_until(lambda: suspended_client.get_last_answer(server) == ("error", PARTIAL_TEXT))
    wait_until(lambda: server.get_metrics()["chat_tokens_total output"] == output_tokens + 3 * 10)
    assert server.get_metrics()["chat_tokens_total input"] == 3 * 1000

    # Interrupted answers can be retried, and an interrupted tool call is not repeated.
    turn = tool_client.subscribe(server).read_to_end()
    assert "outcome is unknown" in turn.server_tool_results[0]["content"]
    claude.reply("Please check your order.")
    assert tool_client.retry_answer(server).read_to_end().done
    assert "Do not repeat it" in claude.requests[-1].results[0]["content"]
    claude.reply("The whole answer.")
    assert text_client.retry_answer(server).read_to_end().done
    assert text_client.get_last_answer(server) == ("done", "The whole answer.")

    # The suspended worker resumes with more text and a tool call in its socket, and discards both.
    gate.set()
    assert claude.requests[2].finished.wait(20)
    rows_before = deployment.dump_messages()
    suspended_worker.resume()
    assert streams[2].read_to_end().error["retryable"]
    wait_until(lambda: "lost its lease" in suspended_server.log)
    assert deployment.dump_messages() == rows_before
    assert read_tool_runs(deployment.directory) == [f"cancel_order {call_id}"]
    claude.reply("Resumed.")
    assert suspended_client.retry_answer(suspended_server).read_to_end().done
    metrics = server.get_metrics()
    assert metrics["chat_answers_total done"] == 3
    assert metrics["chat_answers_total interrupted"] + metrics["chat_answers_total stopped"] == 4


def test_chat_client_keeps_partial_text_when_server_is_killed(sqlite_deployment, claude, gate):
    server, other_server = sqlite_deployment.start_servers(2)
    claude.reply(PARTIAL_TEXT, Wait(gate))
    chunks = []

    def kill_after_last_chunk(chunk):
        chunks.append(chunk)
        if "".join(chunks) == PARTIAL_TEXT:
            server.kill()

    with ChatClient(server.url, resumable=True) as client:
        conversation_id = client.start()
        turn = client.send(conversation_id, "Hi", on_text=kill_after_last_chunk)
    assert (turn.assistant_text, turn.done, turn.error["retryable"]) == (PARTIAL_TEXT, False, True)
    assert turn.last_event_id
    with ChatClient(other_server.url, client.token) as client:
        assert client.messages(conversation_id)[0]["parts"][0]["text"] == "Hi"
