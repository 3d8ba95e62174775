"""Incremental parsers for the Messages API's streaming formats."""

import json
import re
from typing import Any

import httpx2
import msgspec
lazy from botocore.eventstream import EventStreamBuffer  # Installed only for Bedrock.

from chatapp.conversations.events import Json


class Delta(msgspec.Struct, gc=False):
    """An increment to a content block, or the message's `stop_reason`."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class ApiEvent(msgspec.Struct, gc=False):
    """A stream event. One struct covers every type, so that unknown types still decode."""

    type: str = ""
    index: int = 0
    delta: Delta = msgspec.field(default_factory=Delta)
    content_block: Json | None = None
    message: Json | None = None
    usage: Json | None = None
    error: Json | None = None


EVENT_DECODER = msgspec.json.Decoder(ApiEvent)
OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any])


def decode_json[T](decoder: msgspec.json.Decoder[T], data: bytes | str) -> T:
    """Decode `data`, replacing lone surrogates, which cannot be stored. Raise `ValueError`."""
    try:
        return decoder.decode(data)
    except ValueError:
        unescaped = json.dumps(json.loads(data), ensure_ascii=False)
        return decoder.decode(re.sub("[\ud800-\udfff]", "\ufffd", unescaped))


class SseParser:
    """Parses server-sent events, the format of every provider but Bedrock."""

    def __init__(self) -> None:
        self._partial_line = self._data = b""

    def parse_chunk(self, chunk: bytes) -> list[bytes]:
        """Return the JSON payload of each event that `chunk` completes."""
        lines = (self._partial_line + chunk).split(b"\n")
        self._partial_line = lines.pop()
        payloads, data = [], self._data
        for line in lines:
            if line[:5] == b"data:":
                data += line[5:]
            elif data and line in (b"", b"\r"):
                payloads.append(data)
                data = b""
        self._data = data
        return payloads


class BedrockParser:
    """Parses AWS's binary event stream, in which each payload is base64-encoded."""

    class _Envelope(msgspec.Struct):
        payload: bytes = msgspec.field(name="bytes")

    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def parse_chunk(self, chunk: bytes) -> list[bytes]:
        """Return the JSON payload of each event that `chunk` completes."""
        self._buffer.add_data(chunk)
        payloads = []
        for frame in self._buffer:
            headers = frame.headers
            if error_type := headers.get(":exception-type") or headers.get(":error-code"):
                message = headers.get(":error-message") or frame.payload.decode()
                error = {"type": error_type, "message": message}
                payloads.append(msgspec.json.encode({"type": "error", "error": error}))
            elif headers.get(":event-type") == "chunk":
                payloads.append(msgspec.json.decode(frame.payload, type=self._Envelope).payload)
        return payloads


def create_parser(response: httpx2.Response) -> SseParser | BedrockParser:
    """Create the parser for the content type of `response`."""
    is_bedrock = "vnd.amazon.eventstream" in response.headers.get("content-type", "")
    return BedrockParser() if is_bedrock else SseParser()
