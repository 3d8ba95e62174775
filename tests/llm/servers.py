"""Loopback servers: variants of FakeClaude, a CONNECT proxy, and a raw TCP responder."""

import fcntl
import json
import re
import select
import socket
import struct
import termios
import threading
import zlib
from base64 import b64encode
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from chatapp.testing import FakeClaude
from tests.support.waiting import wait_until


class RecordingClaude(FakeClaude):
    """Uses the hostname `localhost`, and records each request's connection and path."""

    def __init__(self, **options):
        super().__init__(**options)
        self.connections, self.paths = [], []

    @property
    def url(self):
        return super().url.replace("127.0.0.1", "localhost")

    def wait_until_delivered(self):
        """Wait until the last response is written and the socket's send queue is empty."""
        wait_until(self.requests[-1].finished.is_set)
        wait_until(lambda: not any(fcntl.ioctl(self.connections[-1], termios.TIOCOUTQ, bytes(4))))

    def _handle_request(self, handler):
        self.connections.append(handler.connection)
        self.paths.append(handler.path)
        super()._handle_request(handler)


class CloudClaude(RecordingClaude):
    """Also serves the Vertex, Foundry and Bedrock endpoints, each in its own format."""

    def _handle_request(self, handler):
        self.paths.append(path := handler.path)
        body = json.loads(handler.body)
        assert "cache_control" not in body
        if model := re.search(r"/models?/([^/:]+)", path):
            assert body.pop("anthropic_version") and "model" not in body
            body |= {"model": model[1], "stream": True}
        if "/invoke-with" in path:  # Bedrock reads betas only from the body.
            del handler.headers["anthropic-beta"]
            handler.headers["anthropic-beta"] = ",".join(body.pop("anthropic_beta", []))
        if handler.headers.get("Authorization", "").startswith("AWS4-HMAC-SHA256 Credential=dummy"):
            handler.headers["X-Api-Key"] = self.settings["ANTHROPIC_API_KEY"]
        handler.path, handler.body = "/v1/messages", json.dumps(body).encode()
        FakeClaude._handle_request(
            self, _BedrockHandler(handler) if "/invoke-with" in path else handler
        )


class _BedrockHandler:
    """A request handler that sends its events in AWS's binary frames."""

    def __init__(self, handler):
        self._handler = handler

    def __getattr__(self, name):
        return getattr(self._handler, name)

    def start_response(self, status, headers):
        content_type = (
            {"Content-Type": "application/vnd.amazon.eventstream"} if status == 200 else {}
        )
        self._handler.start_response(status, headers | content_type)

    def write_chunk(self, data):
        self._handler.write_chunk(_encode_frame(data))

    def end_response(self, data=b""):
        self._handler.end_response(_encode_frame(data) if data.startswith(b"event:") else data)


def _encode_frame(event):
    data = event.partition(b"data: ")[2].strip()
    if event.startswith(b"event: error"):
        fields = {":message-type": "exception", ":exception-type": "throttlingException"}
        payload = b'{"message": "Slow down."}'
    else:
        fields = {":message-type": "event", ":event-type": "chunk"}
        payload = b'{"bytes": "%b", "p": "padding"}' % b64encode(data)
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@contextmanager
def run_tcp_server(handle_request):
    """Call `handle_request(handler, head)` once for each connection. Yield `host:port`."""

    class Handler(StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline().replace(b"\r", b"") or b"\n", b"\n"))
            with suppress(OSError):
                handle_request(self, head.decode())

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@contextmanager
def serve_raw_response(response):
    """Send `response` for every request and disconnect. Yield the settings for this server."""

    def handle_request(handler, head):
        handler.rfile.read(int(re.search(r"content-length: (\d+)", head, re.I)[1]))
        handler.wfile.write(response)

    with run_tcp_server(handle_request) as address:
        yield {"ANTHROPIC_BASE_URL": f"http://{address}", "ANTHROPIC_API_KEY": "dummy"}


@contextmanager
def run_connect_proxy(claude):
    """Tunnel every CONNECT to `claude`. Yield `host:port` and the received request heads."""
    request_heads = []

    def handle_request(handler, head):
        request_heads.append(head)
        with socket.create_connection(("127.0.0.1", claude.url.rpartition(":")[2])) as upstream:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {handler.connection: upstream, upstream: handler.connection}
            while True:
                readable = select.select(list(peers), [], [])[0][0]
                if not (data := readable.recv(65536)):
                    return
                peers[readable].sendall(data)

    with run_tcp_server(handle_request) as address:
        yield address, request_heads
