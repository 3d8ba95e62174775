"""Tool calls that exceed their timeout."""

import asyncio

import pytest

from chatapp.shop import add_orders
from chatapp.testing import ToolCall
from chatapp.tools import executor
from tests.support.app import call_tools
from tests.support.waiting import wait_until


def get_result_contents(claude, customer, *tool_names):
    results = call_tools(claude, customer, *map(ToolCall, tool_names))
    return [result["content"] for result in results]


def load_call_outcome(harness, customer):
    [call] = harness.load_messages(customer.conversation_id)[-1].calls.values()
    return call.result.outcome


def wait_until_idle(harness):
    wait_until(lambda: not harness.runtime.worker.is_busy)


def test_late_result_of_async_tool_is_stored(chat, claude, harness, customer, gate):
    @chat.tool(timeout=0.05)
    async def wait_for_gate() -> str:
        await asyncio.to_thread(gate.wait, 20)
        return "At last."

    assert "unknown" in get_result_contents(claude, customer, "wait_for_gate")[0]
    gate.set()
    wait_until(lambda: load_call_outcome(harness, customer) == "ok")


def test_hung_async_tool_is_cancelled_with_unknown_outcome(
    chat, claude, harness, customer, monkeypatch, caplog
):
    monkeypatch.setattr(executor, "LATE_RESULT_SECONDS", 0.2)

    @chat.tool(timeout=0.05)
    async def hang() -> None:
        await asyncio.Event().wait()

    call_tools(claude, customer, ToolCall("hang"))
    wait_until_idle(harness)
    assert "tool=hang hung, and was aborted" in caplog.text and "Event().wait()" in caplog.text
    assert load_call_outcome(harness, customer) == "unknown"


def test_timeout_error_raised_by_async_tool_is_an_ordinary_failure(chat, claude, customer):
    @chat.tool
    async def time_out() -> None:
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)

    assert get_result_contents(claude, customer, "time_out") == ["The tool failed unexpectedly."]


def test_tool_is_disabled_while_too_many_of_its_calls_are_overdue(
    chat, claude, harness, customer, monkeypatch, gate
):
    monkeypatch.setattr(executor, "MAX_OVERDUE_CALLS", 2)
    runs = []

    @chat.tool(timeout=0.3)
    def block() -> None:
        runs.append(True)
        gate.wait(20)

    @chat.tool
    def succeed() -> str:
        return "Fine."

    get_result_contents(claude, customer, "block", "block")
    rejected, unaffected = get_result_contents(claude, customer, "block", "succeed")
    assert rejected.startswith("Not run") and (unaffected, len(runs)) == ("Fine.", 2)
    gate.set()
    wait_until_idle(harness)
    get_result_contents(claude, customer, "block")
    assert len(runs) == 3


@pytest.mark.parametrize(
    ("read_only", "expected_text", "expected_instruction"),
    [
        (False, "No result arrived for this step.", "Do not repeat it."),
        (True, "We couldn’t get this information.", "it changed nothing"),
    ],
)
def test_timeout_without_approval_is_not_reported_as_a_change(
    chat, claude, customer, gate, read_only, expected_text, expected_instruction
):
    @chat.tool(timeout=0.05, read_only=read_only)
    def check_stock() -> None:
        gate.wait(20)

    assert expected_instruction in get_result_contents(claude, customer, "check_stock")[0]
    page = customer.get_page()
    assert expected_text in page and "went through" not in page
    gate.set()


def test_stopped_order_lookup_is_reported_as_a_lookup(chat, claude, harness, gate):
    started_lookups = []

    def find_orders(email):
        started_lookups.append(email)
        gate.wait(20)
        return []

    add_orders(chat, find_orders)
    customer = harness.create_customer("sam", "sam@example.com")
    claude.reply(ToolCall("lookup_order"))
    customer.start_turn("tool_call")
    wait_until(lambda: started_lookups)
    customer.stop()
    wait_until(lambda: "We couldn’t get this information." in customer.get_page())
    gate.set()
