"""`?protocol=chat`: a plain format that repeats each event's name in its data."""

from collections.abc import Iterator

from chatapp.conversations import events as e
from chatapp.web.api.formats.encoder import SseEvent, StreamFormat

FINISH_REASONS = frozendict({"done": "end_turn", "length": "max_tokens", "stopped": "aborted"})


class ChatFormat(StreamFormat):
    def convert_event(self, event: e.Event) -> Iterator[SseEvent]:
        match event:
            case e.StepStarted() | e.Thinking():
                yield _create_event("status", value="thinking")
            case e.TextDelta(text):
                if self.answer.events[-1] == event:  # The first text after any other event.
                    yield _create_event("status", value="writing")
                yield _create_event("text-delta", text=text)
            case e.ToolCallRequested(id, name, input):
                yield _create_event("tool-call", id=id, name=name, input=input)
            case e.ToolResult(id, outcome, output):
                yield _create_event("tool-result", id=id, output=output, isError=outcome != "ok")

    def get_closing_events(self) -> Iterator[SseEvent]:
        yield _create_event(
            "done", reason=FINISH_REASONS.get(self.answer.finish_reason or "", "other")
        )

    def get_error_events(self, reason: e.FinishReason) -> Iterator[SseEvent]:
        yield _create_event("error", **self.describe_error(reason))


def _create_event(kind: str, /, **data: object) -> SseEvent:
    return kind, {"type": kind, **data}
