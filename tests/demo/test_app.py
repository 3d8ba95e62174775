"""Restarts, settings from the environment, and access to the inbox."""

import email
import email.policy
import re

import pytest
from aiosmtpd.controller import Controller

from chatapp.demo.messages import MESSAGES
from tests.demo.helpers import Conversation
from tests.support.services import find_free_port
from tests.support.waiting import wait_until


def test_cancellation_survives_restart(start_demo):
    conversation = Conversation(start_demo(), "sam")
    conversation.ask("Cancel order 1002")
    assert "**$79.00** is refunded" in conversation.submit_decision()

    demo = start_demo()
    conversation = Conversation(demo, "sam")
    assert "already been cancelled" in conversation.ask("Cancel order 1002")
    assert not conversation.turn.pending_approval
    assert "Approve cancel_order 1002?" in Conversation(demo, "other").ask("Cancel order 1002")


def test_question_after_expired_approval_is_answered(start_demo):
    conversation = Conversation(start_demo(CHAT_APPROVAL_SECONDS="0.01"))
    conversation.ask("Cancel order 1002")
    wait_until(lambda: "No response came" in str(conversation.client.messages(conversation.id)))
    assert "Next day" in conversation.ask("Compare the delivery options")


def test_production_data_settings_are_ignored(start_demo, tmp_path, caplog):
    production_database = tmp_path / "instance/chat.db"
    demo = start_demo(
        CHAT_DATABASE_URL=f"sqlite:///{production_database}",
        CHAT_ORDERS="orders.csv",
        CHAT_WOOCOMMERCE_URL="http://127.0.0.1:1",
    )
    assert "FH44719920" in Conversation(demo).ask("Where is my order?")
    assert not production_database.exists()
    assert "The demo ignores CHAT_DATABASE_URL" in caplog.text


@pytest.mark.parametrize(
    "remote_options",
    [
        {"environ_overrides": {"REMOTE_ADDR": "203.0.113.7"}},
        {"environ_overrides": {"REMOTE_ADDR": "172.17.0.1"}},
        {"environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"}},
        {"headers": {"X-Forwarded-For": "127.0.0.1"}},
        {"base_url": "http://demo.example"},
    ],
)
def test_remote_inbox_access_requires_key(demo, remote_options):
    client = demo.app.test_client()
    assert client.get("/chat/staff/").status_code == 200
    assert "/chat/staff/" in client.get("/").text

    assert client.get("/chat/staff/", **remote_options).status_code == 403
    assert "/chat/staff/" not in client.get("/", **remote_options).text
    assert client.get("/inbox?key=é", **remote_options).status_code == 403
    client.get(f"/inbox?key={demo.app.config['DEMO_STAFF_KEY']}", **remote_options)
    assert client.get("/chat/staff/", **remote_options).status_code == 200


def test_storefront_language_is_stored_in_cookie(demo):
    client = demo.app.test_client()
    client.get("/?lang=de")
    assert MESSAGES["de"]["about_tent"] in client.get("/products/tent?lang=xx").text


def request_escalation(app):
    client = app.test_client()
    form = client.get("/chat/").text
    request_id = re.search(r'<dialog id="person".*?name="id" value="(.*?)"', form, re.S)[1]
    client.post(
        "/chat/person", data={"id": request_id, "email": "kim@example.com", "note": "Torn tent"}
    )
    return client.get("/chat/").text


def test_escalation_without_smtp_promises_no_email(demo):
    page = request_escalation(demo.app)
    assert "Torn tent" in page
    assert "will reply" not in page and "by email" not in page


class RecordingSmtpHandler:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
        return "250 OK"


def test_escalation_with_smtp_sends_email(start_demo):
    handler, port = RecordingSmtpHandler(), find_free_port()
    server = Controller(handler, "127.0.0.1", port, server_hostname="mx")
    demo = start_demo(
        CHAT_SMTP_URL=f"smtp://127.0.0.1:{port}", CHAT_HELPDESK_EMAIL="help@shop.example"
    )
    server.start()
    demo.callback(server.stop)
    assert "will reply to kim@example.com" in request_escalation(demo.app)
    wait_until(lambda: handler.messages)
    assert "Torn tent" in handler.messages[-1].get_content()
