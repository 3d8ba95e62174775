"""The JSON API's conversation routes, and their input validation."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from chatapp.client import ChatError
from chatapp.testing import Text, ToolCall
from tests.support.app import get_error, on_both_databases
from tests.support.images import build_data_url, create_image


def get_texts(customer):
    return [message["parts"][0]["text"] for message in customer.get_messages()]


def test_python_client_covers_conversation_life_cycle(chat, claude, harness):
    @chat.client_tool(approval="May I look?")
    def get_cart() -> None: ...

    claude.reply(ToolCall("get_cart", id="c"))
    claude.reply("Two mugs.")
    claude.reply("A pair of mugs.")
    client = harness.create_client()
    conversation_id, deltas = client.start(), []
    assert client.send(conversation_id, "Cart?").pending_approval["isClientTool"] is True
    client.resume(
        conversation_id, approved=["c"], client_tool_results={"c": 2}, on_text=deltas.append
    )
    assert "".join(deltas) == "Two mugs."
    regenerated = client.retry(conversation_id)
    assert regenerated.assistant_text == client.watch(conversation_id).assistant_text
    client.stop(conversation_id)
    assert client.messages(conversation_id)[1]["parts"][1]["text"] == "A pair of mugs."
    client.delete(conversation_id)
    with pytest.raises(ChatError, match="404 not_found"):
        client.messages(conversation_id)


@pytest.mark.parametrize(
    ("action", "body", "status_code", "message"),
    [
        ("messages", b"{", 400, "not valid JSON"),
        ("messages", b"\xff", 400, "not valid JSON"),
        ("messages", b"[" * 100_000, 400, "recursion"),
        ("messages", b"[]", 400, "JSON object"),
        ("messages", b"{}", 400, "text: Field required"),
        ("messages", b'{"text": 5}', 400, "text: Input should be a valid string"),
        ("messages", b'{"text": "\\ud800"}', 400, "not valid JSON"),
        ("messages", b'{"text": "a", "id": "\\u0000"}', 400, "id:"),
        ("messages", b'{"text": " \\n"}', 400, "type a question"),
        ("messages", b'{"text": "%s"}' % (b"a" * 8001), 413, "8,000"),
        ("messages", b" " * 1_000_001, 413, "1,000,000"),
        ("messages?protocol=xml", b'{"text": "a"}', 400, "protocol"),
        ("resume", b'{"approved": "a"}', 400, "approved"),
        ("resume", b'{"clientToolResults": [{"toolCallId": "a", "result": NaN}]}', 400, "JSON"),
        ("resume", b'{"approve": ["a"]}', 400, "Expected approved"),
        ("resume", b"{}", 409, "Nothing is waiting"),
        ("retry", b"{}", 409, "latest answer"),
        ("unknown-action", b"{}", 404, "no such path"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_request_error_names_its_cause(customer, action, body, status_code, message):
    response = customer.http.post(f"{customer.path}/{action}", data=body)
    assert response.status_code == status_code and message in response.json["error"]["message"]
    assert customer.get_messages() == []


def test_request_size_limit_exempts_only_photos_of_new_messages(customer):
    photos = [build_data_url(create_image())]
    for padding in (" " * 1_000_000, [";base64,"] * 400_000):
        response = customer.post("messages", text="Look", photos=photos, padding=padding)
        assert get_error(response) == (413, "too_large")
    response = customer.post("retry", photos=[build_data_url(bytes(1_000_000))])
    assert get_error(response) == (413, "too_large")


@on_both_databases
def test_special_characters_round_trip(claude, customer):
    text = "\0 '\"; -- %s {x} \\u0000 \u2028 😀".ljust(8000, "語")
    claude.reply(Text(text, size=3000))
    assert customer.ask(text).assistant_text == text
    assert get_texts(customer) == [text, text]


@on_both_databases
def test_null_byte_in_conversation_id_returns_404(customer):
    assert get_error(customer.http.get("/chat/api/conversations/%00")) == (404, "not_found")


def test_messages_are_complete_and_ordered_across_batches(claude, customer, monkeypatch):
    monkeypatch.setattr("chatapp.web.api.conversations.MESSAGE_BATCH_SIZE", 4)
    claude.script = lambda request: [f"To {request.question}"]
    expected = []
    for question in "01234":
        customer.ask(question)
        expected += [question, f"To {question}"]
        assert get_texts(customer) == expected


@on_both_databases
def test_customer_can_ask_in_two_conversations_concurrently(claude, harness):
    claude.script = lambda request: ["Hi."]
    clients = [harness.create_customer("sam") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            assert all(pool.map(lambda client: client.ask().done, clients))
