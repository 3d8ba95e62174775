"""Text before a tool call that arrives in a `thinking` block."""

import json

import pytest

from chatapp.testing import Fail, FakeClaude, Finish, ProgressUpdate, Thinking, ToolCall
from tests.llm.helpers import build_prompt, read_response
from tests.testing.helpers import build_tool

UPDATE = "Order 7 has not shipped. Cancelling is free. The refund takes five days."
REASONING = "Secret reasoning."
ITEMS = Thinking(REASONING), ProgressUpdate(UPDATE), ToolCall("stock")
PROMPT = build_prompt(tools=[build_tool()])


class Gateway(FakeClaude):
    """Replaces the request's fields with `overrides`."""

    def __init__(self, **overrides):
        super().__init__(lambda _: ITEMS)
        self._overrides = overrides

    def _handle_request(self, handler):
        handler.body = json.dumps(json.loads(handler.body) | self._overrides).encode()
        super()._handle_request(handler)


def get_assistant_blocks(request):
    messages = (message for message in request.messages if message["role"] == "assistant")
    return [block for message in messages for block in message["content"]]


def test_update_is_shown_before_approval_and_replayed_verbatim(chat, claude, customer):
    @chat.tool(approval="Go ahead?")
    def stock() -> None: ...

    claude.reply("One moment.", *ITEMS[:2], ToolCall("stock", id="call"))
    assert customer.ask().awaiting == "approval"
    page = customer.get_page()
    assert page.index("One moment.</p>") < page.index(UPDATE) < page.index("Go ahead?")
    assert REASONING not in page

    claude.reply("Cancelled.")
    assert customer.run_turn("resume", approved=["call"]).assistant_text == "Cancelled."
    blocks = get_assistant_blocks(claude.requests[-1])
    assert [block.get("thinking") for block in blocks] == [None, "", UPDATE, None]


def test_update_stays_in_history_as_text_after_handoff(chat, claude, customer):
    @chat.agent("returns", description="Refunds", instructions="You do returns.").tool
    def stock() -> None: ...

    claude.reply(
        Thinking(REASONING), ProgressUpdate("Returns can help."), ToolCall("transfer_to_returns")
    )
    claude.reply(*ITEMS)
    claude.reply("Done.")
    claude.reply("You are welcome.")
    customer.ask()
    customer.ask("Thanks")
    same_answer, next_answer = map(get_assistant_blocks, claude.requests[2:])
    assert [block["type"] for block in same_answer] == [
        *("text", "tool_use"),
        *("thinking", "thinking", "tool_use"),
    ]
    texts = [block.get("text") for block in next_answer]
    assert texts == ["Returns can help.", None, UPDATE, None, "Done."]


def test_reasoning_is_neither_shown_nor_converted_to_history_text(chat, claude, create_harness):
    @chat.tool
    def stock() -> None: ...

    customer = create_harness(CHAT_MODEL="other").create_customer()
    claude.script = lambda _: ["Done."]
    claude.reply(Thinking(REASONING), ToolCall("stock"))
    customer.ask()
    customer.ask("Thanks")
    assert REASONING not in customer.get_page() + str(claude.requests[-1].messages)


def test_each_parallel_call_has_its_update(claude, model):
    claude.reply(*ITEMS, ToolCall("stock"), ProgressUpdate("And this."), ToolCall("stock"))
    assert read_response(model, PROMPT).text_deltas == [UPDATE, "And this."]


def test_placeholder_for_truncated_output_is_not_shown(claude, model):
    placeholder = "This part of the response was interrupted before it finished."
    claude.reply(*ITEMS, ProgressUpdate(placeholder), Finish("max_tokens"))
    assert read_response(model, PROMPT).text == UPDATE


def test_failure_after_update_is_not_retried(claude, model):
    claude.reply(*ITEMS, Fail())
    reader = read_response(model, PROMPT)
    assert reader.text == UPDATE and reader.error and len(claude.requests) == 1


@pytest.mark.parametrize(
    ("model_id", "expected"),
    [
        ("claude-opus-5-6", True),
        ("global.anthropic.claude-sonnet-5-5", True),
        ("claude-fable-5-2", True),
        ("claude-sonnet-6", True),
        ("claude-sonnet-5", False),
        ("claude-sonnet-4-20250514", False),
        ("claude-haiku-5-5", False),
    ],
)
def test_option_is_sent_only_to_models_that_write_updates(claude, create_model, model_id, expected):
    claude.reply("Hi")
    read_response(create_model(claude.settings | {"CHAT_MODEL": model_id}), PROMPT)
    [request] = claude.requests
    assert ("thinking" in request.body) == bool(request.betas) == expected


def test_model_behind_deployment_name_is_identified_by_its_response(create_model):
    with Gateway(model="claude-sonnet-5-6") as gateway:
        model = create_model(gateway.settings | {"CHAT_MODEL": "support"})
        assert [read_response(model, PROMPT).text for _ in range(2)] == ["", UPDATE]


@pytest.mark.parametrize("model_id", ["other", "claude-sonnet-5-6"])
def test_reasoning_is_not_shown_if_server_ignores_option(create_model, monkeypatch, model_id):
    if model_id != "other":  # It echoes the requested model, and signs nothing.
        monkeypatch.setattr("chatapp.testing.signatures.Signer.sign_thinking", lambda *_: "")
    with Gateway(model=model_id, thinking={}) as gateway:
        gateway.reply(Thinking(REASONING), ToolCall("stock"))
        reader = read_response(create_model(gateway.settings), PROMPT)
    assert (reader.text, reader.blocks[0]["thinking"]) == ("", REASONING)


@pytest.mark.parametrize(
    "rejection",
    [
        Fail(400, message="thinking.adaptive.display: Input should be 'summarized' or 'omitted'"),
        Fail(400, message="invalid beta flag"),
        Fail(403, message="This organization may not use the requested anthropic-beta."),
    ],
)
def test_rejected_option_is_omitted_from_later_requests(claude, model, caplog, rejection):
    claude.reply(rejection)
    claude.reply(Fail(529))
    claude.script = lambda _: ["Hi", Thinking(REASONING), ToolCall("stock")]
    assert [read_response(model, PROMPT).text for _ in range(2)] == ["Hi", "Hi"]
    has_option = ["thinking" in request.body or bool(request.betas) for request in claude.requests]
    assert has_option == [True, False, False, False]
    assert caplog.text.count(rejection.message) == 1


def test_error_that_persists_without_option_leaves_it_enabled(claude, model):
    for _ in range(2):
        claude.reply(Fail(400, message="Invalid `signature` in `thinking` block."))
    claude.reply(*ITEMS)
    assert "signature" in str(read_response(model, PROMPT).error)
    assert read_response(model, PROMPT).text == UPDATE
