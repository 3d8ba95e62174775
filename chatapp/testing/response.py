"""Serializes scripted items as the server-sent events of one response."""

import json
from secrets import token_hex
from typing import Any

from . import images
from .cache import PromptCache, compute_prefixes
from .items import (
    Drop,
    Fail,
    Finish,
    Item,
    ProgressUpdate,
    RedactedThinking,
    Text,
    Thinking,
    ToolCall,
    Wait,
)
from .request import CHARACTERS_PER_TOKEN, Json, Request, to_blocks
from .server import RequestHandler
from .signatures import Signer

ERROR_TYPES = frozendict(
    {
        400: "invalid_request_error",
        401: "authentication_error",
        402: "billing_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        504: "timeout_error",
        529: "overloaded_error",
    }
)


class ResponseWriter:
    """Writes `items` to `handler`. `cache` and `start_seconds` are as in `FakeClaude`."""

    def __init__(
        self,
        handler: RequestHandler,
        request: Request,
        items: list[Item],
        cache: PromptCache | None,
        start_seconds: float,
    ) -> None:
        self.content: list[Json] = []
        self.finish = next((item for item in items if isinstance(item, Finish)), Finish())
        self._handler = handler
        self._request = request
        self._items = [Text(item) if isinstance(item, str) else item for item in items]
        self._cache, self._start_seconds = cache, start_seconds
        self._has_sent_headers = False
        self._is_block_open = False
        self._output_characters = 0

    def send_items(self) -> bool:
        """Send the items. Return False if one ended the response; otherwise call `end_message`."""
        for item in self._items:
            match item:
                case Text():
                    self._send_text(item)
                case Thinking():
                    self._send_thinking(item, visible_displays=(None, "summarized"))
                case ProgressUpdate(text):
                    self._send_thinking(Thinking(text), visible_displays=("updates", "summarized"))
                case RedactedThinking():
                    self._open_block(type="redacted_thinking", data=self._sign_thinking(""))
                    self._close_block()
                case ToolCall():
                    self._send_tool_call(item)
                case Wait():
                    self._handler.wait(item.until)
                case Fail():
                    self._send_error(item)
                    return False
                case Drop():
                    self._drop_response(item)
                    return False
        return True

    def end_message(self) -> None:
        """Close the open block, and send `message_delta` and `message_stop`."""
        self._start_message()
        self._close_block()
        has_tool_call = any(block["type"] == "tool_use" for block in self.content)
        stop_reason = self.finish.stop_reason or ("tool_use" if has_tool_call else "end_turn")
        output_tokens = _get_token_count(self.finish.output_tokens, self._output_characters)
        self._request.usage["output_tokens"] = output_tokens
        self._send_event(
            "message_delta",
            delta={"stop_reason": stop_reason, "stop_sequence": None},
            usage={"output_tokens": output_tokens},
        )
        self._handler.end_response(_encode_event("message_stop"))

    def _send_text(self, item: Text) -> None:
        if not self._is_block_open:
            self._open_block(type="text", text="")
        for index, chunk in enumerate(_split_text(item.text, item.size)):
            if index and item.pace:
                self._handler.wait(item.pace)
            self._send_delta("text_delta", text=chunk)
        self.content[-1]["text"] += item.text
        self._output_characters += len(item.text)

    def _sign_thinking(self, thinking: str) -> str:
        signer = Signer(self._request.body)
        for message in [*self._request.messages, {"role": "assistant", "content": self.content}]:
            for block in to_blocks(message["content"]):
                signer.add_block(message["role"], block)
        return signer.sign_thinking(thinking)

    def _send_thinking(self, item: Thinking, visible_displays: tuple[str | None, ...]) -> None:
        """Send an empty block unless the request's `thinking.display` is in `visible_displays`."""
        display = self._request.body.get("thinking", {}).get("display")
        text = item.text if display in visible_displays else ""
        signature = self._sign_thinking(text)
        self._open_block(type="thinking", thinking="", signature="")
        for chunk in _split_text(text, 16):
            self._send_delta("thinking_delta", thinking=chunk)
        remaining_seconds = item.seconds
        while remaining_seconds > 0:
            self._handler.wait(min(remaining_seconds, item.ping_seconds))
            self._send_event("ping")
            remaining_seconds -= item.ping_seconds
        self._send_delta("signature_delta", signature=signature)
        self._close_block(thinking=text, signature=signature)
        self._output_characters += len(item.text)

    def _send_tool_call(self, item: ToolCall) -> None:
        call_id = item.id or f"toolu_{token_hex(12)}"
        # As in the real API, a call with no arguments has one empty delta instead of "{}".
        arguments = json.dumps(item.input, ensure_ascii=False) if item.input else ""
        self._open_block(type="tool_use", id=call_id, name=item.name, input={})
        for chunk in ["", *_split_text(arguments, 8)]:
            self._send_delta("input_json_delta", partial_json=chunk)
        self._close_block(input=item.input)
        self._output_characters += len(item.name) + len(arguments)

    def _send_error(self, item: Fail) -> None:
        error_type = item.type or ERROR_TYPES.get(item.status, "api_error")
        error: Json = {"type": error_type, "message": item.message}
        if item.error_code:
            error["details"] = {"error_code": item.error_code}
        if self._has_sent_headers:
            self._handler.end_response(_encode_event("error", error=error))
            return
        headers = {} if item.retry_after is None else {"Retry-After": str(item.retry_after)}
        self._send_headers(item.status, "application/json", headers)
        self._handler.end_response(json.dumps({"type": "error", "error": error}).encode())

    def _drop_response(self, item: Drop) -> None:
        if item.clean:
            self._start_message()
            self._handler.end_response()
        else:
            self._handler.abort_connection()

    def _send_headers(self, status: int, content_type: str, extra_headers: dict[str, str]) -> None:
        self._has_sent_headers = True
        headers = {"Content-Type": content_type, "Request-Id": f"req_{token_hex(12)}"}
        self._handler.start_response(status, headers | extra_headers)

    def _start_message(self) -> None:
        """Send the headers and `message_start`, unless they were already sent."""
        if self._has_sent_headers:
            return
        self._request.usage |= self._simulate_prefill() | {"output_tokens": 1}
        self._send_headers(200, "text/event-stream; charset=utf-8", {"Cache-Control": "no-cache"})
        message: Json = {
            "id": f"msg_{token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._request.body["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self._request.usage,
        }
        self._send_event("message_start", message=message)
        self._send_event("ping")

    def _simulate_prefill(self) -> Json:
        """Read the cache, wait `start_seconds`, write the cache, and return the input usage."""
        prefixes = compute_prefixes(self._request.body) if self._cache else []
        usage = self._cache.read_entries(prefixes) if self._cache else self._get_scripted_usage()
        if self._start_seconds:
            self._handler.wait(self._start_seconds)
        if self._cache:
            self._cache.write_entries(prefixes)
        return usage

    def _get_scripted_usage(self) -> Json:
        character_count = len(self._handler.body)
        for _, source in images.find_images(self._request.messages):
            character_count += CHARACTERS_PER_TOKEN * images.count_tokens(source)
            character_count -= len(source.get("data", ""))
        return {
            "input_tokens": _get_token_count(self.finish.input_tokens, character_count),
            "cache_read_input_tokens": self.finish.cache_read,
            "cache_creation_input_tokens": self.finish.cache_write,
        }

    def _open_block(self, **block: Any) -> None:
        self._start_message()
        self._close_block()
        self._send_event("content_block_start", index=len(self.content), content_block=block)
        self.content.append(block)
        self._is_block_open = True

    def _send_delta(self, delta_type: str, **fields: str) -> None:
        index = len(self.content) - 1
        self._send_event("content_block_delta", index=index, delta={"type": delta_type, **fields})

    def _close_block(self, **final_fields: Any) -> None:
        if self._is_block_open:
            self._is_block_open = False
            self.content[-1].update(final_fields)
            self._send_event("content_block_stop", index=len(self.content) - 1)

    def _send_event(self, name: str, **data: Any) -> None:
        self._handler.write_chunk(_encode_event(name, **data))


def _encode_event(name: str, **data: Any) -> bytes:
    payload = json.dumps({"type": name, **data}, ensure_ascii=False)
    # Python's backslash escape for a lone surrogate is also a valid JSON escape.
    return f"event: {name}\ndata: {payload}\n\n".encode(errors="backslashreplace")


def _split_text(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def _get_token_count(scripted_count: int | None, character_count: int) -> int:
    """Return `scripted_count`, or an estimate from `character_count` if it is None."""
    if scripted_count is not None:
        return scripted_count
    return max(1, character_count // CHARACTERS_PER_TOKEN)
