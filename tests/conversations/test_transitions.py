import pytest

from chatapp.conversations import events as e
from chatapp.conversations import transitions
from chatapp.conversations.participants import Customer
from chatapp.errors import RequestError
from tests.conversations.builders import (
    DONE,
    METADATA,
    build_answer,
    build_text_step,
    build_tool_step,
)

AWAITING_APPROVAL = (*build_tool_step(approval="Sure?"), e.AnswerPaused({"c": 100}))
AWAITING_CLIENT = (*build_tool_step(is_client=True), e.AnswerPaused({"c": 100}))


@pytest.mark.parametrize(
    ("events", "expected_action"),
    [
        ((), "request_model"),
        (build_tool_step(), "run_tools"),
        (build_tool_step(approval="Sure?"), "pause"),
        ((*build_tool_step(), e.ToolResult("c", "ok", 1)), "request_model"),
        (build_text_step("Hi"), DONE),
        (build_text_step(" "), e.AnswerFinished("failed")),
        (build_text_step("Hi", "max_tokens"), e.AnswerFinished("length")),
    ],
)
def test_next_action_follows_events(events, expected_action):
    assert transitions.get_next_action(build_answer(*events)) == expected_action


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        (AWAITING_APPROVAL, "declined"),
        (AWAITING_CLIENT, "cancelled"),
        ((*AWAITING_CLIENT, e.ToolCallClaimed("c", "tab")), "unknown"),
        (build_tool_step(), "unknown"),
    ],
)
def test_stop_closes_each_call_with_known_outcome(events, outcome):
    result, finished = transitions.finish_answer(build_answer(*events), "stopped")
    assert (result.outcome, finished) == (outcome, e.AnswerFinished("stopped"))


def test_approval_is_accepted_only_before_deadline():
    sam = Customer("sam")
    events = transitions.resume_answer(build_answer(*AWAITING_APPROVAL), 99, sam, ["c"], [], [])
    assert events == [e.AnswerResumed(sam), e.ToolCallApproved("c")]
    assert build_answer(*AWAITING_APPROVAL, *events).customer == sam
    with pytest.raises(RequestError, match="not_waiting"):
        transitions.resume_answer(build_answer(*AWAITING_APPROVAL), 100, sam, ["c"], [], [])


def test_expired_approval_finishes_answer_and_expired_client_call_resumes_it():
    assert transitions.expire_calls(build_answer(*AWAITING_APPROVAL), 99) == []
    assert transitions.expire_calls(build_answer(*AWAITING_APPROVAL), 100)[-1] == DONE
    assert build_answer(
        *AWAITING_CLIENT, *transitions.expire_calls(build_answer(*AWAITING_CLIENT), 100)
    ).is_running


def test_first_tab_claims_client_call():
    claimed = build_answer(
        *AWAITING_CLIENT, *transitions.claim_call(build_answer(*AWAITING_CLIENT), "c", "first")
    )
    assert transitions.claim_call(claimed, "c", "first") == []
    with pytest.raises(RequestError, match="not_waiting"):
        transitions.claim_call(claimed, "c", "second")


@pytest.mark.parametrize(
    ("outcome", "is_accepted"), [("unknown", True), ("ok", False), ("declined", False)]
)
def test_late_result_replaces_only_unknown_outcome(outcome, is_accepted):
    late = e.ToolResult("c", "ok", "late")
    finished = build_answer(*build_tool_step(), e.ToolResult("c", outcome, ""), DONE)
    assert transitions.accept_late_result(finished, late) == [late] * is_accepted


def test_next_attempt_keeps_tool_results_and_usage():
    first = build_answer(
        *build_tool_step(),
        e.ToolResult("c", "ok", 3),
        *build_text_step("Three."),
        e.Usage(7, 2),
        DONE,
    )
    retried = transitions.create_next_attempt(first, METADATA)
    assert (retried.attempt_key, retried.usage, retried.is_running) == ("a2-2", e.Usage(7, 2), True)
    assert [part.result.output for part in retried.parts] == [3]
