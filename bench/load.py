"""Concurrent streams with no browser: CPU per delta, memory per stream, and delay."""

import asyncio
import json
import re
import time
import zlib
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

import h11

from bench.fake_messages_api import DELTA_LENGTH, get_last_word, load_deltas
from bench.measure import Result, fetch_upstream_records, get_resource_usage, round_floats
from bench.servers import Target

# Sends the measured request, and returns the response body.
type PreparedRequest = Callable[[], Awaitable[str]]
# Given a client and a prompt, performs the set-up that is excluded from the measurement.
type RequestPreparer = Callable[[HttpClient, str], Awaitable[PreparedRequest]]

TIMEOUT_SECONDS = 90


class HttpClient:
    """A minimal HTTP client, which leaves the CPU to the servers under test."""

    def __init__(self, port: int, client_index: int) -> None:
        self.port = port
        self.headers = {
            "Host": f"127.0.0.1:{port}",
            "Accept-Encoding": "gzip",
            # Only a header, from the range reserved for benchmarks. Nothing connects to it.
            "X-Forwarded-For": f"198.18.{client_index // 256}.{client_index % 256}",
        }

    async def fetch_text(self, path: str, body: str | None = None, **headers: str) -> str:
        """GET `path`, or POST `body` to it, and return the decompressed response body."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        data = (body or "").encode()
        headers = self.headers | headers | {"Content-Length": str(len(data)), "Connection": "close"}
        connection = h11.Connection(h11.CLIENT)
        method = "GET" if body is None else "POST"
        request = h11.Request(method=method, target=path, headers=[*headers.items()])
        writer.write(connection.send(request))
        writer.write(data)
        buffer = bytearray()
        # Also stop at the terminal chunk, because a server may keep the connection open after it.
        while not buffer.endswith(b"\r\n0\r\n\r\n") and (chunk := await reader.read(1 << 16)):
            buffer += chunk
        connection.receive_data(bytes(buffer))  # Parsing once, at the end, is cheapest.
        connection.receive_data(b"")
        writer.close()
        response, chunks = connection.next_event(), []
        while isinstance(event := connection.next_event(), h11.Data):
            chunks.append(event.data)
        response_headers, content = dict(response.headers), b"".join(chunks)
        if cookie := response_headers.get(b"set-cookie"):
            self.headers["Cookie"] = cookie.decode().partition(";")[0]
        if b"content-encoding" in response_headers:
            content = zlib.decompress(content, 31)
        return content.decode()


async def prepare_page_request(client: HttpClient, prompt: str) -> PreparedRequest:
    """Prepare the page's form POST, whose response is the gzipped HTML stream."""
    cursor = parse_cursor(await client.fetch_text("/chat/"))
    headers = {"Chat-Seen": cursor, "Content-Type": "application/x-www-form-urlencoded"}
    return lambda: client.fetch_text("/chat/ask", urlencode({"text": prompt}), **headers)


async def prepare_long_history_request(client: HttpClient, prompt: str) -> PreparedRequest:
    """Like `prepare_page_request`, after five long answers of about 20,000 tokens in total."""
    for _ in range(5):
        send_request = await prepare_page_request(client, "play long 0 by 2000")
        await send_request()
    return await prepare_page_request(client, prompt)


async def prepare_api_request(client: HttpClient, prompt: str, protocol: str) -> PreparedRequest:
    """Prepare a JSON API request for `protocol`: "agent", "chat" or "ai-sdk"."""
    token = json.loads(await client.fetch_text("/chat/api/visitors", "{}"))["token"]
    client.headers["Authorization"] = f"Bearer {token}"
    if protocol == "ai-sdk":
        return lambda: client.fetch_text("/chat/api/ai-sdk", _build_ai_sdk_body(prompt))
    conversation_id = json.loads(await client.fetch_text("/chat/api/conversations", "{}"))["id"]
    path = f"/chat/api/conversations/{conversation_id}/messages?protocol={protocol}"
    return lambda: client.fetch_text(path, json.dumps({"text": prompt}))


async def prepare_peer_request(client: HttpClient, prompt: str) -> PreparedRequest:
    return lambda: client.fetch_text("/api/chat", _build_ai_sdk_body(prompt))


def parse_cursor(html: str) -> str:
    """Return the cursor that the chat page sends in its Chat-Seen header."""
    return re.search(r'data-seen="([^"]+)"', html)[1]


def run_load_test(
    target: Target,
    prepare_request: RequestPreparer,
    stream_count: int,
    answer_name: str = "typical",
    delta_length: int = DELTA_LENGTH,
) -> Result:
    """Warm up, then open `stream_count` streams in one second, each at 200 characters a second."""
    asyncio.run(_measure_streams(target, prepare_request, 2, answer_name, 1000, delta_length))
    rate = round(200 / delta_length)
    return asyncio.run(
        _measure_streams(target, prepare_request, stream_count, answer_name, rate, delta_length)
    )


async def _measure_streams(
    target: Target,
    prepare_request: RequestPreparer,
    stream_count: int,
    answer_name: str,
    rate: int,
    delta_length: int,
) -> Result:
    prompt = f"play {answer_name} {rate} by {delta_length}"
    scheduled_seconds = (len(load_deltas(answer_name, delta_length)) - 1) / rate
    requests = [
        await prepare_request(HttpClient(target.port, index), prompt)
        for index in range(stream_count)
    ]

    async def time_request(index: int) -> tuple[float, str]:
        await asyncio.sleep(index / stream_count)
        request_time = time.monotonic()
        body = await requests[index]()
        return time.monotonic() - request_time - scheduled_seconds, body

    previous_record_count = len(fetch_upstream_records(target.api_url))
    idle_usage, start_time = get_resource_usage(target.pid), time.monotonic()
    tasks = [asyncio.create_task(time_request(index)) for index in range(stream_count)]
    pending, peak_rss_mb = set(tasks), idle_usage.rss_mb
    while pending and time.monotonic() - start_time < TIMEOUT_SECONDS:
        _, pending = await asyncio.wait(pending, timeout=0.5)
        peak_rss_mb = max(peak_rss_mb, get_resource_usage(target.pid).rss_mb)
    cpu_seconds = get_resource_usage(target.pid).cpu_seconds - idle_usage.cpu_seconds
    records = fetch_upstream_records(target.api_url)[previous_record_count:]
    delta_count = sum(record["delta_count"] for record in records)
    responses = [task.result() for task in tasks if task.done() and not task.exception()]
    last_word = get_last_word(answer_name)
    delays = [delay for delay, body in responses if last_word in _extract_final_text(body)]
    return round_floats(
        {
            "finished": len(delays),
            "on_time": sum(delay <= 1 for delay in delays),
            "worst_delay_s": max(delays, default=None),
            "cpu_us_per_delta": cpu_seconds / delta_count * 1e6,
            "rss_kb_per_stream": (peak_rss_mb - idle_usage.rss_mb) * 1e3 / stream_count,
        }
    )


def _extract_final_text(body: str) -> str:
    """Return the text of the last events in a stream of any format."""
    data_lines = re.findall(r"^data: (.*)", body, re.M)[-40:] or [body]
    if events := [json.loads(line) for line in data_lines if line.startswith("{")]:
        return "".join(event.get("text") or event.get("delta") or "" for event in events)
    return re.sub(r"<[^>]*>", "", "".join(data_lines))


def _build_ai_sdk_body(prompt: str) -> str:
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": prompt}]}
    return json.dumps({"id": "chat", "messages": [message]})
