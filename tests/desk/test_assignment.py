"""Taking over a conversation, replying, and handing it back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatapp.desk import audit_log
from chatapp.testing import ToolCall
from tests.support.app import get_error, on_both_databases
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def disable_reply_wait(monkeypatch):
    monkeypatch.setattr("chatapp.web.api.staff_relay.REPLY_TIMEOUT_SECONDS", 0)


@pytest.fixture
def assigned_customer(staff_harness, claude):
    """Return a customer whose conversation Sam took over after one answer."""
    customer = staff_harness.create_customer()
    claude.reply("I don't know.")
    customer.ask("Where is my tent?")
    staff_harness.staff.take_over(customer.conversation_id)
    return customer


@on_both_databases
def test_model_is_not_called_during_assignment(assigned_customer, claude):
    assert "has gone to Sam" in assigned_customer.ask("Hello Sam").assistant_text
    assert get_error(assigned_customer.post("retry")) == (409, "held")
    assert len(claude.requests) == 1


@on_both_databases
def test_duplicate_reply_is_stored_once_with_its_author(staff_harness, assigned_customer):
    assigned_customer.ask("Hello Sam")
    for _ in range(2):
        staff_harness.staff.reply(assigned_customer.conversation_id, "On Friday.", id="same")
    conversation = assigned_customer.http.get(assigned_customer.path).json
    assert conversation["staff"] == {"name": "Sam"}
    authors = [message.get("staff") for message in conversation["messages"]]
    assert authors == [None, None, None, {"name": "Sam"}]


@on_both_databases
def test_model_history_attributes_staff_reply(staff_harness, assigned_customer, claude):
    assigned_customer.ask("Hello Sam")
    staff_harness.staff.reply(assigned_customer.conversation_id, "It ships on Friday.")
    assigned_customer.get_messages()  # Otherwise the next stream starts with the unread reply.
    staff_harness.staff.hand_back(assigned_customer.conversation_id)
    claude.reply("Friday.")
    assert assigned_customer.ask("When?").assistant_text == "Friday."
    *_, question, reply, _ = map(json.dumps, claude.requests[1].messages)
    assert "Hello Sam" in question
    assert "Sam of the shop's staff" in reply and "Friday" in reply


@on_both_databases
def test_staff_actions_are_audited_once(staff_harness, assigned_customer):
    conversation_id = assigned_customer.conversation_id
    for _ in range(2):
        staff_harness.staff.reply(conversation_id, "On Friday.", id="same")
    staff_harness.staff.hand_back(conversation_id)
    with staff_harness.database.read() as db:
        actions = [
            entry.action for entry in audit_log.list_conversation_entries(db, conversation_id)
        ]
    assert actions == ["took over", "replied", "handed back"]


def test_takeover_cancels_pending_approval(staff_chat, staff_harness, claude):
    runs = []

    @staff_chat.tool(approval="Cancel it?")
    def cancel_order() -> None:
        runs.append(True)

    customer, staff = staff_harness.create_customer(), staff_harness.staff
    claude.reply(ToolCall("cancel_order", id="cancel"))
    assert customer.ask().awaiting == "approval"
    staff_page = staff.get_page(f"c/{customer.conversation_id}")
    assert "Waiting for approval" in staff_page and 'name="approved"' not in staff_page
    staff.take_over(customer.conversation_id)
    assert get_error(customer.post("resume", approved=["cancel"])) == (409, "held")
    staff.hand_back(customer.conversation_id)
    assert get_error(customer.post("resume", approved=["cancel"])) == (409, "not_waiting")
    page = customer.get_page()
    assert not runs and "nothing was done" in page and "Declined" not in page


@on_both_databases
def test_exactly_one_concurrent_takeover_succeeds(staff_harness):
    conversation_id, names = staff_harness.seed_conversation("Hello"), ["Ann", "Bo", "Cy"]

    def post_takeover(name):
        return staff_harness.create_staff(name).post(f"c/{conversation_id}/take-over").status_code

    with ThreadPoolExecutor(len(names)) as pool:
        status_codes = list(pool.map(post_takeover, names))
    assignee = staff_harness.load_conversation(conversation_id).staff_name
    assert assignee in names
    assert status_codes == [303 if name == assignee else 409 for name in names]


@on_both_databases
def test_only_assignee_can_reply_or_hand_back(staff_harness, assigned_customer):
    colleague, path = staff_harness.create_staff("Kim"), f"c/{assigned_customer.conversation_id}"
    response = colleague.post(f"{path}/reply", text="My draft")
    assert response.status_code == 409
    assert "Sam has taken over" in response.text and "My draft" in response.text
    assert colleague.post(f"{path}/hand-back").status_code == 409


@on_both_databases
def test_colleague_can_replace_named_assignee(staff_harness, assigned_customer):
    path = f"c/{assigned_customer.conversation_id}/take-over"
    assert staff_harness.create_staff("Kim").post(path, instead_of="sam").status_code == 303


def test_only_assignee_can_renew_assignment(staff_harness, assigned_customer):
    conversation_id = assigned_customer.conversation_id

    def load_deadline():
        return staff_harness.load_conversation(conversation_id).status_due_at

    deadline = load_deadline()
    staff_harness.create_staff("Kim").post(f"c/{conversation_id}/keep")
    assert load_deadline() == deadline
    staff_harness.staff.post(f"c/{conversation_id}/keep")
    assert load_deadline() > deadline


def test_expired_assignment_returns_conversation_to_queue(staff_harness, assigned_customer, claude):
    conversation_id = assigned_customer.conversation_id
    staff_harness.expire_staff_deadline(conversation_id)
    wait_until(lambda: staff_harness.load_conversation(conversation_id).waiting_since)
    assert "Sam is no longer in the chat" in assigned_customer.get_page()
    assert staff_harness.staff.post(f"c/{conversation_id}/reply", text="Back").status_code == 409
    claude.reply("I am back.")
    assert assigned_customer.ask().assistant_text == "I am back."
