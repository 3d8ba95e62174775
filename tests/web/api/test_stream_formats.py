"""The JSON API's `agent` and `chat` stream formats, and resuming a stream."""

from threading import Event

import pytest

from chatapp import Context
from chatapp.testing import Fail, Finish, Text, ToolCall, Wait
from tests.support.app import iter_events


@pytest.fixture
def script_tool_answer(chat, claude):
    @chat.tool
    def stock(ctx: Context, sku: str) -> dict:
        ctx.progress("Counting")
        return {"left": 3}

    usage = Finish(input_tokens=10, output_tokens=2, cache_read=100, cache_write=5)
    claude.reply("Look", ToolCall("stock", {"sku": "A"}, id="t1"), usage)
    claude.reply("3 ✓", usage)


def normalize_events(events):
    """Yield text one character at a time, since deltas may be split anywhere, and other events."""
    for event in events:
        if event.name in ("text", "text-delta"):
            yield from event.data["text"]
        else:
            yield event.name, event.data


def test_stream_headers_disable_caching_and_buffering(claude, customer):
    claude.reply("Hi")
    response = customer.post("messages", text="Hi")
    assert response.headers["Content-Type"] == "text/event-stream"
    assert response.headers["Cache-Control"] == "no-cache, no-transform"
    assert response.headers["X-Accel-Buffering"] == "no"
    response.get_data()


def test_agent_format_streams_text_and_tool_events(script_tool_answer, customer):
    events = list(iter_events(customer.post("messages", text="Hi")))
    answer = customer.get_last_message()
    usage = {"promptTokens": 230, "completionTokens": 4, "totalTokens": 234}
    assert [(event.name, event.data) for event in events] == [
        ("run_started", {"conversationId": customer.conversation_id, "messageId": answer["id"]}),
        ("text", {"text": "Look"}),
        ("tool_call", {"id": "t1", "tool": "stock", "input": {"sku": "A"}}),
        ("tool_update", {"id": "t1", "tool": "stock", "update": "Counting"}),
        ("tool_result", {"id": "t1", "toolCallId": "t1", "tool": "stock", "content": '{"left":3}'}),
        ("text", {"text": "3 ✓"}),
        ("complete", {"done": True, "finishReason": "stop", "steps": 2, "usage": usage}),
    ]
    call = {"type": "tool-call", "id": "t1", "name": "stock", "input": {"sku": "A"}}
    assert answer["parts"][1] == call | {"state": "done", "output": {"left": 3}}


def test_chat_format_streams_status_text_and_tool_events(script_tool_answer, customer):
    events = list(iter_events(customer.post("messages?protocol=chat", text="Hi")))
    assert all(event.data.pop("type") == event.name for event in events)
    assert [(event.name, event.data) for event in events] == [
        ("status", {"value": "thinking"}),
        ("status", {"value": "writing"}),
        ("text-delta", {"text": "Look"}),
        ("status", {"value": "thinking"}),
        ("tool-call", {"id": "t1", "name": "stock", "input": {"sku": "A"}}),
        ("tool-result", {"id": "t1", "output": {"left": 3}, "isError": False}),
        ("status", {"value": "thinking"}),
        ("status", {"value": "writing"}),
        ("text-delta", {"text": "3 ✓"}),
        ("done", {"reason": "end_turn"}),
    ]


@pytest.mark.parametrize("protocol", ["agent", "chat"])
def test_last_event_id_resumes_after_any_event(chat, claude, customer, protocol):
    @chat.client_tool
    def get_cart() -> None: ...

    claude.reply(Text("One 👍🏽 two\u2028three\r\n\ndata: x", pace=0.03), ToolCall("missing"))
    claude.reply(Text("Four five six", pace=0.03), ToolCall("get_cart"))
    events = list(iter_events(customer.post(f"messages?protocol={protocol}", text="Hi")))
    assert len({event.id for event in events}) == len(events) > 8
    terminal_events = events[-2:] if protocol == "agent" else events[-1:]  # Always sent again.
    url = f"{customer.path}/stream?protocol={protocol}"
    for received_count, event in enumerate(events, 1):
        resumed = iter_events(customer.http.get(url, headers={"Last-Event-ID": event.id}))
        expected = events[received_count : -len(terminal_events)] + terminal_events
        assert list(normalize_events(resumed)) == list(normalize_events(expected))


def test_last_event_id_of_replaced_attempt_replays_new_attempt(claude, customer):
    claude.reply("Broken", Fail())
    headers = {"Last-Event-ID": customer.ask().last_event_id}
    claude.reply("Mended")
    customer.run_turn("retry")
    events = iter_events(customer.http.get(f"{customer.path}/stream", headers=headers))
    assert [event.name for event in events] == ["run_started", "text", "complete"]


def test_disconnect_from_idle_pinged_stream_stops_answer(claude, customer, monkeypatch):
    monkeypatch.setattr("chatapp.web.api.responses.AnswerWriter.ping_interval", 0.01)
    claude.reply("Hi", Wait(Event()))
    response = customer.post("messages", text="Hi")
    assert b": ping\n\n" in response.iter_encoded()
    response.close()
    assert customer.get_last_message()["status"] == "stopped"
