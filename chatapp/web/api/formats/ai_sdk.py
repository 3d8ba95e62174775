"""The UI message stream of Vercel's AI SDK 7.

Its client runs every tool that is not marked `providerExecuted`, also in a replay, and sends a
message again while such a tool has its output. So all are marked, except while the answer is paused
on them.
"""

from collections.abc import Iterator

from chatapp.conversations import events as e
from chatapp.conversations.results import serialize_output
from chatapp.web.api.formats.encoder import SseEvent, StreamFormat

FINISH_REASONS = frozendict({"done": "stop", "length": "length", "refusal": "content-filter"})
DONE_EVENT: SseEvent = (None, "[DONE]")


class AiSdkFormat(StreamFormat):
    _text_id: str | None = None

    def get_opening_events(self) -> Iterator[SseEvent]:
        yield _create_part("start", messageId=self.answer.id)

    def convert_event(self, event: e.Event) -> Iterator[SseEvent]:
        if self._text_id and not self.answer.open_text:
            yield _create_part("text-end", id=self._text_id)
            self._text_id = None
        match event:
            case e.TextDelta(text):
                if not self._text_id:
                    self._text_id = str(len(self.answer.parts))
                    yield _create_part("text-start", id=self._text_id)
                yield _create_part("text-delta", id=self._text_id, delta=text)
            case e.StepStarted():
                if len(self.answer.steps) > 1:
                    yield _create_part("finish-step")
                yield _create_part("start-step")
            case e.ToolCallRequested():
                yield _create_input_part(event, provider_executed=True)
            case e.ToolProgress(id, message):
                yield _create_output_part(
                    "available", id, output={"progress": message}, preliminary=True
                )
            case e.ToolResult(id, "ok", output):
                yield _create_output_part("available", id, output=output)
            case e.ToolResult(id, "declined" | "expired"):
                yield _create_part("tool-output-denied", toolCallId=id)
            case e.ToolResult(id, _, output):
                yield _create_output_part("error", id, errorText=serialize_output(output))
            case e.Handoff(_, source, target):
                yield _create_part("data-handoff", data={"from": source, "to": target})

    def get_closing_events(self) -> Iterator[SseEvent]:
        for call in self.answer.open_calls:
            if call.awaiting == "client":
                yield _create_input_part(call.request, provider_executed=False)
            else:
                ids = {"approvalId": call.id, "toolCallId": call.id}
                yield _create_part("tool-approval-request", **ids, reason=call.request.approval)
        yield _create_part("finish-step")
        if self.answer.finish_reason == "stopped":
            yield _create_part("abort")
        reason = (
            FINISH_REASONS.get(self.answer.finish_reason, "other")
            if self.answer.finish_reason
            else "tool-calls"
        )
        yield _create_part("finish", finishReason=reason)
        yield DONE_EVENT

    def get_error_events(self, reason: e.FinishReason) -> Iterator[SseEvent]:
        yield _create_part("error", errorText=self.describe_error(reason)["message"])
        yield DONE_EVENT


def _create_part(kind: str, /, **fields: object) -> SseEvent:
    return None, {"type": kind, **fields}


def _create_input_part(request: e.ToolCallRequested, *, provider_executed: bool) -> SseEvent:
    fields = {"toolCallId": request.id, "toolName": request.name, "input": request.input}
    return _create_part("tool-input-available", **fields, providerExecuted=provider_executed)


def _create_output_part(kind: str, id: str, **fields: object) -> SseEvent:
    return _create_part(f"tool-output-{kind}", toolCallId=id, providerExecuted=True, **fields)
