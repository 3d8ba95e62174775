"""Requests for a person: routing to staff or the helpdesk, and delivery through the job queue."""

import email
import email.policy
from unittest.mock import patch

import pytest
from aiosmtpd.controller import Controller

from chatapp import Undeliverable
from chatapp.db import jobs
from chatapp.desk.tickets import dequeue_delivered_tickets
from chatapp.testing import Finish, ToolCall
from tests.support.app import build_bearer_header, on_both_databases
from tests.support.services import find_free_port
from tests.support.waiting import wait_until

EMAIL = "lee@example.com"
METRICS_TOKEN = "metrics-token"
PUBLIC_URL = "https://shop.example/chat"


def connect_helpdesk(harness):
    """Return the list that receives the tickets of `harness`."""
    tickets = []
    harness.runtime.helpdesk = tickets.append
    return tickets


def start_conversation(harness, claude, customer_id=None):
    customer = harness.create_customer(customer_id)
    claude.reply("I cannot help.")
    customer.ask("My tent leaks")
    return customer


def post_escalation(customer, **form):
    return customer.http.post("/chat/person", data={"email": EMAIL, "note": "Hm"} | form)


def get_escalation_form(customer):
    return customer.http.get("/chat/person", headers={"Chat-Seen": "..0"}).text


def mark_staff_online(harness):
    harness.staff.get_page()


def dequeue_delivered_escalations(harness):
    """Run the job that takes conversations with a delivered ticket out of the staff queue."""
    with patch("chatapp.desk.tickets.QUEUE_RETENTION_SECONDS", 0):
        dequeue_delivered_tickets(harness.database)


def is_waiting(harness, customer):
    return bool(harness.load_conversation(customer.conversation_id).waiting_since)


def get_metrics_text(harness):
    headers = build_bearer_header(METRICS_TOKEN)
    return harness.app.test_client().get("/chat/metrics", headers=headers).text


def test_escalation_creates_ticket_when_staff_are_offline(create_harness, staff_chat, claude):
    @staff_chat.tool
    def check_stock(product_id: str) -> dict:
        return {"in_stock": True, "sizes": ["S", "M"]}

    harness = create_harness(staff_chat, CHAT_PUBLIC_URL=PUBLIC_URL)
    tickets, customer = connect_helpdesk(harness), harness.create_customer("7", "ada@example.com")
    claude.reply(ToolCall("check_stock", {"product_id": "tent"}))
    claude.reply("We have it.")
    customer.ask("Do you have the tent?")
    assert "Nobody from our team is online" in customer.get_page()
    assert post_escalation(customer, email="").status_code == 400
    post_escalation(customer)
    [ticket] = wait_until(lambda: tickets)
    assert (ticket.question, ticket.customer.email) == ("Do you have the tent?", "ada@example.com")
    assert ticket.link == f"{PUBLIC_URL}/staff/c/{customer.conversation_id}"
    tool_line = "Check stock (product id: tent). Done.\n  Result: in stock: yes, sizes: S; M"
    assert tool_line in ticket.transcript and " UTC] Customer:" in ticket.transcript
    assert f"will reply to {EMAIL}" in customer.get_page()


@pytest.mark.parametrize("transport_name", [None, "helpdesk", "reply_mailer"])
def test_form_asks_for_email_only_if_mail_can_be_sent(staff_harness, claude, transport_name):
    if transport_name:
        setattr(staff_harness.runtime, transport_name, [].append)
    customer = start_conversation(staff_harness, claude)
    mark_staff_online(staff_harness)
    form = get_escalation_form(customer)
    assert "Someone from our team is online" in form
    assert ("Leave your email address" in form) == bool(transport_name)
    assert ('type="email"' in customer.get_page()) == bool(transport_name)


@on_both_databases
def test_escalation_falls_back_to_helpdesk_after_staff_timeout(staff_harness, claude):
    tickets = connect_helpdesk(staff_harness)
    customer = start_conversation(staff_harness, claude, "7")
    mark_staff_online(staff_harness)
    assert "Someone from our team is online" in get_escalation_form(customer)
    form = {"email": EMAIL, "note": "Hm"}
    customer.http.post("/chat/person", data=form, base_url="http://elsewhere")
    assert "Waiting for a person" in customer.get_page()
    with staff_harness.database.read() as db:
        assert jobs.count_jobs(db, "ticket") == 0

    claude.reply("They may be busy.")
    customer.ask("Is anybody going to come at all?")
    staff_harness.expire_staff_deadline(customer.conversation_id)
    [ticket] = wait_until(lambda: tickets)
    assert (ticket.question, ticket.note, ticket.customer.id) == ("My tent leaks", "Hm", "7")
    assert "going to come" in ticket.transcript
    # The link has the host name of the staff's requests, not the customer's.
    assert ticket.link == f"http://localhost/chat/staff/c/{customer.conversation_id}"
    page = customer.get_page()
    assert "nobody could join" in page and "Waiting for a person" not in page

    def has_left_queue():
        dequeue_delivered_escalations(staff_harness)
        return not is_waiting(staff_harness, customer)

    wait_until(has_left_queue)


def test_escalation_without_helpdesk_stays_queued_and_promises_no_mail(staff_harness, claude):
    customer = start_conversation(staff_harness, claude)
    assert claude.requests[0].tools == ["offer_person"]
    post_escalation(customer)
    dequeue_delivered_escalations(staff_harness)
    assert is_waiting(staff_harness, customer)
    page = customer.get_page()
    assert "answer later in this chat" in page and "will reply" not in page


def test_escalation_is_not_offered_without_staff_or_helpdesk(claude, customer):
    claude.reply("Hi")
    customer.ask()
    assert claude.requests[0].tools == [] and "Talk to a person" not in customer.get_page()


def test_escalation_is_deduplicated_by_form_id_until_next_message(staff_harness, claude):
    tickets, customer = connect_helpdesk(staff_harness), start_conversation(staff_harness, claude)
    for form_id in ("first", "first", "second"):
        post_escalation(customer, id=form_id)
    claude.reply("Still no.")
    customer.ask("And now?")
    post_escalation(customer, id="second")
    wait_until(lambda: len(tickets) == 3)
    assert len({ticket.id for ticket in tickets}) == 3
    assert customer.get_page().count("You asked for a person") == 3


def test_rate_limited_question_is_included_without_javascript(create_harness, staff_chat, claude):
    harness = create_harness(staff_chat, CHAT_VISITOR_LIMIT=1)
    tickets, customer = connect_helpdesk(harness), start_conversation(harness, claude)
    question = "And where is my refund?"
    response = customer.http.post("/chat/ask", data={"id": "q", "text": question})
    assert f'name="question" value="{question}"' in response.text
    for _ in range(2):
        post_escalation(customer, id="f", question=question, question_id="q")
    [ticket] = wait_until(lambda: tickets)
    assert ticket.question == question
    assert customer.get_page().count(question) == 1


@pytest.mark.parametrize("has_staff", [False, True])
def test_helpdesk_limit_caps_tickets_in_total_and_per_ip_address(
    create_harness, chat, staff_chat, has_staff
):
    harness = create_harness(staff_chat if has_staff else chat, CHAT_HELPDESK_LIMIT=8)
    tickets = connect_helpdesk(harness)

    def escalate_from(ip_address):
        customer = harness.create_customer(ip_address=ip_address)
        return post_escalation(customer).text + customer.get_page()

    same_ip_pages = [escalate_from("203.0.113.1") for _ in range(8)]
    other_ip_pages = [escalate_from(f"198.51.{network}.1") for network in range(5)]
    assert ["will reply to" in page for page in same_ip_pages] == [True] * 5 + [False] * 3
    assert ["will reply to" in page for page in other_ip_pages] == [True] * 3 + [False] * 2
    assert ("answer later in this chat" if has_staff else "was not sent") in other_ip_pages[-1]
    wait_until(lambda: len(tickets) == 8)


@on_both_databases
def test_undeliverable_ticket_is_kept_for_retry_without_blocking_queue(
    create_harness, staff_chat, claude, caplog
):
    harness = create_harness(staff_chat, CHAT_METRICS_TOKEN=METRICS_TOKEN)
    tickets, errors = [], [Undeliverable(f"550 <{EMAIL}> is refused")]

    def deliver_ticket(ticket):
        if errors:
            raise errors.pop()
        tickets.append(ticket)

    with harness.database.write() as db:
        jobs.enqueue_job(db, "ticket", "corrupt", '{"id": ', conversation_id="deleted", delay=-60)
    harness.runtime.helpdesk = deliver_ticket
    failed, delivered = start_conversation(harness, claude), start_conversation(harness, claude)
    post_escalation(failed)
    post_escalation(delivered)
    [ticket] = wait_until(lambda: tickets)
    assert ticket.conversation_id == delivered.conversation_id

    failed_id = failed.conversation_id
    assert "couldn’t confirm" in failed.get_page()
    assert "550 &lt;(an address)&gt; is refused" in harness.staff.get_page(f"c/{failed_id}")
    assert "undeliverable" in caplog.text and "lee@" not in caplog.text
    assert "chat_undeliverable 2" in get_metrics_text(harness)
    assert f"{failed_id}  to the helpdesk  550" in harness.run_cli("outbox", "list").output
    harness.run_cli("outbox", "retry")
    wait_until(lambda: len(tickets) == 2)
    assert tickets[1].conversation_id == failed_id


@on_both_databases
def test_ticket_is_mailed_despite_spent_budget_smtp_outage_and_restart(
    create_harness, claude, caplog
):
    port, envelopes = find_free_port(), []
    settings = {
        "CHAT_SMTP_URL": f"smtp://127.0.0.1:{port}",
        "CHAT_HELPDESK_EMAIL": "desk@shop.example",
        "CHAT_DAILY_TOKENS": 50_000,
    }
    harness = create_harness(**settings)
    customer = harness.create_customer()
    claude.reply("I cannot help.", Finish(input_tokens=5_000))
    customer.ask("My tent leaks")
    assert claude.requests[0].tools == ["offer_person"]

    form = {"id": "form", "note": "Soon\nBcc: x@y.example"}
    assert post_escalation(customer, **form, email=f"{EMAIL}\nBcc: x@y.example").status_code == 400
    assert [post_escalation(customer, **form).status_code for _ in range(2)] == [303, 303]
    wait_until(lambda: "failed: ConnectionRefusedError" in caplog.text)
    harness.close()

    class RecordingHandler:
        async def handle_DATA(self, server, session, envelope):
            envelopes.append(envelope)
            return "250 OK"

    smtp_server = Controller(RecordingHandler(), hostname="127.0.0.1", port=port)
    smtp_server.start()
    try:
        restarted = create_harness(**settings, CHAT_METRICS_TOKEN=METRICS_TOKEN)
        wait_until(lambda: "chat_undelivered_requests 0" in get_metrics_text(restarted))
    finally:
        smtp_server.stop()
    [envelope] = envelopes
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.rcpt_tos, message["Bcc"]) == (["desk@shop.example"], None)
    assert message["Reply-To"] == EMAIL
    assert "My tent leaks" in message.get_content() and "I cannot help." in message.get_content()


def test_unacknowledged_staff_replies_are_mailed_in_one_message(staff_harness, claude, monkeypatch):
    mails = []
    staff_harness.runtime.mail_replies_with(mails.append)
    customer, staff = start_conversation(staff_harness, claude), staff_harness.staff
    conversation_id = customer.conversation_id
    customer.http.post("/chat/person?lang=de", data={"email": EMAIL})
    staff.take_over(conversation_id)
    staff.reply(conversation_id, "Seen")
    message_number = staff_harness.load_messages(conversation_id)[-1].number
    customer.http.post(f"/chat/received/{conversation_id}/{message_number}")
    customer.http.post("/chat/new")
    staff.reply(conversation_id, "Missed")
    monkeypatch.setattr("chatapp.desk.replies.MAIL_DELAY_SECONDS", 0)
    staff.reply(conversation_id, "Missed too")
    [mail] = wait_until(lambda: mails)
    assert mail.email == EMAIL
    assert mail.subject == "Kundenservice: Sam hat auf Ihren Chat geantwortet"
    assert mail.text.startswith("Sam:\nMissed\n\nSam:\nMissed too\n\n")
    assert "Missed too" in customer.get_page()


def test_search_indexes_escalation_input_but_not_metadata(create_harness, staff_chat, claude):
    harness = create_harness(staff_chat, CHAT_PUBLIC_URL=PUBLIC_URL)
    customer = start_conversation(harness, claude)
    post_escalation(customer, note="Please hurry")
    for query in "hurry", EMAIL:
        assert harness.staff.search_inbox(query) == [customer.conversation_id]
    for query in "staff", "shop", "chat", "https", "en":  # From the stored link and locale.
        assert harness.staff.search_inbox(query) == []


def test_ticket_link_ignores_customers_host_header(staff_harness):
    tickets, http = connect_helpdesk(staff_harness), staff_harness.create_customer().http
    http.post("/chat/person", data={"email": EMAIL}, base_url="http://elsewhere.example")
    [ticket] = wait_until(lambda: tickets)
    assert ticket.link is None


@pytest.mark.parametrize("invalid_email", ["a..b@x.example", "a.@x.example", "+a@x.example", "a@x"])
def test_invalid_email_is_rejected(staff_harness, invalid_email):
    connect_helpdesk(staff_harness)
    assert post_escalation(staff_harness.create_customer(), email=invalid_email).status_code == 400
