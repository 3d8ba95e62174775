"""Streams a conversation's updates as server-sent events."""

import socket
import ssl
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Protocol

from flask import Response, request

from chatapp.conversations.conversation import ConversationUpdate
from chatapp.conversations.participants import Principal
from chatapp.runtime import get_runtime
from chatapp.streaming.subscriptions import subscribe_to_conversation
from chatapp.web.request_bodies import get_client_socket

STREAM_HEADERS = frozendict({"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"})
WRITE_TIMEOUT_SECONDS = 30
DISCONNECT_CHECK_SECONDS = 0.1


class StreamWriter(Protocol):
    """Converts updates to SSE text, until it sets `is_finished`."""

    ping_event: str
    ping_interval: float
    is_finished: bool

    def write_update(self, update: ConversationUpdate) -> str: ...

    def write_interruption(self) -> str:
        """Return the last events for a subscription that has ended early."""


def create_stream_response(
    principal: Principal,
    initial: ConversationUpdate,
    writer: StreamWriter,
    *,
    compress: bool = False,
    on_disconnect: Callable[[], None] | None = None,
) -> Response:
    """The stream keeps no request context, which would pin the host's database session."""
    client = get_client_socket()
    checks_client = bool(client and on_disconnect) and not isinstance(client, ssl.SSLSocket)
    timeout = DISCONNECT_CHECK_SECONDS if checks_client else writer.ping_interval / 2
    updates = subscribe_to_conversation(get_runtime(), principal, initial, timeout)
    chunks = _generate_chunks(updates, writer, client, checks_client, on_disconnect)
    use_gzip = compress and request.accept_encodings["gzip"] > 0
    headers = {**STREAM_HEADERS, **({"Content-Encoding": "gzip"} if use_gzip else {})}
    body = _encode_chunks(chunks, use_gzip)
    return Response(body, headers=headers, content_type="text/event-stream")


def _generate_chunks(
    updates: Generator[ConversationUpdate],
    writer: StreamWriter,
    client: socket.socket | None,
    checks_client: bool,
    on_disconnect: Callable[[], None] | None,
) -> Generator[str]:
    next_ping_at = next_check_at = 0.0
    is_complete = False
    if client:
        client.settimeout(WRITE_TIMEOUT_SECONDS)  # Otherwise a stalled client blocks for ever.
    try:
        with closing(updates):
            for update in updates:
                text, now = writer.write_update(update), time.monotonic()
                if writer.is_finished:
                    break
                if text or now >= next_ping_at:
                    next_ping_at = now + writer.ping_interval
                    yield text or writer.ping_event
                if checks_client and client and now >= next_check_at:
                    next_check_at = now + DISCONNECT_CHECK_SECONDS
                    if _has_disconnected(client):
                        return
            else:
                text = writer.write_interruption()
        is_complete = True
        yield text
    finally:
        if client:
            with suppress(OSError):
                client.settimeout(None)
        if on_disconnect and not is_complete:
            on_disconnect()


def _has_disconnected(client: socket.socket) -> bool:
    """Peek, because only a second write would fail, and there may be nothing to write."""
    client.settimeout(0)
    try:
        return not client.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return False
    except OSError:
        return True
    finally:
        client.settimeout(WRITE_TIMEOUT_SECONDS)


def _encode_chunks(chunks: Generator[str], use_gzip: bool) -> Iterator[bytes]:
    with closing(chunks):
        if not use_gzip:
            yield from map(str.encode, chunks)
            return
        # A 1 KB window covers the repeated markup, and takes 12 KB of memory instead of 260.
        compressor = zlib.compressobj(wbits=16 + 10, memLevel=1)
        for chunk in chunks:
            yield compressor.compress(chunk.encode()) + compressor.flush(zlib.Z_SYNC_FLUSH)
        yield compressor.flush()
