"""An answer's state transitions. Each function returns the events to apply, and mutates nothing."""

from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from chatapp.conversations import events as e
from chatapp.conversations import results
from chatapp.conversations.answer import TRUNCATING_STOP_REASONS, Answer
from chatapp.conversations.participants import Customer, RequestMetadata
from chatapp.errors import RequestError

MAX_STEPS = 8


def get_next_action(
    answer: Answer,
) -> Literal["request_model", "run_tools", "pause"] | e.AnswerFinished:
    """Return what the agent loop does next with a running `answer`."""
    if calls := answer.open_calls:
        return "pause" if all(call.awaiting for call in calls) else "run_tools"
    step = answer.steps[-1] if answer.steps else None
    if not step or not step.response or step.uses_tools:
        return "request_model"
    reason = step.response.stop_reason
    if reason in TRUNCATING_STOP_REASONS:
        return e.AnswerFinished(TRUNCATING_STOP_REASONS[reason])
    if reason == "pause_turn" and len(answer.steps) < MAX_STEPS and _ends_with_text(step.response):
        return "request_model"
    # An empty response is valid after a tool call, whose card may be the whole answer.
    has_output = step.text.strip() or (answer.calls and reason == "end_turn")
    return e.AnswerFinished("done" if has_output else "failed")


def _ends_with_text(response: e.ModelResponse) -> bool:
    """The history omits any other final block, so the model could not continue from it."""
    return bool(response.blocks and response.blocks[-1].get("text", "").strip())


def get_step_limits(answer: Answer, answer_tokens: int) -> tuple[int, bool]:
    """Return the next step's `max_tokens`, and whether it is the last, which may call no tool."""
    remaining = answer_tokens - sum(step.output_tokens for step in answer.steps)
    minimum = max(answer_tokens // 8, 1)
    return max(remaining, minimum), remaining < minimum or len(answer.steps) + 1 >= MAX_STEPS


def pause_answer(answer: Answer, now: float, approval_seconds: float) -> e.AnswerPaused:
    """A client tool's timeout restarts at each pause, since a running answer accepts no result."""
    return e.AnswerPaused(
        {
            call.id: now
            + (approval_seconds if call.awaiting == "approval" else call.request.timeout)
            for call in answer.open_calls
            if call.deadline is None or call.awaiting == "client"
        }
    )


def finish_answer(
    answer: Answer, reason: e.FinishReason, explanation: str = "The answer was stopped."
) -> list[e.Event]:
    """Close every open call with `explanation`, which keeps the history valid, and then finish."""
    closed = [results.abandon_call(call, "cancelled", explanation) for call in answer.open_calls]
    return [*closed, e.AnswerFinished(reason)]


def finish_for_takeover(answer: Answer) -> list[e.Event]:
    """Finish a paused answer when staff take over. Its approvals expire, and are not declined."""
    explanation = "A member of staff took over."
    closed = [results.abandon_call(call, "expired", explanation) for call in answer.open_calls]
    return [*closed, e.AnswerFinished("stopped")]


def expire_calls(answer: Answer, now: float) -> list[e.Event]:
    """Close the calls of a paused answer that are past their deadline."""
    overdue = [call for call in answer.open_calls if call.deadline and call.deadline <= now]
    closed = [results.abandon_call(call, "failed", "No response came in time.") for call in overdue]
    has_expired_approval = any(call.awaiting == "approval" for call in overdue)
    # A customer who let an approval expire has left, so another model request would be wasted.
    if has_expired_approval and len(overdue) == len(answer.open_calls):
        return [*closed, e.AnswerFinished("done")]
    return [e.AnswerResumed(), *closed] if closed else []


def resume_answer(
    answer: Answer,
    now: float,
    customer: Customer | None,
    approved: Sequence[str],
    rejected: Sequence[str],
    client_results: Sequence[e.ToolResult],
) -> list[e.Event]:
    """Accept decisions and client results, all or none. Raise `RequestError` for an invalid one."""
    if answer.is_running:
        raise RequestError("busy")
    awaiting = {
        call.id: call.awaiting
        for call in answer.open_calls
        if call.awaiting == "client" or now < (call.deadline or 0)
    }

    def consume_call(call_id: str, expected: str) -> None:
        if awaiting.pop(call_id, None) != expected:
            raise RequestError("not_waiting", call_id)

    for call_id in (*approved, *rejected):
        consume_call(call_id, "approval")
    awaiting |= {id: "client" for id in approved if answer.calls[id].request.is_client}
    for result in client_results:
        consume_call(result.id, "client")
    if not answer.is_paused:
        raise RequestError("not_waiting", "this answer")
    if not (approved or rejected or client_results):
        return []
    return [
        e.AnswerResumed(customer),
        *map(e.ToolCallApproved, approved),
        *(results.create_rejection(call_id, "The customer declined.") for call_id in rejected),
        *client_results,
    ]


def claim_call(answer: Answer, call_id: str, tab: str) -> list[e.Event]:
    """Assign a client tool's call to the first `tab` that asks. Raise `RequestError` for others."""
    call = answer.calls.get(call_id)
    if not answer.is_paused or not call or call.awaiting != "client" or call.tab not in (None, tab):
        raise RequestError("not_waiting", call_id)
    return [] if call.tab else [e.ToolCallClaimed(call_id, tab)]


def accept_late_result(answer: Answer, result: e.ToolResult) -> list[e.Event]:
    """Accept `result` only if it replaces an unknown outcome with a known one."""
    call = answer.calls.get(result.id)
    was_unknown = call and call.result and call.result.outcome == "unknown"
    return [result] if was_unknown and result.outcome != "unknown" else []


def create_next_attempt(answer: Answer, metadata: RequestMetadata) -> Answer:
    """Return an attempt that keeps the tool steps of a finished `answer`, but not its text."""
    if not answer.finish_reason:
        raise RequestError("paused" if answer.is_paused else "busy")
    displayed = answer.displayed_attempt
    tool_events, final_events = displayed.split_events()
    has_text = any(isinstance(event, e.TextDelta) for event in final_events)
    is_partial = has_text and displayed.finish_reason != "refusal"
    is_usable = is_partial or displayed.finish_reason in ("done", "length")
    fallback = tuple(final_events) if is_usable else ()
    attempt = answer.started.attempt + 1
    started = structs.replace(answer.started, attempt=attempt, metadata=metadata, fallback=fallback)
    return Answer([started, answer.usage, *tool_events])
