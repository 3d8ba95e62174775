"""Delivery of staff replies to clients of the JSON API."""

import pytest

from tests.support.app import build_ai_sdk_message, get_error, iter_events


@pytest.fixture
def set_reply_timeout(monkeypatch):
    """Return a setter for the seconds that a stream waits for a staff reply, initially 0."""

    def set_reply_timeout(seconds):
        monkeypatch.setattr("chatapp.web.api.staff_relay.REPLY_TIMEOUT_SECONDS", seconds)

    set_reply_timeout(0)
    return set_reply_timeout


def join_text(events):
    """Return the text of `events`, asserting that the last one terminates the stream."""
    *events, last_event = events
    assert last_event.name in ("complete", "done") or last_event.data == "[DONE]"
    return "".join(event.data.get("text") or event.data.get("delta", "") for event in events)


@pytest.mark.parametrize("protocol", ["agent", "chat", "ai-sdk"])
def test_staff_replies_are_delivered_exactly_once(
    staff_harness, claude, set_reply_timeout, protocol
):
    customer, staff = staff_harness.create_customer(), staff_harness.staff
    stream_path = f"{customer.path}/stream?protocol={protocol}"
    if protocol == "ai-sdk":
        stream_path = "/chat/api/ai-sdk/my chat/stream"

    def send_message(text):
        if protocol == "ai-sdk":
            return iter_events(customer.post_ai_sdk(build_ai_sdk_message(text), buffered=False))
        return iter_events(customer.post(f"messages?protocol={protocol}", text=text))

    claude.reply("Hi")
    assert join_text(send_message("Hello")) == "Hi"
    [conversation_id] = staff.search_inbox()
    staff.take_over(conversation_id)

    # A stream that waits gets both the earlier reply and the one that arrives meanwhile.
    staff.reply(conversation_id, "Sam here.")
    set_reply_timeout(60)
    events = send_message("Help?")
    first_event = next(events)
    staff.reply(conversation_id, "Of course.")
    expected = "Sam from our team has joined the chat.\n\nSam here.\n\nOf course."
    assert join_text([first_event, *events]) == expected

    # After a timeout, the reply is fetched from the stream route.
    set_reply_timeout(0)
    expected = "Your message has gone to Sam, who has not replied yet."
    assert join_text(send_message("Good")) == expected
    staff.reply(conversation_id, "Done.")
    assert join_text(iter_events(customer.http.get(stream_path))) == "Done."
    assert customer.http.get(stream_path).status_code == 204

    # An undelivered reply precedes the next answer.
    staff.reply(conversation_id, "Goodbye.")
    staff.hand_back(conversation_id)
    claude.reply("Welcome.")
    assert join_text(send_message("Thanks")).split("\n\n")[::2] == ["Goodbye.", "Welcome."]


@pytest.mark.usefixtures("set_reply_timeout")
def test_ai_sdk_cannot_regenerate_message_sent_to_staff(staff_harness, claude):
    customer, staff = staff_harness.create_customer(), staff_harness.staff
    claude.reply("Hi")
    customer.post_ai_sdk(build_ai_sdk_message("first"))
    [conversation_id] = staff.search_inbox()
    staff.take_over(conversation_id)
    customer.post_ai_sdk(message := build_ai_sdk_message("second"))
    staff.hand_back(conversation_id)
    response = customer.post_ai_sdk(message, trigger="regenerate-message")
    assert get_error(response) == (409, "nothing_to_retry")
