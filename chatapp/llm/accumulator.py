"""Converts the API's stream events for one response to conversation events."""

import time

from chatapp.conversations import events
from chatapp.llm.errors import ModelError, convert_error_event
from chatapp.llm.models import writes_progress_updates
from chatapp.llm.prompt import THINKING_BLOCK_TYPES, estimate_tokens
from chatapp.llm.stream_parser import EVENT_DECODER, OBJECT_DECODER, ApiEvent, Delta, decode_json

# Hidden thinking is billed, but only its duration is observable. This rate is an estimate.
THINKING_TOKENS_PER_SECOND = 80
# Maps the API's usage keys to the fields of `events.Usage`.
USAGE_FIELDS = frozendict(
    input_tokens="input",
    output_tokens="output",
    cache_read_input_tokens="cache_read",
    cache_creation_input_tokens="cache_write",
    ephemeral_1h_input_tokens="cache_write_1h",  # Under `cache_creation`.
)


class ResponseAccumulator:
    """Consumes API events in `add_payloads`, and buffers conversation events for `pop_events`."""

    def __init__(self, max_tokens: int, requests_updates: bool) -> None:
        self.model_id = ""  # As the response reports it.
        self.has_started = self.has_text = self.is_complete = False
        self.last_received_at = 0.0  # In `time.monotonic` seconds.
        self._max_tokens, self._requests_updates = max_tokens, requests_updates
        self._stop_reason: str | None = None
        self._blocks: dict[int, events.Json] = {}
        self._tool_inputs: dict[int, str] = {}  # Partial JSON, by block index.
        self._text_deltas: list[str] = []  # Unflushed text of the block at `_text_index`.
        self._text_index = 0
        self._pending_events: list[events.Event] = []
        self._usage_totals: dict[str, int] = {}
        self._thinking_started_at: float | None = None
        self._thinking_seconds = 0.0

    def add_payloads(self, payloads: list[bytes]) -> None:
        """Apply the JSON-encoded API events in `payloads`.

        Raise `ModelError` for an `error` event, and other exceptions for a malformed event.
        """
        self.last_received_at = time.monotonic()
        for payload in payloads:
            event = decode_json(EVENT_DECODER, payload)
            if event.delta.text and event.index == self._text_index:
                self._text_deltas.append(event.delta.text)  # Fast path: nearly every event.
                continue
            self._apply_event(event)
            if self.is_complete:
                return

    def pop_events(self) -> list[events.Event]:
        """Remove and return the buffered events, with adjacent text deltas merged."""
        self._flush_text()
        pending_events, self._pending_events = self._pending_events, []
        return pending_events

    def pop_final_events(self) -> list[events.Event]:
        """Call `pop_events` after the stream ends, estimating any unreported output tokens."""
        self._flush_text()
        self._stop_thinking_timer()
        if self._blocks and "output_tokens" not in self._usage_totals:
            self._record_usage({"output_tokens": self._estimate_output_tokens()})
        return self.pop_events()

    def build_response(self) -> events.ModelResponse:
        """Return the complete response. Raise `ModelError` if it is truncated or malformed."""
        if not self.is_complete:
            raise ModelError("The stream ended without a `message_stop` event.")
        for index, input_json in self._tool_inputs.items():
            # With any other stop reason the input may be truncated, and is never used.
            if input_json and self._stop_reason == "tool_use":
                try:
                    self._blocks[index]["input"] = decode_json(OBJECT_DECODER, input_json)
                except ValueError:
                    raise ModelError(f"Tool input in block {index} is not a JSON object.") from None
        blocks = list(self._blocks.values())
        if any("\ufffd" in block.get("thinking", "") for block in blocks):
            # Replacing a surrogate in a thinking block invalidates its signature.
            blocks = [block for block in blocks if block["type"] not in THINKING_BLOCK_TYPES]
        return events.ModelResponse(blocks, self._stop_reason or "end_turn")

    def _apply_event(self, event: ApiEvent) -> None:
        match event.type:
            case "content_block_delta":
                self._apply_delta(event.index, event.delta)
            case "content_block_start" if event.content_block:
                self._start_block(event.index, event.content_block)
            case "message_start" if event.message:
                self.has_started, self.model_id = True, str(event.message.get("model"))
                self._record_usage((event.message.get("usage") or {}) | {"output_tokens": 0})
            case "message_delta":
                self._stop_reason = event.delta.stop_reason or self._stop_reason
                self._record_usage(event.usage or {})
            case "message_stop":
                self.is_complete = True
            case "error":
                error = event.error or {}
                raise convert_error_event(str(error.get("type")), str(error.get("message")))

    def _start_block(self, index: int, block: events.Json) -> None:
        self._flush_text()
        self._stop_thinking_timer()
        self._blocks[index] = block
        if block["type"] == "tool_use" and (update := self._get_progress_update(index - 1)):
            self._pending_events.append(events.TextDelta(update))
            self.has_text = True
        if block["type"] == "text":
            initial_text, block["text"] = block.get("text") or "", ""
            self._apply_delta(index, Delta("text_delta", text=initial_text))
        elif self.has_text:
            self._pending_events.append(events.Thinking())
        if block["type"] in THINKING_BLOCK_TYPES:
            self._thinking_started_at = time.monotonic()

    def _get_progress_update(self, index: int) -> str:
        """Return the text for the customer in block `index`, which precedes a tool call, or "".

        A thinking block in any other position is reasoning, or the API's placeholder for truncated
        output. A compatible server may ignore `thinking.display` and send reasoning in this
        position too, but it names another model or does not sign the block.
        """
        block = self._blocks.get(index, {})
        has_updates = self._requests_updates and writes_progress_updates(self.model_id)
        if not (has_updates and block.get("signature")):
            return ""
        return str(block.get("thinking", "")).strip()

    def _apply_delta(self, index: int, delta: Delta) -> None:
        block = self._blocks[index]
        match delta.type:
            case "text_delta":
                self._flush_text()
                self._text_index = index
                if delta.text:
                    self._text_deltas.append(delta.text)
            case "thinking_delta":
                block["thinking"] = block.get("thinking", "") + delta.thinking
            case "signature_delta":
                block["signature"] = delta.signature
            case "input_json_delta":
                self._tool_inputs[index] = self._tool_inputs.get(index, "") + delta.partial_json

    def _flush_text(self) -> None:
        if self._text_deltas:
            text = "".join(self._text_deltas)
            self._text_deltas.clear()
            self._blocks[self._text_index]["text"] += text
            self._pending_events.append(events.TextDelta(text))
            self.has_text = True

    def _stop_thinking_timer(self) -> None:
        if self._thinking_started_at is not None:
            self._thinking_seconds += time.monotonic() - self._thinking_started_at
            self._thinking_started_at = None

    def _estimate_output_tokens(self) -> int:
        blocks = self._blocks.values()
        output = "".join(
            [*(block.get("text", "") for block in blocks), *self._tool_inputs.values()]
        )
        thinking_tokens = max(
            estimate_tokens("".join(block.get("thinking", "") for block in blocks)),
            round(self._thinking_seconds * THINKING_TOKENS_PER_SECOND),
        )
        return min(estimate_tokens(output) + thinking_tokens + 1, self._max_tokens)

    def _record_usage(self, usage: events.Json) -> None:
        """Buffer a `Usage` event with the increments in `usage`, whose counts are cumulative."""
        self._flush_text()
        increments, usage = {}, usage | (usage.get("cache_creation") or {})
        for key, field in USAGE_FIELDS.items():
            if (increment := (usage.get(key) or 0) - self._usage_totals.get(key, 0)) > 0:
                increments[field], self._usage_totals[key] = increment, usage[key]
        if increments:
            self._pending_events.append(events.Usage(**increments))
