"""Builders of messages and events, for the tests of the pure modules."""

from chatapp.conversations import events as e
from chatapp.conversations.answer import Answer
from chatapp.conversations.messages import Question
from chatapp.conversations.participants import RequestMetadata

METADATA = RequestMetadata("an IP hash")
STEP = e.StepStarted("a prompt hash", 1)
DONE = e.AnswerFinished("done")


def build_question(text="Hello?", number=1):
    return Question(number, f"q{number}", 0, text)


def build_answer(*events, number=2):
    started = e.AnswerStarted(number, f"a{number}", number // 2, 1, "support", METADATA, 0)
    return Answer([started, *events])


def build_text_step(text, stop_reason="end_turn"):
    return STEP, e.TextDelta(text), e.ModelResponse([{"type": "text", "text": text}], stop_reason)


def build_tool_step(id="c", **options):
    block = {"type": "tool_use", "id": id, "name": "act", "input": {}}
    request = e.ToolCallRequested(id, "act", {}, "support", **options)
    return STEP, e.ModelResponse([block], "tool_use"), request
