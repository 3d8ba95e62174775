"""Reads request bodies within limits of size and time.

Only a view that `accepts_photos` may exceed CHAT_REQUEST_BYTES. Such a body is read after
authentication, into a temporary file so that a slow upload takes no memory. A worker parses one at
a time.
"""

import socket
import threading
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, Literal

from flask import current_app, request

from chatapp.concurrency import yield_control
from chatapp.conversations.participants import Principal
from chatapp.conversations.photos import MAX_PHOTO_BYTES, MAX_PHOTOS_PER_MESSAGE
from chatapp.errors import RequestError
from chatapp.limits.semaphores import KeyedSemaphore, acquire_or_reject
from chatapp.runtime import get_runtime
from chatapp.web.ip_addresses import get_client_ip

CHUNK_BYTES = 64 * 1024  # Each chunk has its own read timeout.
MAX_ENCODED_PHOTO_BYTES = MAX_PHOTOS_PER_MESSAGE * MAX_PHOTO_BYTES * 4 // 3  # As base64.
BASE64_MARKER = ";base64,"

type BodyFormat = Literal["form", "json"]

upload_slots = KeyedSemaphore(capacity=16, capacity_per_key=4)
_parser_lock = threading.Lock()


def accepts_photos[F: Callable[..., object]](body_format: BodyFormat) -> Callable[[F], F]:
    """Mark a view that reads its body inside `receive_upload`."""

    def mark_view(view: F) -> F:
        view.__dict__["upload_format"] = body_format
        return view

    return mark_view


def get_client_socket() -> socket.socket | None:
    return request.environ.get("gunicorn.socket") or request.environ.get("werkzeug.socket")


def read_request_body() -> None:
    """Buffer the body before the view runs, unless it is for `receive_upload`."""
    request.max_form_memory_size = limit = get_runtime().settings.request_bytes
    if _get_upload_format():
        request.max_content_length = 0  # Nothing else may read it.
    elif request.content_length or "Transfer-Encoding" in request.headers:
        _buffer_body(BytesIO(), limit)


@contextmanager
def receive_upload(principal: Principal) -> Iterator[None]:
    """Make the request's form or JSON, including its photos, readable inside the block."""
    if not (body_format := _get_upload_format()):
        yield
        return
    limit = get_runtime().settings.request_bytes
    with upload_slots.reserve_slot(principal.metadata.ip_hash), TemporaryFile() as body:
        _buffer_body(body, limit + MAX_ENCODED_PHOTO_BYTES)
        with acquire_or_reject(_parser_lock):
            if body_format == "json":
                _check_size_without_photos(body.read(), limit)
                body.seek(0)
                yield_control()
            yield


def decode_data_url(url: str) -> bytes:
    """Raise `RequestError` for any other kind of URL, which is never fetched."""
    if len(url) > CHUNK_BYTES:
        yield_control()
    prefix, _, data = url.partition(BASE64_MARKER)
    with suppress(ValueError):
        if prefix.startswith("data:") and data:
            return b64decode(data, validate=True)
    raise RequestError(
        "bad_request", "Send each photo as a data URL, like data:image/jpeg;base64,…"
    )


def _get_upload_format() -> BodyFormat | None:
    """Return None unless the body may be too large, and the view accepts photos."""
    is_chunked = "Transfer-Encoding" in request.headers
    if not is_chunked and (request.content_length or 0) <= get_runtime().settings.request_bytes:
        return None
    view = current_app.view_functions[request.endpoint or ""]
    body_format: BodyFormat | None = getattr(view, "upload_format", None)
    is_wrong_type = body_format == "form" and request.mimetype != "multipart/form-data"
    return None if is_wrong_type else body_format


def _buffer_body(file: IO[bytes], limit: int) -> None:
    """Copy the body into `file`, from which Flask then parses its form or JSON."""
    read_timeouts, client, ip = get_runtime().read_timeouts, get_client_socket(), get_client_ip()
    request.max_content_length = limit + 1  # The extra byte reveals an oversized chunked body.
    try:
        while max(request.content_length or 0, file.tell()) <= limit:
            with read_timeouts.limit_read(client, ip):
                size = file.write(request.stream.read(CHUNK_BYTES))
            if not size:
                file.seek(0)
                return
            if size == CHUNK_BYTES:
                yield_control()  # A read does not yield while data is buffered.
        raise RequestError("too_large", limit)
    finally:
        request.stream = file  # Nothing more is read from the socket, even after an error.


def _check_size_without_photos(json: bytes, limit: int) -> None:
    photo_bytes = end = 0
    while (start := json.find(BASE64_MARKER.encode(), end)) >= 0 and start - photo_bytes <= limit:
        end = max(json.find(b'"', start), start + 1)
        photo_bytes += end - start - 1
    if len(json) - photo_bytes > limit:
        raise RequestError("too_large", limit)
