"""Stored messages that cannot be decoded."""

import json

import pytest

from chatapp.testing import Thinking, ToolCall
from tests.support.api_client import get_pending_call_id
from tests.support.shop import create_app
from tests.support.waiting import wait_until

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
WHERE_MESSAGE = "WHERE conversation_id = :id AND number = :number"


@pytest.fixture
def harness(create_harness):
    return create_harness(create_app, CHAT_VISITOR_LIMIT=0)


def replace_body(deployment, conversation_id, number, body):
    statement = f"UPDATE chat_messages SET body = CAST(:body AS TEXT) {WHERE_MESSAGE}"
    deployment.execute_sql(statement, body=body, id=conversation_id, number=number)


def load_answer_events(deployment, conversation_id):
    statement = f"SELECT body FROM chat_messages {WHERE_MESSAGE}"
    [(body,)] = deployment.execute_sql(statement, id=conversation_id, number=2)
    return json.loads(body)


def corrupt_answer_event(deployment, conversation_id, index):
    events = load_answer_events(deployment, conversation_id)
    events[index] = {"type": "UnknownEvent"}
    replace_body(deployment, conversation_id, 2, json.dumps(events))


@on_sqlite
def test_conversation_stays_usable_whichever_event_is_corrupt(deployment, harness, claude):
    def create_answered_customer():
        claude.reply(Thinking("Hm."), "Looking.", ToolCall("check_stock", {"sku": "tent"}))
        claude.reply(ToolCall("transfer_to_returns"))
        claude.reply("Three left.")
        customer = harness.create_customer()
        assert customer.ask("Any tents?").done
        return customer

    claude.script = lambda _: ["Yes."]
    events = load_answer_events(deployment, create_answered_customer().conversation_id)
    for index in range(len(events)):
        customer = create_answered_customer()
        corrupt_answer_event(deployment, customer.conversation_id, index)
        question, answer = customer.get_messages()
        assert (question["parts"][0]["text"], answer["status"]) == ("Any tents?", "error")
        assert "Any tents?" in customer.get_page()
        assert customer.run_turn("retry").done and customer.ask("And now?").done


def test_undecodable_body_does_not_affect_later_messages(deployment, customer, claude, caplog):
    claude.script = lambda _: ["Yes."]
    customer.ask("First?")
    customer.ask("Second?")
    bodies = ["", "[]", '[{"type":"Wrote","text":"Out of order"}]', "[" * 5000]
    if deployment.engine.name == "sqlite":  # PostgreSQL rejects invalid UTF-8.
        bodies.append(b'["\xff"]')
    for body in bodies:
        replace_body(deployment, customer.conversation_id, 1, body)
        replace_body(deployment, customer.conversation_id, 2, body)
        assert customer.get_messages()[2]["parts"][0]["text"] == "Second?"
        assert "Second?" in customer.get_page()
        assert customer.ask("More?").done
    assert caplog.text.count(f"conversation={customer.conversation_id} message=2 is corrupt") == 1


@on_sqlite
def test_corrupt_pause_rejects_approval_but_allows_new_message(deployment, customer, claude):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    call_id = get_pending_call_id(customer.ask("Cancel it"))
    corrupt_answer_event(deployment, customer.conversation_id, -1)
    assert customer.post("resume", approved=[call_id]).status_code >= 400
    customer.stop()
    claude.reply("Hello again.")
    assert customer.ask("Hello?").done


def test_corrupt_answer_does_not_block_recovery_of_others(deployment, harness, monkeypatch):
    monkeypatch.setattr("chatapp.agent.recovery.GRACE_SECONDS", 0)
    conversation_ids = sorted(
        harness.seed_conversation("Hi", finish_reason=None, columns={"answer_due_at": 0})
        for _ in range(3)
    )
    replace_body(deployment, conversation_ids[1], 2, "[{}]")
    harness.runtime.worker.start()
    wait_until(
        lambda: all(harness.load_conversation(id).answer_due_at is None for id in conversation_ids)
    )
    finish_reasons = [harness.load_messages(id)[-1].finish_reason for id in conversation_ids]
    assert finish_reasons == ["interrupted", "failed", "interrupted"]
