"""A TCP or TLS connection to the API that reads with as few system calls as possible."""

import socket
import ssl
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection

import httpx2

from chatapp.llm.cancellation import shutdown_socket

MAX_READ_BYTES = 64 * 1024
MAX_TLS_RECORD_BYTES = 16 * 1024

# Keep-alive probes stop firewalls from dropping an idle connection. If one is dropped anyway,
# TCP_USER_TIMEOUT fails the next request after 15 seconds, which leaves time for a retry.
TCP_OPTIONS = frozendict(TCP_KEEPIDLE=45, TCP_KEEPINTVL=10, TCP_USER_TIMEOUT=15_000)


def open_socket(
    url: httpx2.URL, proxy: httpx2.Proxy | None, timeout_seconds: float | None
) -> socket.socket:
    """Connect to the host of `url`, through a CONNECT tunnel if there is a `proxy`."""
    host, port = _get_host_and_port(proxy.url if proxy else url)
    with closing(HTTPConnection(host, port, timeout=timeout_seconds)) as http_connection:
        if proxy:
            headers = {}
            if proxy.raw_auth:
                credentials = b64encode(b":".join(proxy.raw_auth)).decode()
                headers["Proxy-Authorization"] = f"Basic {credentials}"
            http_connection.set_tunnel(*_get_host_and_port(url), headers=headers)
        http_connection.connect()
        sock: socket.socket = http_connection.sock
        http_connection.sock = None  # Detach the socket, so that it stays open.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in TCP_OPTIONS.items():
        with suppress(AttributeError, OSError):  # Not every platform has every option.
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


def _get_host_and_port(url: httpx2.URL) -> tuple[str, int]:
    return url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)


class Connection:
    """A plain TCP connection. Its methods raise `OSError`."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock

    def do_handshake(self) -> None:
        """Complete the TLS handshake, if one is pending."""

    def send(self, data: bytes) -> None:
        """Send all of `data`."""
        self.socket.sendall(data)

    def receive(self) -> bytes:
        """Block until data is available and return it. Return `b""` at EOF."""
        return self.socket.recv(MAX_READ_BYTES)

    def is_stale(self) -> bool:
        """Return whether this idle connection is readable, which means the server is closing it."""
        self.socket.settimeout(0)
        try:
            self.socket.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def shutdown(self) -> None:
        """Shut down the socket. Safe from any thread."""
        shutdown_socket(self.socket)


class TlsConnection(Connection):
    """A TLS connection over memory buffers.

    Each delta arrives in its own TLS record. An `SSLSocket` would make two system calls for each
    record, and cannot report whether more records have already arrived.
    """

    def __init__(self, sock: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(sock)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    def do_handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return  # The final handshake message is sent with the request.
            except ssl.SSLWantReadError:
                super().send(self._outgoing.read())
                if not self._fill_buffer():
                    self._incoming.write_eof()

    def send(self, data: bytes) -> None:
        # A `MemoryBIO` never shrinks, so write one record at a time.
        for offset in range(0, len(data), MAX_TLS_RECORD_BYTES):
            self._tls.write(data[offset : offset + MAX_TLS_RECORD_BYTES])
            super().send(self._outgoing.read())

    def receive(self) -> bytes:
        records: list[bytes] = []
        while not records and self._fill_buffer():
            try:
                while self._incoming.pending:
                    if not (record := self._tls.read(MAX_TLS_RECORD_BYTES)):
                        return b"".join(records)  # The server sent close_notify.
                    records.append(record)
            except ssl.SSLWantReadError:
                pass  # The last record is incomplete.
        return b"".join(records)

    def _fill_buffer(self) -> int:
        return self._incoming.write(super().receive())
