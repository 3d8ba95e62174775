"""The transfer of a guest's conversation to the customer who signs in."""

import pytest

from chatapp.conversations import queries
from chatapp.web.tokens import compute_keyed_hash
from tests.support.app import (
    IDENTITY_SECRET,
    build_ai_sdk_message,
    build_bearer_header,
    get_error,
    on_both_databases,
    sign_identity,
)

pytestmark = on_both_databases


@pytest.fixture
def harness(create_harness, claude):
    claude.script = lambda request: ["Hi."]
    return create_harness(CHAT_IDENTITY_SECRET=IDENTITY_SECRET)


@pytest.fixture
def guest(harness):
    guest = harness.create_customer()
    guest.ask("My tent leaks")
    return guest


def sign_in(guest, identity=None):
    return guest.http.post("/chat/api/visitors", json={"identity": identity or sign_identity()})


def send_ai_sdk_question(claude, customer, text, headers=None):
    """Send `text`, and return the questions in the resulting model request."""
    response = customer.post_ai_sdk(build_ai_sdk_message(text), headers=headers)
    assert response.status_code == 200, response.text
    history = str(claude.requests[-1].messages)
    return [question for question in ("Alpha", "Beta", "Gamma") if question in history]


def test_guest_conversation_becomes_customers_current_conversation(harness, guest):
    customer = harness.create_customer("42")
    customer.ask("An older question")
    headers = build_bearer_header(sign_in(guest).json["token"])
    assert guest.http.get(guest.path, headers=headers).status_code == 200
    assert "My tent leaks" in customer.get_page() and len(customer.get_messages()) == 2
    assert get_error(guest.http.get(guest.path)) == (404, "not_found")
    assert "My tent leaks" not in guest.get_page()


def test_conversation_idle_for_over_30_minutes_is_not_transferred(harness, guest):
    harness.age_conversations(1801)
    sign_in(guest)
    assert "My tent leaks" not in harness.create_customer("42").get_page()
    assert len(guest.get_messages()) == 2


def test_rejected_identity_transfers_nothing(guest):
    assert "expired" not in sign_in(guest, sign_identity("x" * 32)).json["error"]
    assert sign_in(guest, sign_identity(exp=1)).json["error"]["expired"] is True
    assert len(guest.get_messages()) == 2


def test_conversation_is_not_transferred_between_customers(harness):
    customer = harness.create_customer("42")
    customer.ask()
    headers = build_bearer_header(sign_in(harness.create_customer()).json["token"])
    body = {"identity": sign_identity(sub="43")}
    harness.app.test_client().post("/chat/api/visitors", json=body, headers=headers)
    assert len(customer.get_messages()) == 2


def test_host_login_transfers_conversation_of_guest_cookie(harness):
    http = harness.app.test_client()
    http.get("/chat/")
    http.post("/chat/ask", data={"text": "My tent leaks"})
    assert "My tent leaks" in http.get("/chat/", headers={"X-Customer": "sam"}).text
    assert "My tent leaks" not in http.get("/chat/").text


@pytest.mark.parametrize("method", ["identity", "host login"])
def test_ai_sdk_chat_id_survives_sign_in(harness, claude, guest, method):
    send_ai_sdk_question(claude, guest, "Alpha")
    headers = {"X-Customer": "42"}
    if method == "identity":
        headers = build_bearer_header(sign_in(guest).json["token"])
    assert send_ai_sdk_question(claude, guest, "Beta", headers) == ["Alpha", "Beta"]
    assert send_ai_sdk_question(claude, harness.create_customer("43"), "Gamma") == ["Gamma"]


def test_guest_token_starts_new_conversation_under_transferred_ai_sdk_chat_id(claude, guest):
    send_ai_sdk_question(claude, guest, "Alpha")
    sign_in(guest)
    assert send_ai_sdk_question(claude, guest, "Beta") == ["Beta"]
    assert send_ai_sdk_question(claude, guest, "Gamma") == ["Beta", "Gamma"]


def test_ai_sdk_chat_id_resolves_to_conversation_from_earlier_release(harness, claude):
    conversation_id = compute_keyed_hash(harness.runtime, "ai-sdk", "customer:42", "my chat")
    with harness.database.write() as db:
        queries.insert_conversation(db, conversation_id, "customer:42")
    send_ai_sdk_question(claude, harness.create_customer("42"), "Alpha")
    assert harness.load_messages(conversation_id)[0].text == "Alpha"


def test_deleting_ai_sdk_chat_id_deletes_guest_and_customer_conversations(claude, guest):
    login_headers = {"X-Customer": "42", "Authorization": ""}
    send_ai_sdk_question(claude, guest, "Alpha", login_headers)
    send_ai_sdk_question(claude, guest, "Beta")
    sign_in(guest)
    assert guest.http.delete("/chat/api/ai-sdk/my chat", headers=login_headers).status_code == 204
    assert send_ai_sdk_question(claude, guest, "Gamma", login_headers) == ["Gamma"]
