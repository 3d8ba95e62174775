"""Requests from a chat page whose cursor is out of date, and duplicate requests."""

import re

import pytest

from chatapp.testing import Text, ToolCall


def get_cursor_header(customer):
    return {"Chat-Seen": re.search(r'data-seen="(.+?)"', customer.get_page())[1]}


def test_duplicate_regenerate_is_idempotent(claude, customer):
    claude.reply("First.")
    claude.reply(Text("Second.", size=100))  # One delta, so that no frame can split it.
    customer.ask()
    form, headers = {"key": f"{customer.get_last_message()['id']}-1"}, get_cursor_header(customer)
    for _ in range(2):
        response = customer.http.post("/chat/retry", data=form, headers=headers)
        assert response.status_code == 200 and response.text.endswith("event: done\ndata:\n\n")
    assert "Second." in response.text and len(claude.requests) == 2


def test_approval_applies_after_another_tab_starts_new_conversation(chat, claude, harness):
    runs = []

    @chat.tool(approval="Pay?")
    def pay_invoice() -> None:
        runs.append(True)

    claude.script = lambda request: ["Fine."]
    claude.reply(ToolCall("pay_invoice", id="pay"))
    customer = harness.create_customer("sam")
    customer.ask()
    headers = get_cursor_header(customer)
    harness.create_customer("sam").ask("Elsewhere")
    response = customer.http.post("/chat/resume", data={"approved": "pay"}, headers=headers)
    assert response.status_code == 200
    assert customer.watch().done and runs == [True]


@pytest.mark.parametrize("login", [{}, {"X-Customer": "kim"}], ids=["signed out", "other customer"])
def test_request_after_login_change_asks_to_sign_in_again(harness, login):
    headers = get_cursor_header(harness.create_customer("sam")) | login
    response = harness.app.test_client().post("/chat/ask", data={"text": "Hi"}, headers=headers)
    assert response.status_code == 401 and "sign in again" in response.text


def post_after_unseen_takeover(harness, claude, action, **form):
    """POST `form` with a cursor from before a takeover. Return the response and conversation ID."""
    customer = harness.create_customer()
    claude.reply("I don't know.")
    customer.ask("Where is my tent?")
    headers = get_cursor_header(customer)
    harness.staff.take_over(customer.conversation_id)
    response = customer.http.post(f"/chat/{action}?once=1", data=form, headers=headers)
    return response, customer.conversation_id


@pytest.mark.parametrize("action", ["ask", "person"])
def test_message_after_unseen_takeover_goes_to_staff(staff_harness, claude, action):
    response, conversation_id = post_after_unseen_takeover(
        staff_harness, claude, action, text="Anyone?", note="Anyone?"
    )
    assert response.text.index("Sam from our team has joined") < response.text.index("Anyone?")
    assert "chatting with Sam" in response.text and "Thinking" not in response.text
    assert "Anyone?" in staff_harness.staff.get_page(f"c/{conversation_id}")
    assert len(claude.requests) == 1


def test_regenerate_after_unseen_takeover_names_assignee(staff_harness, claude):
    response, _ = post_after_unseen_takeover(staff_harness, claude, "retry")
    assert response.status_code == 409 and "Sam has taken over" in response.text
