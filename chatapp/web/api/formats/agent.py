"""`?protocol=agent`: the named events of @gemstack/ai-sdk."""

from collections.abc import Iterator

from chatapp.conversations import events as e
from chatapp.conversations.answer import ToolCall
from chatapp.conversations.results import serialize_output
from chatapp.web.api.formats.encoder import SseEvent, StreamFormat

FINISH_REASONS = frozendict({"length": "length", "refusal": "content_filter"})


class AgentFormat(StreamFormat):
    def get_opening_events(self) -> Iterator[SseEvent]:
        yield "run_started", {"conversationId": self.conversation_id, "messageId": self.answer.id}

    def convert_event(self, event: e.Event) -> Iterator[SseEvent]:
        match event:
            case e.TextDelta(text):
                yield "text", {"text": text}
            case e.ToolCallRequested(id, name, input):
                yield "tool_call", {"id": id, "tool": name, "input": input}
            case e.ToolProgress(id, message):
                yield "tool_update", self._identify_call(id) | {"update": message}
            case e.ToolResult(id, _, output):
                yield (
                    "tool_result",
                    self._identify_call(id)
                    | {"toolCallId": id, "content": serialize_output(output)},
                )
            case e.Handoff(_, source, target):
                yield "handoff", {"from": source, "to": target}

    def get_closing_events(self) -> Iterator[SseEvent]:
        answer = self.answer
        outcome: e.Json = {"finishReason": FINISH_REASONS.get(answer.finish_reason or "", "stop")}
        if answer.finish_reason == "stopped":
            outcome["stopped"] = True
        if client_calls := [
            _serialize_call(call) for call in answer.open_calls if call.awaiting == "client"
        ]:
            yield "pending_client_tools", {"toolCalls": client_calls}
            outcome = {"finishReason": "client_tool_calls", "awaiting": "client_tools"}
        for call in answer.open_calls:
            if call.awaiting == "approval":
                request = {
                    "toolCall": _serialize_call(call),
                    "isClientTool": call.request.is_client,
                }
                yield "tool_approval_required", request
                outcome = {"finishReason": "tool_approval_required", "awaiting": "approval"}
        prompt, output = answer.usage.prompt_tokens, answer.usage.output
        usage = {"promptTokens": prompt, "completionTokens": output, "totalTokens": prompt + output}
        yield "complete", {"done": True, **outcome, "steps": len(answer.steps), "usage": usage}

    def get_error_events(self, reason: e.FinishReason) -> Iterator[SseEvent]:
        yield "error", self.describe_error(reason)

    def _identify_call(self, id: str) -> e.Json:
        return {"id": id, "tool": self.answer.calls[id].request.name}


def _serialize_call(call: ToolCall) -> e.Json:
    return {"id": call.id, "name": call.request.name, "arguments": call.request.input}
