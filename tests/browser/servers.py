"""The servers around the chat in browser tests: a cross-site host, and a fault-injecting proxy."""

import socket
import threading
from contextlib import suppress
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

NO_LIMITS = frozendict(CHAT_VISITOR_LIMIT=0, CHAT_ADDRESS_LIMIT=0, CHAT_DAILY_TOKENS=0)

DEFAULT_PAGE = """<!doctype html><html lang="en"><title>Store</title><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<main><h1>Store {path}</h1><a href="/boots">Boots</a></main>
<script src="{chat_url}/widget.js" {attributes} async></script>"""

CUSTOM_PAGE = """<!doctype html><title>Store</title><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<body>{html}<script src="CHAT_ORIGIN/chat/widget.js" {attributes} async></script>"""


class BackgroundServerMixin:
    """Runs a socketserver in a thread for the duration of a `with` block."""

    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class HostPageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        [identity] = parse_qs(url.query).get("identity", [""])
        default_html = DEFAULT_PAGE.format(
            path=escape(url.path),
            chat_url=self.server.chat_url,
            attributes=f'data-identity="{escape(identity)}"' if identity else "",
        )
        html, headers = self.server.pages.get(url.path, (default_html, {}))
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(html.encode())

    def log_message(self, *_):
        pass


class HostSite(BackgroundServerMixin, ThreadingHTTPServer):
    """A site that embeds the widget from `chat_url`, which the caller must set.

    `origin` is on localhost, which a browser treats as cross-site to the chat on 127.0.0.1.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HostPageHandler)
        self.origin = f"http://localhost:{self.server_port}"
        self.other_origin = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}

    def add_page(self, html="", attributes="", headers=None):
        """Serve `html` with `headers`, and return its URL.

        Unless `html` loads the widget itself, append the widget's script tag with `attributes`.
        """
        if "widget.js" not in html:
            html = CUSTOM_PAGE.format(html=html, attributes=attributes)
        path = f"/page-{len(self.pages)}"
        chat_origin = self.chat_url.removesuffix("/chat")
        self.pages[path] = html.replace("CHAT_ORIGIN", chat_origin), headers or {}
        return self.origin + path


class ProxyConnection(BaseRequestHandler):
    is_stream = is_stalled = False

    def handle(self):
        self.server.connections.append(self)
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            sockets = [upstream, self.request]
            threading.Thread(target=self.forward_data, args=sockets, daemon=True).start()
            self.forward_data(self.request, upstream)

    def forward_data(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                self.is_stream |= b"/news " in data or b"/ask " in data
                if not self.is_stalled:
                    destination.sendall(data)
            destination.shutdown(socket.SHUT_RDWR)


class FaultProxy(BackgroundServerMixin, ThreadingTCPServer):
    """A TCP proxy to `upstream_port` that can drop or stall its open connections."""

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), ProxyConnection)
        self.upstream_port, self.connections = upstream_port, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}/chat/"

    def drop_connections(self):
        for connection in self.connections:
            with suppress(OSError):
                connection.request.shutdown(socket.SHUT_RDWR)

    def stall_streams(self):
        for connection in self.connections:
            connection.is_stalled = connection.is_stream
