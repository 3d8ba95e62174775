import pytest

from chatapp.conversations import events as e
from chatapp.conversations import transitions
from chatapp.conversations.answer import TextPart
from chatapp.conversations.messages import StaffReply, SystemMessage, decode_message, encode_message
from chatapp.conversations.participants import Staff
from tests.conversations.builders import (
    DONE,
    METADATA,
    STEP,
    build_answer,
    build_question,
    build_text_step,
    build_tool_step,
)


def test_event_list_is_independent_of_delta_boundaries():
    assert (
        build_answer(STEP, *map(e.TextDelta, "Hi there")).events
        == build_answer(STEP, e.TextDelta("Hi there")).events
    )


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ((), "submitted"),
        ((STEP,), "thinking"),
        ((STEP, e.TextDelta("Hi")), "streaming"),
        ((*build_tool_step(approval="Sure?"), e.AnswerPaused({"c": 9})), "waiting"),
        ((*build_text_step("Hi"), DONE), "done"),
        ((STEP, e.AnswerFinished("stopped")), "stopped"),
        ((STEP, e.AnswerFinished("timeout")), "error"),
    ],
)
def test_status_follows_events(events, status):
    assert build_answer(*events).status == status


@pytest.mark.parametrize(
    ("reason", "state"), [("end_turn", "complete"), ("max_tokens", "truncated")]
)
def test_text_state_follows_stop_reason(reason, state):
    assert build_answer(*build_text_step("Hi", reason)).parts == [TextPart("Hi", state)]


def build_regenerated_answer(*events):
    retried = transitions.create_next_attempt(
        build_answer(*build_text_step("Good."), DONE), METADATA
    )
    retried.apply(*events)
    return retried


@pytest.mark.parametrize(
    ("events", "displayed"),
    [
        ((*build_text_step("New."), DONE), ["New."]),
        ((STEP, e.TextDelta("Ne")), ["Ne"]),
        ((STEP, e.TextDelta("Ne"), e.AnswerFinished("stopped")), ["Ne"]),
        ((STEP, e.AnswerFinished("stopped")), ["Good."]),
        ((STEP, e.TextDelta("Ne"), e.AnswerFinished("failed")), ["Good."]),
        ((e.AnswerFinished("interrupted"),), ["Good."]),
    ],
)
def test_regenerate_displays_new_text_or_falls_back(events, displayed):
    assert [
        part.text for part in build_regenerated_answer(*events).displayed_attempt.parts
    ] == displayed


@pytest.mark.parametrize(
    "events",
    [
        (
            *build_tool_step(),
            e.ToolResult("c", "ok", ""),
            STEP,
            e.TextDelta("Ne"),
            e.AnswerFinished("failed"),
        ),
        (
            *build_tool_step(approval="Sure?"),
            e.AnswerPaused({"c": 9}),
            e.ToolResult("c", "expired", ""),
            DONE,
        ),
    ],
    ids=["failed", "expired"],
)
def test_fallback_keeps_tool_calls_of_failed_attempt(events):
    displayed = build_regenerated_answer(*events).displayed_attempt
    call, text = displayed.parts
    assert (call.id, text.text, displayed.status) == ("c", "Good.", "done")


@pytest.mark.parametrize("reason", ["stopped", "interrupted", "timeout", "failed"])
def test_failed_retries_keep_partial_text(reason):
    answer = build_answer(STEP, e.TextDelta("Half"), e.AnswerFinished(reason))
    for _ in range(2):
        answer = transitions.create_next_attempt(answer, METADATA)
        answer.apply(STEP, e.AnswerFinished("crowded"))
        displayed = answer.displayed_attempt
        assert displayed.parts == [TextPart("Half", "truncated")]
        assert displayed.finish_reason == reason


@pytest.mark.parametrize(
    "events",
    [(e.AnswerFinished("stopped"),), (e.TextDelta("No"), e.AnswerFinished("refusal"))],
    ids=["empty", "refused"],
)
def test_answer_without_usable_text_is_no_fallback(events):
    retried = transitions.create_next_attempt(build_answer(STEP, *events), METADATA)
    retried.apply(e.AnswerFinished("failed"))
    assert retried.displayed_attempt is retried


def test_repeated_failures_store_fallback_once():
    retried = build_regenerated_answer(e.AnswerFinished("failed"))
    size = len(encode_message(retried))
    for _ in range(5):
        (retried := transitions.create_next_attempt(retried, METADATA)).apply(
            e.AnswerFinished("failed")
        )
    assert (retried.displayed_attempt.parts[0].text, len(encode_message(retried))) == (
        "Good.",
        size,
    )


def test_messages_round_trip_through_json():
    messages = [
        build_question(),
        StaffReply(3, "s", 0, "Hi", Staff("1", "Ann")),
        SystemMessage(4, "n", 0, "key"),
    ]
    assert [decode_message(encode_message(message)) for message in messages] == messages
    retried = build_regenerated_answer(e.AnswerFinished("failed"), e.AnswerRated(True))
    assert decode_message(encode_message(retried)).events == retried.events
