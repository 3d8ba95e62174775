"""Failed answers, automatic retries, and the customer's Retry and Regenerate."""

from dataclasses import replace

import pytest

from chatapp.testing import Drop, Fail, Thinking, ToolCall, Wait

pytestmark = pytest.mark.usefixtures("short_retry_backoff")

with_transient_failures = pytest.mark.parametrize(
    "failure",
    [[Fail(529)], [Fail(429)], [Fail(500)], [Thinking("a"), Fail()], [Drop()], [Drop(clean=False)]],
)


@with_transient_failures
def test_transient_failure_before_text_is_retried_silently(claude, customer, failure):
    for response in (failure, failure, ["Fine."]):
        claude.reply(*response)
    assert customer.ask().assistant_text == "Fine."
    assert len(claude.requests) == 3


@with_transient_failures
def test_third_transient_failure_fails_answer(claude, customer, failure):
    for _ in range(3):
        claude.reply(*failure)
    assert customer.ask().error["retryable"] is True
    assert len(claude.requests) == 3


@pytest.mark.parametrize("failure", [Fail(message="secret detail"), Drop(), Drop(clean=False)])
def test_retry_replaces_attempt_that_failed_after_text(claude, customer, failure):
    claude.reply("Half an", failure)
    turn = customer.ask()
    assert (turn.assistant_text, turn.error["retryable"]) == ("Half an", True)
    page = customer.get_page()
    assert ">Retry<" in page and "secret detail" not in page

    claude.reply("Whole.")
    assert customer.run_turn("retry").assistant_text == "Whole."
    [_, answer] = customer.get_messages()
    assert answer["parts"] == [{"type": "text", "text": "Whole."}]
    assert claude.requests[1].messages == claude.requests[0].messages


@pytest.mark.parametrize(
    ("failure", "hint"),
    [
        (Fail(401), "ANTHROPIC_API_KEY"),
        (Fail(404), "CHAT_MODEL"),
        (Fail(429, error_code="enforced_spend_limit_reached"), "spend limit"),
    ],
)
def test_permanent_failure_is_logged_and_not_retried(claude, customer, caplog, failure, hint):
    claude.reply(failure)
    assert customer.ask().error["retryable"] is False
    assert len(claude.requests) == 1
    page = customer.get_page()
    assert ">Retry<" in page  # The operator may have fixed the cause since.
    assert hint in caplog.text and hint not in page


def test_long_retry_after_fails_answer_immediately(claude, customer):
    claude.reply(Fail(429, retry_after=3600))
    assert customer.ask().error["retryable"] is True
    assert len(claude.requests) == 1


def test_blank_answer_is_a_retryable_failure(claude, customer):
    claude.reply(Thinking("hm"), " \n")
    assert customer.ask().error["retryable"] is True
    claude.reply("Next")
    assert customer.ask().done


def test_retry_and_regenerate_repeat_only_the_last_step(chat, claude, customer):
    runs = []

    @chat.tool
    def charge_card() -> str:
        runs.append(True)
        return "charged"

    claude.reply(Thinking("first"), "One moment.", ToolCall("charge_card"))
    claude.reply("Bro", Fail())
    claude.reply("Charged.")
    claude.reply("Charged, again in other words.")
    customer.ask()
    customer.run_turn("retry")
    turn = customer.run_turn("retry")
    assert turn.assistant_text == "One moment.Charged, again in other words."
    assert len(runs) == 1
    assert claude.requests[3].messages == claude.requests[1].messages
    assert claude.requests[3].messages[1]["content"][0]["type"] == "thinking"


def test_unserializable_event_fails_only_its_own_answer(chat, claude, harness, gate):
    @chat.tool
    def show_card() -> None: ...

    chat.tools["show_card"] = replace(chat.tools["show_card"], card=object())
    unaffected, affected = harness.create_customer(), harness.create_customer()
    claude.reply("Still", Wait(gate), " here")
    unaffected.start_turn(until="text")
    claude.reply(ToolCall("show_card"))
    assert "went wrong" in affected.ask().error["message"]
    gate.set()
    assert unaffected.watch().done
    assert unaffected.get_last_message()["parts"][0]["text"] == "Still here"
