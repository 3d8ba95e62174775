"""The default transport: pooled HTTP/1.1 connections to one origin."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException

import httptools
import httpx2

from chatapp.llm.cancellation import CancellationToken, current_cancellation
from chatapp.llm.transports.connection import Connection, TlsConnection, open_socket

MAX_IDLE_SECONDS = 300
MAX_IDLE_CONNECTIONS = 100


class DirectTransport(httpx2.BaseTransport):
    """Sends requests for the origin of `url`, and passes all others to `fallback`."""

    def __init__(
        self, url: httpx2.URL, proxy: httpx2.Proxy | None, fallback: httpx2.BaseTransport
    ) -> None:
        self._url, self._proxy, self._fallback = url, proxy, fallback
        self._origin = url.scheme, url.netloc
        self._ssl_context = httpx2.create_ssl_context() if url.scheme == "https" else None
        self._pool = _ConnectionPool()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if (request.url.scheme, request.url.netloc) != self._origin:
            return self._fallback.handle_request(request)
        timeout_seconds = request.extensions["timeout"]["connect"]
        connection = self._pool.acquire() or self._open_connection(timeout_seconds)
        stream = _ResponseStream(request, connection, self._pool, current_cancellation.get())
        try:
            return stream.send_request()
        except BaseException:
            stream.close()
            raise

    def close(self) -> None:
        self._pool.close()

    def _open_connection(self, timeout_seconds: float) -> Connection:
        with _convert_connect_errors():
            sock = open_socket(self._url, self._proxy, timeout_seconds)
        if not self._ssl_context:
            return Connection(sock)
        return TlsConnection(sock, self._ssl_context, self._url.raw_host.decode().removesuffix("."))


@contextmanager
def _convert_connect_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise httpx2.ConnectError(str(error)) from error


class _ConnectionPool:
    """Idle connections, reused in LIFO order so that surplus ones expire."""

    def __init__(self) -> None:
        self._idle: deque[tuple[Connection, float]] = deque()  # Each with its expiry time.
        self._capacity = MAX_IDLE_CONNECTIONS
        self._lock = threading.Lock()

    def acquire(self) -> Connection | None:
        with self._lock:
            self._evict_connections()
            while self._idle:
                connection, _ = self._idle.pop()
                if not connection.is_stale():
                    return connection
                connection.socket.close()
        return None

    def release(self, connection: Connection) -> None:
        with self._lock:
            self._idle.append((connection, time.monotonic() + MAX_IDLE_SECONDS))
            self._evict_connections()

    def close(self) -> None:
        with self._lock:
            self._capacity = 0
            self._evict_connections()

    def _evict_connections(self) -> None:
        now = time.monotonic()
        while self._idle and (len(self._idle) > self._capacity or self._idle[0][1] < now):
            self._idle.popleft()[0].socket.close()


class _ResponseStream(httpx2.SyncByteStream):
    """One request on a connection, and its response body."""

    def __init__(
        self,
        request: httpx2.Request,
        connection: Connection,
        pool: _ConnectionPool,
        cancellation: CancellationToken,
    ) -> None:
        self._request, self._connection = request, connection
        self._pool, self._cancellation = pool, cancellation
        self._parser = _ResponseParser()
        self._timeouts = request.extensions["timeout"]
        self._applied_read_timeout: float | None = 0
        self._is_closed = False

    def send_request(self) -> httpx2.Response:
        self._cancellation.set_callback(self._connection.shutdown)
        with _convert_connect_errors():
            self._connection.do_handshake()
        # A server may send an error response and disconnect before reading the whole request.
        # If it sent no response, the read below fails.
        with suppress(ConnectionError):
            self._write_request()
        while not self._parser.status_code:
            if not self._receive_data():
                raise httpx2.RemoteProtocolError("The server disconnected without a response.")
        headers, self._parser.headers = self._parser.headers, []
        return httpx2.Response(self._parser.status_code, headers=headers, stream=self)

    def __iter__(self) -> Iterator[bytes]:
        chunks = self._parser.body_chunks
        while True:
            if chunks:
                data = b"".join(chunks)
                chunks.clear()
                yield data
            if self._parser.is_complete or not self._receive_data():
                return

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._cancellation.clear_callback()
            if self._parser.can_reuse_connection and not self._cancellation.is_cancelled:
                self._pool.release(self._connection)
            else:
                self._connection.socket.close()

    def _write_request(self) -> None:
        request = self._request
        assert isinstance(request.stream, httpx2.SyncByteStream)
        request_line = b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)
        head = b"\r\n".join([request_line, *map(b": ".join, request.headers.raw), b"", b""])
        self._connection.socket.settimeout(self._timeouts["write"])
        self._connection.send(b"".join([head, *request.stream]))

    def _receive_data(self) -> bool:
        """Feed one read to the parser. Return False at EOF."""
        try:
            # `ModelClient` changes the read timeout during the response.
            if self._applied_read_timeout != self._timeouts["read"]:
                self._applied_read_timeout = self._timeouts["read"]
                self._connection.socket.settimeout(self._applied_read_timeout)
            data = self._connection.receive()
            self._parser.feed_data(data)
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            # A `TimeoutError` with an errno is the kernel reporting a dead connection.
            is_read_timeout = isinstance(error, TimeoutError) and not error.errno
            error_class = httpx2.ReadTimeout if is_read_timeout else httpx2.ReadError
            raise error_class(str(error)) from error
        return bool(data)


class _ResponseParser:
    """Collects the status, headers and body from httptools' `on_*` callbacks."""

    def __init__(self) -> None:
        self.status_code = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body_chunks: list[bytes] = []
        self.is_complete = self.can_reuse_connection = False
        self.on_body = self.body_chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self.feed_data = self._parser.feed_data

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status_code := self._parser.get_status_code()) >= 200:
            self.status_code = status_code
        else:
            self.headers.clear()  # A 1xx response precedes the final one.

    def on_message_complete(self) -> None:
        if self.status_code:
            self.is_complete, self.can_reuse_connection = True, self._parser.should_keep_alive()
