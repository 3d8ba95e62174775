"""The parser and reducer for `agent` streams in `chatapp.client`."""

import json
import random
from itertools import pairwise

import pytest

from chatapp.client import AgentStreamTurn, apply_agent_event, read_agent_stream

CART_CALL = {"id": "c2", "name": "get_cart", "arguments": {}}
CANCEL_APPROVAL = {
    "toolCall": {"id": "c3", "name": "cancel", "arguments": {"n": 1}},
    "isClientTool": False,
}
REFUND_APPROVAL = {
    "toolCall": {"id": "c4", "name": "refund", "arguments": {}},
    "isClientTool": False,
}
TOOL_RESULT = {"id": "c1", "toolCallId": "c1", "tool": "stock", "content": "3 left"}
USAGE = {"promptTokens": 5, "completionTokens": 2, "totalTokens": 7}
PAUSE_FIELDS = {"finishReason": "tool_approval_required", "awaiting": "approval", "usage": USAGE}

TEXT_EVENT = ("text", {"text": "Hello"})
COMPLETE_EVENT = ("complete", {"done": True, "finishReason": "stop"})
ERROR_EVENT = ("error", {"message": "No luck.", "retryable": False})
EVENTS = [
    ("run_started", {"conversationId": "1", "messageId": "2"}),
    ("text", {"text": "Hi 👩‍👩‍👧\u2028\u2029\x85"}),
    ("tool_call", {"id": "c1", "tool": "stock", "input": {"sku": "é"}}),
    ("tool_update", {"id": "c1", "tool": "stock", "update": "Counting"}),
    ("tool_result", TOOL_RESULT),
    ("handoff", {"from": "support", "to": "returns"}),
    ("handoff", {"from": "returns", "to": "support"}),
    ("text", {"text": "\r\n\n日本語"}),
    ("pending_client_tools", {"toolCalls": [CART_CALL]}),
    ("tool_approval_required", CANCEL_APPROVAL),
    ("tool_approval_required", REFUND_APPROVAL),
    ("complete", {"done": True, **PAUSE_FIELDS}),
]
EXPECTED_TURN = AgentStreamTurn(
    assistant_text="Hi 👩‍👩‍👧\u2028\u2029\x85\r\n\n日本語",
    assistant_tool_calls=[{"id": "c1", "name": "stock", "arguments": {"sku": "é"}}],
    server_tool_results=[TOOL_RESULT],
    pending_client_tools=[CART_CALL],
    pending_approvals=[CANCEL_APPROVAL, REFUND_APPROVAL],
    handoff_path=["support", "returns", "support"],
    done=True,
    awaiting="approval",
    finish_reason="tool_approval_required",
    usage=USAGE,
)


def encode_events(*events, newline="\n"):
    frames = (
        f": ping\n\nid: {index}\nevent: {name}\ndata: {json.dumps(data, ensure_ascii=False)}\n\n"
        for index, (name, data) in enumerate(events)
    )
    return "".join(frames).replace("\n", newline).encode()


def test_apply_agent_event_handles_every_event_type():
    turn = AgentStreamTurn()
    for name, data in EVENTS:
        apply_agent_event(turn, name, data)
    assert turn == EXPECTED_TURN
    assert turn.pending_approval == CANCEL_APPROVAL


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_turn_is_independent_of_chunk_boundaries(newline):
    body = encode_events(*EVENTS, newline=newline)
    offsets = range(len(body))
    rng = random.Random(1)
    random_splits = [sorted(rng.choices(offsets, k=40)) for _ in range(50)]
    for split_offsets in [offsets, *random_splits, *([offset] for offset in offsets)]:
        chunks = (body[start:end] for start, end in pairwise([0, *split_offsets, len(body)]))
        assert read_agent_stream(chunks) == EXPECTED_TURN, split_offsets


def test_byte_order_mark_and_multiline_data_are_parsed():
    body = '\ufeffevent:text\ndata:{"text":\ndata: "Hi"}\n\n'.encode()
    assert read_agent_stream(bytes([byte]) for byte in body).assistant_text == "Hi"


def test_each_event_invokes_its_callback():
    events = [*EVENTS, ERROR_EVENT]
    received = []
    callbacks = {
        f"on_{name}": lambda data, name=name: received.append((name, data))
        for name, _ in events[1:]
    }
    read_agent_stream(
        [encode_events(*events)], on_app_event=lambda *event: received.append(event), **callbacks
    )
    assert received == [(name, data["text"] if name == "text" else data) for name, data in events]


def test_callback_runs_before_next_chunk_is_read():
    calls = []

    def generate_chunks():
        yield encode_events(TEXT_EVENT)
        calls.append("next chunk")
        yield encode_events(COMPLETE_EVENT)

    read_agent_stream(generate_chunks(), on_text=calls.append)
    assert calls == ["Hello", "next chunk"]


def test_unknown_callback_name_raises_type_error():
    with pytest.raises(TypeError, match="on_txt"):
        read_agent_stream([], on_txt=print)


@pytest.mark.parametrize("data", ["{", "", "null", "[1]", '{"text": 5}', "[" * 100_000], ids=len)
def test_malformed_event_is_skipped(data):
    received = []
    chunks = [f"event: text\ndata: {data}\n\n".encode(), encode_events(TEXT_EVENT, COMPLETE_EVENT)]
    turn = read_agent_stream(
        chunks, on_text=received.append, on_app_event=lambda *event: received.append(event)
    )
    assert (turn.assistant_text, turn.done, received) == ("Hello", True, ["Hello"])


@pytest.mark.parametrize("chunks", [[], [b""]])
def test_empty_body_returns_empty_turn(chunks):
    turn = read_agent_stream(chunks)
    assert turn == AgentStreamTurn()
    assert not turn.done


@pytest.mark.parametrize(
    "final_events", [[ERROR_EVENT], [ERROR_EVENT, COMPLETE_EVENT], [COMPLETE_EVENT, ERROR_EVENT]]
)
def test_error_event_leaves_done_false(final_events):
    turn = read_agent_stream([encode_events(TEXT_EVENT, *final_events)])
    assert (turn.assistant_text, turn.done, turn.error) == ("Hello", False, ERROR_EVENT[1])


def test_truncated_stream_ends_in_retryable_error():
    body = encode_events(TEXT_EVENT, COMPLETE_EVENT)
    for end in range(len(encode_events(TEXT_EVENT)), len(body)):
        errors = []
        turn = read_agent_stream([body[:end]], on_error=errors.append)
        assert (turn.assistant_text, turn.done, turn.last_event_id) == ("Hello", False, "0")
        assert errors == [turn.error]
        assert turn.error["retryable"]


def test_complete_event_sets_stopped():
    turn = read_agent_stream([encode_events(("complete", {**COMPLETE_EVENT[1], "stopped": True}))])
    assert (turn.done, turn.stopped, turn.error) == (True, True, None)
