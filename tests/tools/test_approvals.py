"""Calls that pause an answer: approvals and client tools."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

from chatapp import Context, ToolError
from chatapp.testing import Thinking, ToolCall
from tests.support.app import get_error, on_both_databases
from tests.support.waiting import wait_until

CANCEL_CALL = ToolCall("cancel_order", {"order_id": "7"}, id="cancel")
CART_CALL = ToolCall("get_cart", id="cart")


@pytest.fixture(autouse=True)
def shop(chat):
    """Register the tools. `cancel_order` blocks while `shop.gate` is cleared."""
    shop = SimpleNamespace(cancelled_orders=[], gate=Event())
    shop.gate.set()

    @chat.tool(approval="Cancel order {order_id}?")
    def cancel_order(ctx: Context, order_id: str) -> str:
        shop.cancelled_orders.append(order_id)
        ctx.progress("Asking")
        shop.gate.wait(20)
        return "cancelled"

    @chat.tool
    def check_stock() -> int:
        return 3

    @chat.client_tool
    def get_cart() -> None: ...

    @chat.client_tool(approval=lambda sku: f"Add {sku}?")
    def add_to_cart(sku: str) -> None: ...

    return shop


def build_client_results(**results_by_call_id):
    return [{"toolCallId": id, "result": result} for id, result in results_by_call_id.items()]


def test_approval_pauses_answer_and_shows_prompt(claude, customer):
    claude.reply(CANCEL_CALL)
    turn = customer.ask()
    assert (turn.awaiting, turn.finish_reason) == ("approval", "tool_approval_required")
    assert customer.get_last_message()["status"] == "waiting"
    assert "Cancel order 7?" in customer.get_page()


def test_approval_after_restart_runs_stored_arguments_once(chat, claude, create_harness, shop):
    claude.reply(Thinking("hm"), CANCEL_CALL)
    customer = create_harness().create_customer("sam")
    customer.ask()

    chat.instructions = "New instructions, which invalidate the thinking block's signature."
    after_restart = create_harness().create_customer("sam")
    after_restart.path = customer.path
    claude.reply("Cancelled.")
    turn = after_restart.run_turn("resume", approved=["cancel"], arguments={"order_id": "8"})
    assert (turn.assistant_text, turn.assistant_tool_calls) == ("Cancelled.", [])
    assert get_error(after_restart.post("resume", approved=["cancel"])) == (409, "not_waiting")
    assert shop.cancelled_orders == ["7"]


@on_both_databases
def test_concurrent_approvals_run_call_once(claude, customer, shop):
    claude.reply(CANCEL_CALL)
    claude.reply("Cancelled.")
    customer.ask()

    def approve_call(_):
        response = customer.post("resume", approved=["cancel"])
        response.get_data()
        return response.status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(approve_call, range(8))) == [200] + [409] * 7
    assert shop.cancelled_orders == ["7"]


@pytest.mark.parametrize(
    ("action", "body", "code"),
    [
        ("resume", {"approved": ["unknown"]}, "not_waiting"),
        ("resume", {"approved": ["cancel", "cancel"]}, "not_waiting"),
        ("resume", {"approved": ["cancel"], "rejected": ["cancel"]}, "not_waiting"),
        ("resume", {"approved": ["cancel", "cart"]}, "not_waiting"),
        ("resume", {"clientToolResults": build_client_results(cancel="cancelled")}, "not_waiting"),
        ("retry", {}, "paused"),
    ],
)
def test_invalid_request_leaves_paused_answer_unchanged(claude, customer, shop, action, body, code):
    claude.reply(CANCEL_CALL, CART_CALL)
    customer.ask()
    messages = customer.get_messages()
    assert get_error(customer.post(action, **body)) == (409, code)
    assert (customer.get_messages(), shop.cancelled_orders) == (messages, [])


def test_other_customer_cannot_approve(claude, harness, customer, shop):
    claude.reply(CANCEL_CALL, CART_CALL)
    customer.ask()
    messages = customer.get_messages()
    other_customer = harness.create_customer()
    other_customer.path = customer.path
    assert get_error(other_customer.post("resume", approved=["cancel"])) == (404, "not_found")
    assert (customer.get_messages(), shop.cancelled_orders) == (messages, [])


def test_empty_resume_stores_no_events(claude, harness, customer):
    def load_events():
        return harness.load_messages(customer.conversation_id)[-1].events

    claude.reply(CANCEL_CALL)
    customer.ask()
    events = load_events()
    turn = customer.run_turn("resume")
    assert (turn.awaiting, turn.pending_approval["toolCall"]["id"]) == ("approval", "cancel")
    assert load_events() == events


def test_client_tool_deadline_is_extended_while_approved_call_runs(claude, harness, customer):
    def load_deadlines():
        answer = harness.load_messages(customer.conversation_id)[-1]
        return {call.id: call.deadline for call in answer.open_calls}

    claude.reply(CANCEL_CALL, ToolCall("cancel_order", {"order_id": "8"}, id="other"), CART_CALL)
    customer.ask()
    before = load_deadlines()
    customer.run_turn("resume", approved=["cancel"])
    after = load_deadlines()
    assert after["cart"] > before["cart"] and after["other"] == before["other"]


def test_oversized_result_of_approved_call_reports_that_it_ran(chat, claude, customer):
    @chat.tool(approval="Export?")
    def export_orders() -> str:
        return "x" * 40_000

    claude.reply(ToolCall("export_orders", id="export"))
    claude.reply("Done.")
    customer.ask()
    [result] = customer.run_turn("resume", approved=["export"]).server_tool_results
    assert result["content"].startswith("The tool ran, but")


@pytest.mark.parametrize("get_result", [object, lambda: 1 / 0], ids=["unserializable", "exception"])
def test_failed_approved_call_warns_model_not_to_repeat_it(chat, claude, customer, get_result):
    @chat.tool(approval="Pay?")
    def pay_invoice() -> object:
        return get_result()

    claude.reply(ToolCall("pay_invoice", id="pay"))
    claude.reply("Noted.")
    customer.ask()
    [result] = customer.run_turn("resume", approved=["pay"]).server_tool_results
    assert "Do not repeat" in result["content"]


@pytest.mark.parametrize("action", ["decline", "new message", "stop"])
def test_customer_action_rejects_pending_approval(claude, customer, shop, action):
    claude.reply(Thinking("hm"), CANCEL_CALL)
    claude.reply("Left as it is.")
    customer.ask()
    if action == "stop":
        customer.stop()
    if action == "decline":
        turn = customer.run_turn("resume", rejected=["cancel"])
    else:
        turn = customer.ask("No")
    assert turn.assistant_text == "Left as it is."
    assert json.loads(claude.requests[1].results[0]["content"])["rejected"] is True
    assert get_error(customer.post("resume", approved=["cancel"])) == (409, "not_waiting")
    assert shop.cancelled_orders == [] and "Declined." in customer.get_page()


def test_approval_expires_without_model_request(claude, create_harness, shop):
    claude.reply(CANCEL_CALL)
    customer = create_harness(CHAT_APPROVAL_SECONDS=0.001).create_customer()
    customer.ask()
    assert get_error(customer.post("resume", approved=["cancel"])) == (409, "not_waiting")
    wait_until(lambda: customer.get_last_message()["status"] == "done")
    assert "expired" in customer.get_page()
    assert (shop.cancelled_orders, len(claude.requests)) == ([], 1)


def test_tool_error_in_approval_function_fails_call_without_prompt(chat, claude, customer):
    def build_prompt(order_id):
        raise ToolError(f"Order {order_id} has shipped.")

    @chat.tool(approval=build_prompt)
    def recall_order(order_id: str) -> None:
        raise AssertionError

    claude.reply(ToolCall("recall_order", {"order_id": 7}))
    claude.reply("Sorry.")
    assert customer.ask().server_tool_results[0]["content"] == "Order 7 has shipped."


@pytest.mark.parametrize("cause", ["timeout", "stop"])
def test_late_result_of_approved_call_replaces_unknown_outcome(claude, create_harness, shop, cause):
    timeout = 0.2 if cause == "timeout" else 30
    customer = create_harness(CHAT_TOOL_SECONDS=timeout).create_customer()
    claude.script = lambda request: [Thinking("hm"), "Noted."]
    claude.reply(Thinking("hm"), CANCEL_CALL)
    customer.ask()
    shop.gate.clear()
    customer.start_turn("tool_update", "resume", approved=["cancel"])
    if cause == "stop":
        customer.stop()
        customer.run_turn("retry")
    customer.watch()
    assert "unknown. Do not repeat" in claude.requests[1].results[0]["content"]

    shop.gate.set()
    wait_until(lambda: customer.get_last_message()["parts"][0].get("output") == "cancelled")
    customer.run_turn("retry")
    assert claude.requests[2].results[0]["content"] == "cancelled"
    assert shop.cancelled_orders == ["7"]


def test_mixed_step_stays_paused_until_every_call_has_a_result(claude, customer):
    add_call = ToolCall("add_to_cart", {"sku": "X"}, id="add")
    claude.reply(Thinking("hm"), CART_CALL, ToolCall("check_stock"), CANCEL_CALL, add_call)
    turn = customer.ask()
    assert (turn.awaiting, len(turn.pending_approvals)) == ("approval", 2)
    assert [call["id"] for call in turn.pending_client_tools] == ["cart"]
    assert [result["content"] for result in turn.server_tool_results] == ["3"]

    unapproved = customer.post("resume", clientToolResults=build_client_results(add="added"))
    assert get_error(unapproved) == (409, "not_waiting")
    turn = customer.run_turn("resume", approved=["cancel", "add"])
    assert turn.awaiting == "client_tools" and len(claude.requests) == 1

    claude.reply("All done.")
    results = build_client_results(cart={"mugs": 2}, add="")
    assert customer.run_turn("resume", clientToolResults=results).assistant_text == "All done."
    contents = [result["content"] for result in claude.requests[1].results]
    assert contents == ['{"mugs":2}', "3", "cancelled", "(empty)"]
    assert claude.requests[1].messages[1]["content"][0]["type"] == "thinking"


def test_client_tool_timeout_yields_error_result(claude, create_harness):
    claude.reply(CART_CALL)
    claude.reply("I could not see it.")
    customer = create_harness(CHAT_TOOL_SECONDS=0.001).create_customer()
    customer.ask()
    wait_until(lambda: customer.get_last_message()["status"] == "done")
    assert claude.requests[1].results[0]["is_error"]


def test_oversized_client_result_yields_error_result(claude, customer):
    claude.reply(CART_CALL)
    claude.reply("Too big.")
    customer.ask()
    customer.run_turn("resume", clientToolResults=build_client_results(cart=["x" * 40_000]))
    assert "over the limit" in claude.requests[1].results[0]["content"]
