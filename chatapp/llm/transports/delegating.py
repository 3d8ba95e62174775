"""The transport for requests that must go through another httpx client.

That client may be the host's, with its own certificates, proxy and hooks. Using it unwrapped would
break two documented behaviours:

- Stop closes the upstream connection. httpx has no way to abort a request before its headers, and
  `Response.close` neither wakes a blocked read nor disconnects until that read returns. So the
  socket is captured through the `trace` extension, and shut down on cancellation.
- Text is sent in frames. httpx yields one delta per blocking read, so waiting for a frame after
  each read would limit a response to 15 deltas a second. So a thread reads ahead into a queue.
"""

import threading
from collections.abc import Iterator
from contextlib import closing
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

import httpx2

from chatapp.llm.cancellation import CancellationToken, current_cancellation, shutdown_socket

# The consumer times out much earlier. This only ends a reader thread that it has abandoned.
READER_TIMEOUT_SECONDS = 300


class DelegatingTransport(httpx2.BaseTransport):
    """Sends each request through `client`, which it never closes."""

    def __init__(self, client: httpx2.Client) -> None:
        self._client = client

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        stream = _ReadAheadStream(self._client, request, current_cancellation.get())
        try:
            return stream.send_request()
        except BaseException:
            stream.close()
            raise


class _ReadAheadStream(httpx2.SyncByteStream):
    """One request, and its response body as read by a background thread."""

    def __init__(
        self, client: httpx2.Client, request: httpx2.Request, cancellation: CancellationToken
    ) -> None:
        self._client, self._request, self._cancellation = client, request, cancellation
        # Receives the response, its body chunks, and then None. An exception ends it early.
        self._queue: SimpleQueue[Any] = SimpleQueue()
        # Shuts down the reader thread's socket, both on cancellation and on `close`.
        self._reader_cancellation = CancellationToken()
        self._network_stream: Any = None

    def send_request(self) -> httpx2.Response:
        self._cancellation.set_callback(self._abort_request)
        threading.Thread(target=copy_context().run, args=[self._run_reader], daemon=True).start()
        response = self._wait_for_item()
        if isinstance(response, Exception):
            raise response
        headers = response.headers.copy()
        headers.pop("content-encoding", None)  # `self._client` has already decoded the body.
        return httpx2.Response(response.status_code, headers=headers, stream=self)

    def __iter__(self) -> Iterator[bytes]:
        while True:
            items = [self._wait_for_item()]
            while isinstance(items[-1], bytes) and not self._queue.empty():
                items.append(self._queue.get())
            yield b"".join(item for item in items if isinstance(item, bytes))
            if isinstance(items[-1], Exception):
                raise items[-1]
            if items[-1] is None:
                return

    def close(self) -> None:
        self._cancellation.clear_callback()
        self._reader_cancellation.cancel()

    def _wait_for_item(self) -> Any:
        timeout_seconds = self._request.extensions["timeout"]["read"]
        try:
            return self._queue.get(timeout=timeout_seconds)
        except Empty:
            raise httpx2.ReadTimeout(f"No data received for {timeout_seconds:g} s") from None

    def _abort_request(self) -> None:
        self._reader_cancellation.cancel()
        self._queue.put(httpx2.ReadError("Request cancelled"))

    def _run_reader(self) -> None:
        request = self._request
        timeouts = request.extensions["timeout"] | {"read": READER_TIMEOUT_SECONDS}
        try:
            delegated_request = self._client.build_request(
                request.method,
                request.url,
                # httpx traces the socket of a new connection, but not of a reused one.
                headers={**request.headers, "connection": "close"},
                content=request.read(),
                extensions={**request.extensions, "timeout": timeouts, "trace": self._handle_trace},
            )
            with closing(self._client.send(delegated_request, stream=True)) as response:
                if response.http_version == "HTTP/1.1":
                    self._register_socket(response.extensions.get("network_stream"))
                self._queue.put(response)
                for chunk in response.iter_bytes():
                    self._reader_cancellation.raise_if_cancelled()
                    self._queue.put(chunk)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)

    def _handle_trace(self, event_name: str, info: dict[str, Any]) -> None:
        if event_name.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._network_stream = info["return_value"]
        elif event_name == "http11.send_request_headers.started":
            self._register_socket(self._network_stream)
        elif event_name.endswith("send_request_headers.started"):
            self._reader_cancellation.clear_callback()  # HTTP/2 requests share the socket.
        elif event_name == "http11.response_closed.started":
            self._reader_cancellation.clear_callback()

    def _register_socket(self, network_stream: Any) -> None:
        self._reader_cancellation.raise_if_cancelled()
        if network_stream and (sock := network_stream.get_extra_info("socket")):
            self._reader_cancellation.set_callback(lambda: shutdown_socket(sock))
