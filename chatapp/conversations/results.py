"""Constructors for tool results, with the text that the model reads."""

from typing import Any

from msgspec import json

from chatapp.conversations.answer import ToolCall
from chatapp.conversations.events import ToolOutcome, ToolResult

MAX_RESULT_CHARS = 32_000

_UNKNOWN_OUTCOME_INSTRUCTION = (
    "The action was started, but its outcome is unknown. Do not repeat it. "
    "If it changes anything, tell the customer that it may or may not have gone through. "
    "If it only reads, tell them that you could not check."
)
_UNFINISHED_READ_INSTRUCTION = (
    "It only reads, so it changed nothing. Tell the customer that you could not check."
)


def serialize_output(output: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return output if isinstance(output, str) else json.encode(output).decode()


def create_result(call_id: str, output: Any, outcome: ToolOutcome = "ok") -> ToolResult:
    """Return a result with `output`, or a failure if that exceeds `MAX_RESULT_CHARS`."""
    if (length := len(serialize_output(output))) > MAX_RESULT_CHARS:
        return create_failure(
            call_id,
            f"The tool ran, but its result of {length} characters "
            f"is over the limit of {MAX_RESULT_CHARS}.",
        )
    return ToolResult(call_id, outcome, output)


def create_failure(call_id: str, message: str) -> ToolResult:
    return ToolResult(call_id, "failed", message)


def create_unknown_result(call: ToolCall, reason: str) -> ToolResult:
    """Return the result of a `call` that started and did not return. A late one may replace it."""
    is_read_only = call.request.is_read_only
    instruction = _UNFINISHED_READ_INSTRUCTION if is_read_only else _UNKNOWN_OUTCOME_INSTRUCTION
    return ToolResult(call.id, "unknown", f"{reason} {instruction}")


def create_rejection(call_id: str, reason: str, outcome: ToolOutcome = "declined") -> ToolResult:
    """Return the result of a call that was not approved, and did not run."""
    return ToolResult(call_id, outcome, {"rejected": True, "reason": reason})


def abandon_call(call: ToolCall, outcome: ToolOutcome, reason: str) -> ToolResult:
    """Return the result that closes an open `call`. It is unknown if the call may have started."""
    if call.awaiting == "approval":
        return create_rejection(
            call.id, reason, "declined" if outcome == "cancelled" else "expired"
        )
    if call.awaiting == "client" and not (call.tab or call.is_approved):
        return ToolResult(call.id, outcome, reason)
    return create_unknown_result(call, reason)
