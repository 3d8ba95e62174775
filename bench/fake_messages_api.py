"""A loopback fake of the streaming Anthropic Messages API (standard library only).

The last user message selects what is streamed: "play long 200" plays answers/long.md in
four-character deltas at 200 deltas/s (0 = unpaced), and "play long 20 by 30" in deltas of 30
characters. GET /stats lists every request with its `delta_count` and the Unix timestamps
`received_at`, `first_delta_at`, `last_delta_at` and `disconnected_at` (null unless cancelled).
"""

import argparse
import asyncio
import json
import re
import ssl
import time
from functools import cache
from pathlib import Path
from typing import Any

ANSWERS_DIRECTORY = Path(__file__).with_name("answers")
DELTA_LENGTH = 4
FIRST_WORD = "Okay"  # The whole first delta of every answer.
STREAM_HEADERS = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\n"
    b"cache-control: no-cache\r\ntransfer-encoding: chunked\r\n\r\n"
)
request_records: list[dict[str, Any]] = []


def load_deltas(answer_name: str, delta_length: int = DELTA_LENGTH) -> list[str]:
    text = (ANSWERS_DIRECTORY / f"{answer_name}.md").read_text(encoding="utf-8").rstrip()
    return [text[offset : offset + delta_length] for offset in range(0, len(text), delta_length)]


def get_last_word(answer_name: str) -> str:
    return "".join(load_deltas(answer_name)).split()[-1]


def encode_event(event_type: str, **fields: Any) -> bytes:
    """Encode one server-sent event as one HTTP chunk."""
    data = json.dumps({"type": event_type, **fields}, separators=(",", ":"))
    body = f"event: {event_type}\ndata: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(body), body)


@cache
def build_response_chunks(answer_name: str, delta_length: int) -> list[bytes]:
    """Return the response as one item per delta. The first and last include the envelope."""
    chunks = [
        encode_event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})
        for text in load_deltas(answer_name, delta_length)
    ]
    message = {
        "id": "msg_bench", "type": "message", "role": "assistant", "model": "bench",
        "content": [], "stop_reason": None, "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 1},
    }  # fmt: skip
    chunks[0] = (
        STREAM_HEADERS
        + encode_event("message_start", message=message)
        + encode_event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        + chunks[0]
    )
    chunks[-1] += (
        encode_event("content_block_stop", index=0)
        + encode_event(
            "message_delta",
            delta={"stop_reason": "end_turn", "stop_sequence": None},
            usage={"output_tokens": len(chunks)},
        )
        + encode_event("message_stop")
        + b"0\r\n\r\n"
    )
    return chunks


def parse_prompt(body: bytes) -> tuple[str, int, int]:
    """Return the answer name, rate and delta length that the last user message requests."""
    messages = json.loads(body)["messages"]
    content = [message["content"] for message in messages if message["role"] == "user"][-1]
    matches = re.findall(r"play (\w+) (\d+)(?: by (\d+))?", json.dumps(content))
    answer_name, rate, delta_length = matches[-1] if matches else ("short", 100, None)
    return answer_name, int(rate), int(delta_length or DELTA_LENGTH)


class FakeApiProtocol(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.buffer = b""
        self.active_record: dict[str, Any] | None = None  # Of the response in progress.

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        if self.active_record:
            self.active_record["disconnected_at"] = time.time()
            self.active_record = None

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, separator, body = self.buffer.partition(b"\r\n\r\n")
        length_header = re.search(rb"(?im)^content-length: *(\d+)", head)
        length = int(length_header[1]) if length_header else 0
        if not separator or len(body) < length:
            return
        self.buffer = body[length:]
        if head.startswith(b"GET /stats"):
            self.send_json("200 OK", request_records)
        elif head.startswith(b"POST /v1/messages"):
            self.start_stream(body[:length])
        else:
            self.send_error("404 Not Found", "not_found_error", "no such route")

    def send_json(self, status: str, payload: Any) -> None:
        body = json.dumps(payload)
        head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        self.transport.write(f"{head}\r\n\r\n{body}".encode())

    def send_error(self, status: str, error_type: str, message: str) -> None:
        self.send_json(status, {"type": "error", "error": {"type": error_type, "message": message}})

    def start_stream(self, body: bytes) -> None:
        received_at = time.time()
        try:
            answer_name, rate, delta_length = parse_prompt(body)
            chunks = build_response_chunks(answer_name, delta_length)
        except (ValueError, LookupError, TypeError, OSError) as error:
            self.send_error("400 Bad Request", "invalid_request_error", type(error).__name__)
            return
        self.active_record = {
            "answer": answer_name, "rate": rate, "delta_count": 0, "received_at": received_at,
            "first_delta_at": time.time(), "last_delta_at": None, "disconnected_at": None,
        }  # fmt: skip
        request_records.append(self.active_record)
        self.send_due_deltas(chunks, self.loop.time())

    def send_due_deltas(self, chunks: list[bytes], start_time: float) -> None:
        """Send every delta that is due, so that a late timer does not stretch the answer."""
        if not (record := self.active_record):
            return
        rate, sent_count = record["rate"], record["delta_count"]
        elapsed = self.loop.time() - start_time
        due_count = max(sent_count, int(elapsed * rate)) + 1 if rate else len(chunks)
        record["delta_count"] = min(due_count, len(chunks))
        if due_count >= len(chunks):
            record["last_delta_at"] = time.time()
            self.active_record = None
        else:
            self.loop.call_at(
                start_time + due_count / rate, self.send_due_deltas, chunks, start_time
            )
        self.transport.write(b"".join(chunks[sent_count:due_count]))


async def run_server(port: int, tls_port: int | None, certificate: str | None) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(FakeApiProtocol, "127.0.0.1", port, backlog=2048)
    if certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate)
        await loop.create_server(FakeApiProtocol, "127.0.0.1", tls_port, backlog=2048, ssl=context)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=18000)
    parser.add_argument("--tls-port", type=int)
    parser.add_argument("--certificate", help="a PEM file with the key and the chain")
    asyncio.run(run_server(**vars(parser.parse_args())))
