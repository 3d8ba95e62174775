"""Answers of several steps: handoffs, and the limits that end the agent loop."""

import pytest

from chatapp.conversations.transitions import MAX_STEPS
from chatapp.testing import Finish, Thinking, ToolCall
from chatapp.tools.executor import MAX_HANDOFFS


@pytest.mark.parametrize("obeys_tool_choice", [True, False])
def test_step_limit_disables_tools_in_last_step(chat, claude, customer, obeys_tool_choice):
    runs = []

    @chat.tool
    def record_run() -> None:
        runs.append(True)

    def respond(request):
        if obeys_tool_choice and request.body.get("tool_choice") == {"type": "none"}:
            return ["Enough."]
        return [Thinking("more"), ToolCall("record_run")]

    claude.script = respond
    turn = customer.ask()
    assert (len(claude.requests), len(runs)) == (MAX_STEPS, MAX_STEPS - 1)
    assert turn.assistant_text == "Enough." if obeys_tool_choice else turn.error["retryable"]


def test_answer_token_limit_spans_all_steps(chat, claude, create_harness):
    @chat.tool
    def do_nothing() -> None: ...

    claude.reply(ToolCall("do_nothing"), Finish(output_tokens=500))
    claude.reply(ToolCall("do_nothing"), Finish(output_tokens=290))
    claude.reply("Enough.")
    create_harness(CHAT_ANSWER_TOKENS=800).create_customer().ask()
    assert [request.body["max_tokens"] for request in claude.requests] == [800, 300, 100]
    assert claude.requests[2].body["tool_choice"] == {"type": "none"}


def test_handoff_persists_until_the_next_handoff(chat, claude, customer):
    returns = chat.agent("returns", description="Refunds", instructions="You do returns.")

    @returns.tool
    def refund_order() -> None: ...

    claude.reply(Thinking("a"), ToolCall("transfer_to_returns"))
    claude.reply(Thinking("b"), "Returns here.")
    assert customer.ask().handoff_path[-1] == "returns"
    assert "now with another AI assistant" in customer.get_page()

    claude.reply(Thinking("c"), ToolCall("transfer_to_support"))
    claude.reply("Support again.")
    customer.ask()
    assert [request.tools for request in claude.requests] == [
        ["transfer_to_returns"],
        ["refund_order", "transfer_to_support"],
        ["refund_order", "transfer_to_support"],
        ["transfer_to_returns"],
    ]
    assert "You do returns." in claude.requests[2].system
    assert "You do returns." not in claude.requests[3].system


def test_handoff_limit_ends_a_handoff_loop(chat, claude, customer):
    chat.agent("returns", description="Refunds")
    claude.script = lambda request: (
        ["Fine."] if "tool_choice" in request.body else [Thinking("x"), ToolCall(request.tools[0])]
    )
    assert customer.ask().assistant_text == "Fine."
    assert customer.get_page().count('class="handoff"') == MAX_HANDOFFS
