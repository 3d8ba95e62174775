"""Builders of stored messages and events, for seeding a database without a model."""

import time
from datetime import UTC, datetime

from chatapp import Customer, Staff
from chatapp.conversations import events
from chatapp.conversations.answer import Answer
from chatapp.conversations.messages import Question, StaffReply, SystemMessage
from chatapp.conversations.participants import RequestMetadata


def build_exchange(
    number, question, *answer_events, answer="I see.", finish_reason="done", email=None, attempt=1
):
    """Return a question with message `number`, and its answer.

    The answer holds `answer_events`, then the text `answer` unless that is None. With
    `finish_reason=None` it is unfinished, as if its worker had died. With `email`, the question is
    from a signed-in customer.
    """
    metadata = RequestMetadata("", Customer("7", email) if email else None)
    started = events.AnswerStarted(
        number + 1, f"a{number}", 1, attempt, "support", metadata, time.time()
    )
    log = [started, events.StepStarted("", 0), *answer_events]
    if answer is not None:
        log.append(events.TextDelta(answer))
    if finish_reason is not None:
        log.append(events.AnswerFinished(finish_reason))
    return Question(number, f"q{number}", time.time(), question), Answer(log)


def build_tool_call(name, input, output, status="ok"):
    """Return the two events of a completed tool call."""
    return events.ToolCallRequested("call", name, input, "support"), events.ToolResult(
        "call", status, output
    )


def build_rating(helpful, comment=""):
    return events.AnswerRated(helpful, comment)


def build_escalation_message(number, email, note="", **details):
    """Return the system message that records a request for a person."""
    return SystemMessage(number, "n", 0, "person_asked", {"email": email, "note": note, **details})


def build_staff_reply(number, text):
    return StaffReply(number, "s", 0, text, Staff("bo", "Bo"))


def build_updated_at(utc_time):
    """Return the `columns` of a conversation that was last updated at the ISO 8601 `utc_time`."""
    return {"updated_at": datetime.fromisoformat(utc_time).replace(tzinfo=UTC).timestamp()}
