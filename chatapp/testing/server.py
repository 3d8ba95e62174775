"""A loopback HTTP server that logs nothing, and uses only primitives that gevent patches."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any


class RequestHandler(BaseHTTPRequestHandler):
    """Handles one connection. Its I/O methods raise `OSError` after the client disconnects."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server
    body: bytes

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        content_length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(content_length)
        if len(self.body) == content_length:
            self.server.on_request(self)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def start_response(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the status line and `headers` of a chunked response."""
        self.send_response(status)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()

    def write_chunk(self, data: bytes) -> None:
        self.wfile.write(_encode_chunk(data))

    def end_response(self, data: bytes = b"") -> None:
        """Send `data` and the terminating chunk."""
        # The first write to a closed connection succeeds, so check for a disconnect first.
        self.wait(0)
        self.wfile.write(_encode_chunk(data) + b"0\r\n\r\n")

    def abort_connection(self) -> None:
        """Close the connection without terminating the response."""
        self.close_connection = True

    def wait(self, until: float | threading.Event) -> None:
        """Block for `until` seconds, or until that event is set."""
        if isinstance(until, threading.Event):
            while not until.is_set():
                self._poll_connection(0.01)
        else:
            deadline = time.monotonic() + until
            self._poll_connection(until)
            # gevent's timers can fire early.
            while (remaining_seconds := deadline - time.monotonic()) > 0:
                self._poll_connection(remaining_seconds)

    def _poll_connection(self, timeout_seconds: float) -> None:
        # A client sends nothing during a response, so `recv` returns only on a disconnect.
        self.connection.settimeout(timeout_seconds)
        try:
            self.connection.recv(1)
        except TimeoutError, BlockingIOError, ssl.SSLWantReadError:
            self.connection.settimeout(None)
        else:
            raise ConnectionAbortedError


class Server(ThreadingTCPServer):
    """Starts listening on construction, and calls `on_request` for each POST request."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, on_request: Callable[[RequestHandler], None], tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.on_request = on_request
        self.port = self.server_address[1]
        self.is_closed = False
        self._tls = tls
        self._connections: set[socket.socket] = set()
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._accept_thread.start()

    def close(self) -> None:
        self.is_closed = True
        # One more connection unblocks `accept()` immediately. `serve_forever()` would have to poll.
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
            self._accept_thread.join(timeout=1)
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        request.close()

    def _accept_connections(self) -> None:
        while not self.is_closed:
            with suppress(OSError):
                connection, client_address = self.get_request()
                if self._tls:
                    connection = self._tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
                self._connections.add(connection)
                self.process_request(connection, client_address)


def _encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""
