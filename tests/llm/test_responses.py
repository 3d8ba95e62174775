"""Request bodies, and the events of a response."""

import copy
import json
from threading import Event

import pytest

from chatapp.conversations import events
from chatapp.llm.stream_parser import SseParser
from chatapp.testing import (
    FakeClaude,
    Finish,
    PromptCache,
    RedactedThinking,
    Text,
    Thinking,
    ToolCall,
    Wait,
)
from tests.llm.helpers import ResponseReader, build_prompt, read_response
from tests.llm.servers import serve_raw_response
from tests.testing.helpers import (
    CACHE_CONTROL,
    USER_MESSAGE,
    build_assistant_message,
    build_text,
    build_tool,
    build_tool_result,
    build_user_message,
)


def encode_sse(*api_events, newline="\n"):
    lines = "".join(f": note\nevent: x\ndata:{json.dumps(event)}\n\n" for event in api_events)
    return lines.replace("\n", newline).encode()


def build_delta_event(index, type, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": type, **fields}}


def build_start_event(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def test_events_are_ordered_and_end_with_complete_response(claude, model):
    usage = Finish(input_tokens=7, output_tokens=5, cache_read=3, cache_write=2)
    claude.reply(Thinking("hm"), Text("Wait.", size=9), ToolCall("stock", {"n": 1}, "a"), usage)
    reader = read_response(model)
    assert reader.events[:-1] == [
        events.Usage(input=7, cache_read=3, cache_write=2),
        events.TextDelta("Wait."),
        events.Thinking(),
        events.Usage(output=5),
    ]
    assert [block["type"] for block in reader.blocks] == ["thinking", "text", "tool_use"]
    assert (reader.blocks[2]["input"], reader.events[-1].stop_reason) == ({"n": 1}, "tool_use")


def test_response_blocks_can_be_replayed(claude, model):
    claude.reply(RedactedThinking(), Thinking("hm " * 20), Thinking(), ToolCall("stock", id="a"))
    claude.reply("Three.")
    blocks = read_response(model).blocks
    assert len(blocks) == 4
    prompt = build_prompt(
        USER_MESSAGE,
        build_assistant_message(*blocks),
        build_user_message(build_tool_result()),
    )
    assert read_response(model, prompt).text == "Three."


def test_first_delta_is_immediate_and_later_deltas_are_batched(claude, model):
    claude.reply("Hi", Wait(frame_started := Event()), " there" * 50)
    frame_texts = []

    def wait_for_frame():
        frame_texts.append(reader.text)
        frame_started.set()
        claude.wait_until_delivered()

    reader = ResponseReader(model, wait_for_frame=wait_for_frame)
    assert reader.read().text_deltas == ["Hi", " there" * 50]
    assert frame_texts == ["Hi"]


def test_request_has_two_cache_breakpoints_and_prompt_is_not_mutated(claude, model):
    claude.reply("Hi")
    prompt = build_prompt(
        USER_MESSAGE,
        build_assistant_message(build_text()),
        build_user_message(build_text("A"), build_text("B")),
        dynamic_prompt="It is Monday.",
    )
    original_prompt = copy.deepcopy(prompt)
    read_response(model, prompt)
    body = claude.requests[0].body
    shared_block = build_text("Be kind.", cache_control={"type": "ephemeral", "ttl": "1h"})
    assert body["system"] == [shared_block, build_text("It is Monday.")]
    assert body["messages"] == [
        USER_MESSAGE,
        build_assistant_message(build_text()),
        build_user_message(build_text("A"), build_text("B", **CACHE_CONTROL)),
    ]
    assert "cache_control" not in body and prompt == original_prompt


def test_conversations_share_cached_system_prompt(create_model):
    with FakeClaude(lambda _: ["Hi"], cache=PromptCache()) as claude:
        model = create_model(claude.settings)
        first, second = (
            read_response(model, build_prompt(system="rule " * 1000, dynamic_prompt=name)).usage
            for name in "AB"
        )
    assert first.cache_read == 0 and second.cache_read > 1200 > 10 > second.cache_write


def test_paused_turn_ending_in_thinking_can_be_continued(claude, model):
    claude.reply("One.", Thinking("hm"), Finish("pause_turn"))
    claude.reply("Two.")
    blocks = read_response(model, build_prompt(system="")).blocks
    prompt = build_prompt(USER_MESSAGE, build_assistant_message(*blocks), system="")
    assert read_response(model, prompt).text == "Two."


def test_last_step_forbids_tool_calls(claude, model):
    claude.script = lambda _: ["Hi"]
    for is_last_step in (False, True):
        read_response(model, build_prompt(tools=[build_tool()]), is_last_step=is_last_step)
    tool_choices = [request.body.get("tool_choice") for request in claude.requests]
    assert tool_choices == [None, {"type": "none"}]


def test_lone_surrogates_are_replaced_in_replayable_blocks(claude, model):
    claude.reply(
        Thinking("\udc00"), "a\ud83db 😀\u2028", ToolCall("stock", {"\ud800": "\udfff"}, "a")
    )
    claude.reply("Fine.")
    reader = read_response(model)
    assert reader.text == "a\ufffdb 😀\u2028"
    assert reader.blocks[-1]["input"] == {"\ufffd": "\ufffd"}
    prompt = build_prompt(
        USER_MESSAGE,
        build_assistant_message(*reader.blocks),
        build_user_message(build_tool_result()),
    )
    assert read_response(model, prompt).text == "Fine."


def test_unusual_valid_stream_is_parsed(create_model):
    body = encode_sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {"type": "a_future_event", "extra": [1]},
        build_start_event(0, type="thinking", thinking="", signature=""),
        build_delta_event(0, "signature_delta", signature="old"),
        build_delta_event(0, "signature_delta", signature="new"),
        build_start_event(1, type="text", text="Al"),
        build_delta_event(1, "a_future_delta", extra=1),
        build_delta_event(1, "text_delta", text="ready"),
        build_start_event(2, type="tool_use", id="a", name="stock", input={}),
        build_delta_event(2, "input_json_delta", partial_json=r'{"sku": "\ud83d"}'),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": None},
        {"type": "message_stop"},
        newline="\r\n",
    )
    head = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\n"
    with serve_raw_response(head + body + b"data: [DONE]\n\n") as settings:
        thinking_block, text_block, tool_block = read_response(create_model(settings)).blocks
    assert (thinking_block["signature"], text_block["text"]) == ("new", "Already")
    assert tool_block["input"] == {"sku": "\ufffd"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_sse_parser_handles_any_chunk_boundary(newline):
    api_events = [{"text": "data: a\n\nb"}, {"text": "語"}]
    body = encode_sse(*api_events, newline=newline) + b"data: [1,\ndata: 2]\n\n"
    for offset in range(len(body)):
        parse_chunk = SseParser().parse_chunk
        payloads = parse_chunk(body[:offset]) + parse_chunk(body[offset:])
        assert [*map(json.loads, payloads)] == [*api_events, [1, 2]]
