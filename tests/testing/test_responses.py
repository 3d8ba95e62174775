"""The responses that the fake sends for scripted items, and the requests that it records."""

import anthropic
import httpx2
import pytest

from chatapp.testing import (
    Drop,
    Fail,
    FakeClaude,
    Finish,
    ProgressUpdate,
    Text,
    Thinking,
    ToolCall,
    Wait,
)
from tests.testing.helpers import (
    TIMEOUT_SECONDS,
    build_assistant_message,
    build_text,
    build_tool,
    build_tool_result,
    build_tool_use,
    build_user_message,
    create_sdk,
    fetch_message,
    fetch_text,
    open_stream,
)


def test_reply_items_become_content_blocks(claude, sdk):
    arguments = {"sku": "A\u2028🙂", "sizes": [1, 2]}
    claude.reply(Thinking("hm"), "Let me ", Wait(0), "look.", ToolCall("stock", arguments), "Ok")
    message = fetch_message(sdk)
    thinking, first_text, tool_use, last_text = message.content
    assert (thinking.thinking, first_text.text, last_text.text) == ("hm", "Let me look.", "Ok")
    assert (tool_use.name, tool_use.input) == ("stock", arguments)
    assert message.stop_reason == "tool_use"


@pytest.mark.parametrize(
    ("display", "expected"),
    [("omitted", ["", ""]), ("updates", ["", "Looking."]), ("summarized", ["hm", "Looking."])],
)
def test_thinking_display_selects_blocks_with_text(claude, sdk, display, expected):
    claude.reply(Thinking("hm"), ProgressUpdate("Looking."), ToolCall("stock"))
    headers = {"anthropic-beta": "other, thinking-display-updates-2026-08-18"}
    message = fetch_message(
        sdk.with_options(default_headers=headers), thinking={"type": "adaptive", "display": display}
    )
    assert [block.thinking for block in message.content[:2]] == expected


def test_progress_update_is_empty_by_default(claude, sdk):
    claude.reply(ProgressUpdate("Looking."), ToolCall("stock"))
    assert fetch_message(sdk).content[0].thinking == ""


def test_updates_display_without_beta_is_rejected(claude, sdk):
    claude.reply("Hi")
    with pytest.raises(anthropic.BadRequestError, match="requires the beta"):
        fetch_message(sdk, thinking={"type": "adaptive", "display": "updates"})
    claude.rejections.clear()


def test_text_is_split_into_deltas_of_size(claude, sdk):
    claude.reply(Text("ab🙂\u2028efg", size=3, pace=0.001))
    deltas = [event.delta.text for event in open_stream(sdk) if event.type == "content_block_delta"]
    assert deltas == ["ab🙂", "\u2028ef", "g"]


def test_tool_call_id_is_generated_unless_set(claude, sdk):
    call_without_id = ToolCall("stock")
    claude.reply(
        call_without_id, call_without_id, ToolCall("stock", id="mine"), Finish(output_tokens=1)
    )
    message = fetch_message(sdk)
    first_id, second_id, third_id = (block.id for block in message.content)
    assert first_id != second_id
    assert (third_id, message.stop_reason) == ("mine", "tool_use")


def test_finish_sets_usage_and_stop_reason(claude, sdk):
    claude.reply("x", Finish("max_tokens", 0, 7, cache_read=11, cache_write=13))
    start, *_, delta, _ = open_stream(sdk)
    usage = start.message.usage
    assert usage.input_tokens == 0
    assert (usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (11, 13)
    assert (delta.delta.stop_reason, delta.usage.output_tokens) == ("max_tokens", 7)


def test_usage_is_estimated_without_finish(claude, sdk):
    claude.reply("x" * 40)
    message = fetch_message(sdk, system="y" * 4000)
    assert (message.stop_reason, message.usage.output_tokens) == ("end_turn", 10)
    assert 1000 < message.usage.input_tokens < 1100


def test_queued_replies_take_precedence_over_script(claude, sdk):
    claude.script = lambda request: [request.question.upper()]
    claude.reply("one")
    claude.reply("two")
    assert [fetch_text(sdk) for _ in range(3)] == ["one", "two", "HI"]


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [(None, "No reply is queued"), (lambda _: [1 / 0], "ZeroDivision"), (lambda _: [7], "got 7")],
)
def test_missing_or_failing_script_is_rejected_without_retry(script, expected_error):
    with (
        FakeClaude(script) as claude,
        pytest.raises(anthropic.BadRequestError, match=expected_error),
    ):
        fetch_message(create_sdk(claude, max_retries=2))
    assert len(claude.requests) == 1
    assert expected_error in claude.rejections[0]


def test_request_exposes_body_and_headers(claude, sdk):
    claude.reply("Three.")
    messages = [
        build_user_message(build_text("Context"), build_text("Any left?")),
        build_assistant_message(build_tool_use()),
        build_user_message(build_tool_result()),
    ]
    fetch_message(
        sdk, messages=messages, system=[build_text("Be"), build_text("kind")], tools=[build_tool()]
    )
    [request] = claude.requests
    assert request.messages == messages
    assert (request.question, request.system) == ("Any left?", "Be\n\nkind")
    assert (request.tools, request.results) == (["stock"], [build_tool_result(name="stock")])
    assert request.headers["anthropic-version"]
    assert request.finished.wait(TIMEOUT_SECONDS)
    assert not request.disconnected.is_set()


def test_record_false_stores_no_requests_or_rejections():
    with FakeClaude(record=False) as claude, pytest.raises(anthropic.BadRequestError):
        fetch_message(create_sdk(claude))
    assert claude.requests == claude.rejections == []


def test_fail_before_content_is_http_error(claude, sdk):
    claude.reply(Wait(0), Fail(429, error_code="spend_limit", retry_after=7))
    with pytest.raises(anthropic.RateLimitError) as exc_info:
        fetch_message(sdk)
    assert (exc_info.value.type, exc_info.value.error_code) == ("rate_limit_error", "spend_limit")
    assert exc_info.value.response.headers["retry-after"] == "7"
    assert claude.rejections == []


def test_fail_after_content_is_error_event(claude, sdk):
    claude.reply("Well", Fail())
    with pytest.raises(anthropic.APIStatusError) as exc_info:
        fetch_message(sdk)
    assert (exc_info.value.status_code, exc_info.value.type) == (200, "overloaded_error")


def test_clean_drop_omits_message_stop(claude, sdk):
    claude.reply("Well", Drop())
    assert [event.type for event in open_stream(sdk)][-1] == "content_block_delta"


@pytest.mark.parametrize("leading_items", [[], ["Well"]])
def test_unclean_drop_aborts_connection(claude, sdk, leading_items):
    claude.reply(*leading_items, Drop(clean=False))
    with pytest.raises(anthropic.APIConnectionError) as exc_info:
        fetch_message(sdk)
    assert isinstance(exc_info.value.__cause__, httpx2.RemoteProtocolError)
