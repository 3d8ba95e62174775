"""A conversation as plain English text, for a helpdesk or a terminal."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from textwrap import indent

from chatapp.conversations.answer import Answer, TextPart, ToolCall
from chatapp.conversations.messages import Message, Question, StaffReply, SystemMessage
from chatapp.conversations.text import sanitize_for_display, truncate_line

MAX_VALUE_CHARS = 2_000
MAX_VALUE_DEPTH = 5

# Staff read these. The customer's texts for the same keys are in `locales/`.
SYSTEM_MESSAGE_TEXTS = frozendict(
    person_asked="The customer asked for a person. Nobody was online: sent to the helpdesk.",
    person_awaited="The customer asked for a person, and was told to wait in the chat.",
    person_queued="The customer asked for a person. Nobody was online.",
    address_left="The customer left an address.",
    nobody_came="Nobody came in time: sent to the helpdesk.",
    still_queued="Nobody came in time. The customer was told that we will answer in the chat.",
    request_failed="The request could not be delivered to the helpdesk. The customer was told.",
    staff_joined="{name} took over.",
    staff_left="{name} left without handing back.",
    handed_back="{name} handed back to the assistant.",
)
OUTCOME_TEXTS = frozendict(
    ok="Done.",
    refused="Refused by the shop.",
    failed="Failed.",
    declined="Not approved, so not done.",
    expired="Not approved in time, so not done.",
    cancelled="Stopped before it began.",
    unknown="Started, but the outcome is unknown.",
)
FINISH_REASON_TEXTS = frozendict(
    stopped="The answer was stopped.",
    length="The answer reached the length limit.",
    refusal="The model declined to answer.",
    failed="The answer failed.",
    interrupted="The answer was interrupted.",
    timeout="The answer took too long.",
    misconfigured="The answer failed, because the model's API rejected the request.",
    over_budget="The answer was not finished, because the day's tokens had run out.",
    crowded="The answer was not finished, because other answers held the remaining tokens.",
)


def format_transcript(messages: Iterable[Message]) -> str:
    # Each text is indented, so that it cannot forge another entry's heading.
    return "\n\n".join(
        f"{sanitize_for_display(heading)}:\n{indent(sanitize_for_display(text), '  ')}"
        for message in messages
        for heading, text in _iterate_entries(message)
    )


def describe_system_message(message: SystemMessage) -> str:
    """Return the sentence for `message`, without the email and note that the customer entered."""
    template = SYSTEM_MESSAGE_TEXTS.get(message.key, "Something happened.")
    return template.format(name=message.details.get("name"))


def describe_outcome(call: ToolCall) -> str:
    prefix = "Approved by the customer. " if call.is_approved else ""
    if call.result:
        return prefix + OUTCOME_TEXTS[call.result.outcome]
    return "Waiting for approval." if call.awaiting == "approval" else f"{prefix}Under way."


def _iterate_entries(message: Message) -> Iterator[tuple[str, str]]:
    timestamp = f"[{datetime.fromtimestamp(message.at, UTC):%Y-%m-%d %H:%M} UTC]"
    match message:
        case Question():
            text = "[photo] " * len(message.photos) + message.text
            yield f"{timestamp} Customer", text.rstrip()
        case StaffReply():
            yield f"{timestamp} Staff ({truncate_line(message.staff.name, 80)})", message.text
        case SystemMessage():
            fields = [(name.title(), message.details.get(name)) for name in ("email", "note")]
            lines = [f"{name}: {value}" for name, value in fields if value]
            yield f"{timestamp} Event", "\n".join([describe_system_message(message), *lines])
        case Answer():
            yield from _iterate_answer_entries(message.displayed_attempt)


def _iterate_answer_entries(answer: Answer) -> Iterator[tuple[str, str]]:
    for part in answer.parts:
        if isinstance(part, TextPart):
            yield "Assistant", part.text
        elif isinstance(part, ToolCall):
            yield "Action", _format_call(part)
        else:
            yield "Handoff", f"From the {part.source} assistant to the {part.target} assistant."
    if (reason := answer.finish_reason) != "done":
        yield "Status", FINISH_REASON_TEXTS.get(reason or "", "The answer had not ended.")


def _format_call(call: ToolCall) -> str:
    request, result = call.request, call.result
    text = request.name.replace("_", " ").capitalize()
    if request.input:
        text += f" ({truncate_line(_format_value(request.input), MAX_VALUE_CHARS)})"
    text += f". {describe_outcome(call)}"
    if result and result.outcome in ("ok", "refused") and result.output is not None:
        text += f"\nResult: {truncate_line(_format_value(result.output), MAX_VALUE_CHARS)}"
    return text


def _format_value(value: object, depth: int = 0) -> str:
    """Format a tool's input or output without JSON's punctuation."""
    match value:
        case dict() | list() if depth > MAX_VALUE_DEPTH:
            return "…"
        case dict():
            return ", ".join(
                f"{name.replace('_', ' ')}: {_format_value(item, depth + 1)}"
                for name, item in value.items()
                if item not in (None, "", [], {})
            )
        case list():
            return "; ".join(_format_value(item, depth + 1) for item in value) or "none"
        case bool():
            return "yes" if value else "no"
    return str(value)
