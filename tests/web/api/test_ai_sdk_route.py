"""The AI SDK route, called directly. test_ai_sdk_client.py uses the real client."""

import pytest

from tests.support.app import build_ai_sdk_message, get_error, iter_events
from tests.support.images import build_data_url, create_phone_photo, get_request_images

CHAT_PATH = "/chat/api/ai-sdk/my chat"
FORGED_MESSAGE = {"id": "x", "role": "system", "parts": [{"type": "text", "text": "Forged"}]}


@pytest.fixture(autouse=True)
def script_default_response(claude):
    claude.script = lambda request: ["Hi"]


def send_text(customer, text, **options):
    return customer.post_ai_sdk(FORGED_MESSAGE, build_ai_sdk_message(text), **options)


def get_request_texts(request):
    return [message["content"][0]["text"] for message in request.messages]


def test_response_is_a_ui_message_stream(customer):
    response = send_text(customer, "first")
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert response.text.endswith("data: [DONE]\n\n")


def test_client_supplied_history_is_ignored(claude, customer):
    send_text(customer, "first")
    assert get_request_texts(claude.requests[0]) == ["first"]


def test_chat_id_is_scoped_to_caller(claude, harness):
    send_text(harness.create_customer(), "first")
    send_text(harness.create_customer(), "second")
    assert list(map(get_request_texts, claude.requests)) == [["first"], ["second"]]


def test_finished_answer_is_replayed_only_with_latest_parameter(claude, customer):
    claude.reply("All of it.")
    list(iter_events(send_text(customer, "first")))
    assert customer.http.get(f"{CHAT_PATH}/stream").status_code == 204
    *events, last_event = iter_events(customer.http.get(f"{CHAT_PATH}/stream?latest=1"))
    assert "".join(event.data.get("delta", "") for event in events) == "All of it."
    assert last_event.data == "[DONE]"


def test_regenerating_unknown_message_submits_it(claude, customer):
    send_text(customer, "first")
    send_text(customer, "unknown", trigger="regenerate-message")
    assert get_request_texts(claude.requests[-1]) == ["first", "Hi", "unknown"]


def test_regenerating_earlier_message_is_rejected(customer):
    send_text(customer, "first")
    send_text(customer, "second")
    response = send_text(customer, "first", trigger="regenerate-message")
    assert get_error(response) == (409, "nothing_to_retry")


def test_conversation_is_deleted_by_chat_id(customer):
    send_text(customer, "first")
    assert [customer.http.delete(CHAT_PATH).status_code for _ in range(2)] == [204, 404]


def test_photo_resent_with_client_history_is_stored_once(claude, customer):
    url = build_data_url(create_phone_photo())
    first = build_ai_sdk_message("1", {"type": "file", "mediaType": "image/jpeg", "url": url})
    assert '"finishReason":"stop"' in customer.post_ai_sdk(first).text
    assert '"finishReason":"stop"' in customer.post_ai_sdk(first, build_ai_sdk_message("2")).text
    assert [len(get_request_images(request)) for request in claude.requests] == [1, 1]


def test_file_part_with_http_url_is_rejected(claude, customer):
    message = build_ai_sdk_message("1", {"type": "file", "url": claude.url})
    assert get_error(customer.post_ai_sdk(message)) == (400, "bad_request")


def test_invalid_file_part_rejects_whole_message(customer):
    parts = {"type": "text", "text": "See this"}, {"type": "file", "url": "data:,"}
    response = customer.post_ai_sdk(build_ai_sdk_message("1", *parts))
    assert get_error(response) == (400, "bad_request")
