"""Tool cards, approvals, handoffs and client tools."""

import pytest
from playwright.sync_api import expect

from chatapp.testing import ToolCall
from tests.browser.pages import ChatPage, open_isolated_tab
from tests.support.shop import read_tool_runs

COUNTING_HANDLER_JS = "() => ({ runs: localStorage.runs = +(localStorage.runs ?? 0) + 1 })"


@pytest.fixture
def count_tool_runs(server):
    initial_count = len(read_tool_runs(server.directory))
    return lambda: len(read_tool_runs(server.directory)) - initial_count


def request_cancellation(chat, claude, seconds=0):
    claude.reply(ToolCall("cancel_order", {"order_id": "7", "seconds": seconds}))
    claude.reply("Noted.")
    chat.ask_question("Cancel it")
    chat.assert_finished_with("Cancel order 7?")


def register_tool(chat, name, handler):
    chat.page.evaluate(f"SupportChat.tool('{name}', {handler})")


def run_cart_tool(chat, claude):
    claude.reply(ToolCall("get_cart"))
    claude.reply("Noted.")
    chat.ask_question("My cart?")
    chat.assert_finished_with("Noted.")
    [result] = claude.requests[-1].results
    return result


def test_running_tool_shows_status_and_can_be_stopped(chat, claude):
    claude.reply(ToolCall("check_stock", {"sku": "tent", "seconds": 60}))
    chat.ask_question()
    chat.assert_answer_contains("Checking tent…")
    chat.get_button("Stop").click()
    chat.assert_finished_with("No result arrived for this step.")
    chat.assert_same_after_reload()


def test_late_tool_result_appears_without_reload(chat, server, claude):
    claude.reply(ToolCall("check_stock", {"sku": "held"}))
    chat.ask_question()
    chat.assert_answer_contains("Checking held…")
    chat.get_button("Stop").click()
    chat.assert_finished_with("No result arrived")
    (server.directory / "released").touch()
    chat.assert_answer_contains("Step completed")
    expect(chat.answer).not_to_contain_text("No result arrived")
    chat.assert_same_after_reload()


def test_concurrent_approvals_both_run(chat, claude, count_tool_runs):
    claude.reply(
        *(ToolCall("cancel_order", {"order_id": order_id, "seconds": 0.5}) for order_id in "78")
    )
    claude.reply("Both.")
    chat.ask_question()
    chat.assert_finished_with("Cancel order 8?")
    chat.get_button("Approve").evaluate_all(
        "buttons => buttons.forEach((button) => button.click())"
    )
    chat.assert_finished_with("Both.")
    assert count_tool_runs() == 2
    expect(chat.notice).to_be_empty()


def test_tool_error_and_handoff_are_rendered(chat, claude):
    claude.reply(ToolCall("check_stock", {"sku": "none"}))
    claude.reply(ToolCall("transfer_to_returns"))
    claude.reply("Returns here.")
    chat.ask_question()
    chat.assert_finished_with("Returns here.")
    expect(chat.answer.locator(".card.error")).to_have_text("There is no such product.")
    chat.assert_answer_contains("now with another AI assistant")
    chat.assert_same_after_reload()


def test_approval_survives_reload_and_runs_once(chat, claude, count_tool_runs):
    request_cancellation(chat, claude)
    chat.assert_same_after_reload()
    assert count_tool_runs() == 0
    chat.get_button("Approve").dblclick()
    chat.assert_finished_with("Noted.")
    assert count_tool_runs() == 1
    expect(chat.textbox).to_be_focused()
    chat.assert_same_after_reload()


@pytest.mark.parametrize("sends_message", [False, True], ids=["button", "new message"])
def test_declined_tool_does_not_run(chat, claude, count_tool_runs, sends_message):
    request_cancellation(chat, claude)
    if sends_message:
        chat.ask_question("Never mind")
    else:
        chat.get_button("Decline").click()
    chat.assert_finished_with("Noted.")
    expect(chat.answers.first).to_contain_text("Declined.")
    expect(chat.get_button("Approve")).to_have_count(0)
    assert count_tool_runs() == 0
    chat.assert_same_after_reload()


def test_repeated_approval_in_stale_tab_runs_tool_once(chat, profile, claude, count_tool_runs):
    request_cancellation(chat, claude, seconds=60)
    other_tab = open_isolated_tab(profile, chat.page.url)
    other_tab.page.route("**/news", lambda route: None)  # Keep the tab stale.
    chat.get_button("Approve").click()
    chat.assert_answer_contains("Asking the warehouse")
    other_tab.get_button("Approve").click()
    other_tab.assert_answer_contains("Asking the warehouse")
    expect(other_tab.notice).to_be_empty()
    other_tab.get_button("Stop").click()
    chat.assert_finished_with("couldn’t confirm whether this went through")
    assert count_tool_runs() == 1


def test_approval_with_unknown_call_id_is_rejected(chat, profile, claude, count_tool_runs):
    profile.allow_status(409)
    request_cancellation(chat, claude)
    chat.get_button("Approve").evaluate("button => button.value = 'toolu_invented'")
    chat.get_button("Approve").click()
    expect(chat.notice).to_contain_text("already been answered")
    assert count_tool_runs() == 0


def test_approval_expires(profile, strict_server, claude):
    chat = ChatPage(profile.open_tab(f"{strict_server.url}/"))
    request_cancellation(chat, claude)
    chat.assert_answer_contains("expired, and nothing was done")
    expect(chat.get_button("Approve")).to_have_count(0)


def test_client_tool_result_reaches_model(chat, claude):
    register_tool(chat, "get_cart", "async () => ['tent 🥾']")
    assert run_cart_tool(chat, claude)["content"] == '["tent 🥾"]'
    chat.assert_same_after_reload()


@pytest.mark.parametrize(
    ("handler", "expected_error"),
    [
        (None, "no tool named get_cart"),
        ("() => { throw new Error('No cart here') }", "No cart here"),
        ("() => Promise.reject()", "undefined"),
        ("() => window", "circular"),
        ("() => 'x'.repeat(40_000)", "over the limit"),
        ("() => 'x'.repeat(2_000_000)", "too large"),
        ("() => '🥾'.slice(1)", "unreadable"),
    ],
    ids=["missing", "throws", "rejects", "circular", "large", "huge", "lone surrogate"],
)
def test_failing_client_tool_returns_error_result(chat, profile, claude, handler, expected_error):
    profile.allow_status(400)
    if handler:
        register_tool(chat, "get_cart", handler)
    result = run_cart_tool(chat, claude)
    assert result["is_error"]
    assert expected_error in result["content"]
    chat.assert_answer_contains("Could not complete this step.")


def test_client_tool_times_out(profile, strict_server, claude):
    profile.allow_status(409)
    chat = ChatPage(profile.open_tab(f"{strict_server.url}/"))
    register_tool(chat, "get_cart", "() => new Promise(() => {})")
    assert "No response came in time" in run_cart_tool(chat, claude)["content"]


def test_rejected_result_is_resent_without_rerunning_tool(chat, profile, claude):
    profile.allow_status(503)
    register_tool(chat, "get_cart", COUNTING_HANDLER_JS)
    unavailable_response = {"status": 503, "headers": {"Chat-Reply": "1"}}
    chat.page.route("**/result/*/*", lambda route: route.fulfill(**unavailable_response), times=1)
    assert run_cart_tool(chat, claude)["content"] == '{"runs":1}'


def test_approved_client_tool_runs_in_one_tab(chat, profile, claude):
    profile.allow_status(409)
    claude.reply(ToolCall("add_to_cart", {"sku": "tent"}))
    claude.reply("Added.")
    tabs = [chat, ChatPage(profile.open_tab(chat.page.url))]
    handler = """(input) => {
      window.toolInput = input;
      return new Promise((resolve) => window.resolve = resolve);
    }"""
    for tab in tabs:
        register_tool(tab, "add_to_cart", handler)

    def get_tool_inputs():
        return [tab.page.evaluate("window.toolInput") for tab in tabs]

    chat.ask_question()
    chat.assert_finished_with("Add tent to the cart?")
    assert get_tool_inputs() == [None, None]
    chat.get_button("Approve").click()
    chat.page.wait_for_function("() => window.toolInput")
    with tabs[1].page.expect_response("**/claim") as response_info:
        tabs[1].set_hidden(False)
    assert response_info.value.status == 409
    chat.page.evaluate("resolve('ok')")
    for tab in tabs:
        tab.assert_finished_with("Added.")
    assert get_tool_inputs() == [{"sku": "tent"}, None]


def test_hung_client_tool_can_be_stopped_and_report_late(chat, claude):
    claude.reply(ToolCall("get_cart"))
    register_tool(chat, "get_cart", "() => new Promise((resolve) => window.resolve = resolve)")
    chat.ask_question()
    chat.page.wait_for_function("() => window.resolve")
    chat.get_button("Stop").click()
    chat.assert_finished_with("No result arrived")
    chat.page.evaluate("resolve([])")
    chat.assert_finished_with("Step completed")


def test_server_client_and_approval_calls_run_in_one_step(chat, claude):
    claude.reply(
        ToolCall("check_stock", {"sku": "tent"}),
        ToolCall("get_cart"),
        ToolCall("cancel_order", {"order_id": "7"}),
    )
    claude.reply("All three.")
    register_tool(chat, "get_cart", COUNTING_HANDLER_JS)
    chat.ask_question()
    chat.assert_finished_with("Step completed")
    chat.get_button("Approve").click()
    chat.assert_finished_with("All three.")
    assert [result.get("is_error", False) for result in claude.requests[1].results] == [False] * 3
    chat.assert_same_after_reload()
