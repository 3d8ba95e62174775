"""Storefronts that run the snippets exactly as they appear in the docs.

On both, /account?id=7 signs customer 7 in, /account signs out, and any other path is a page.
"""

import hmac
import json
import os
import re
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import liquid
from werkzeug import Request, Response
from werkzeug.serving import make_server
from werkzeug.utils import redirect

from tests.shop.standins.server import CUSTOMER_EMAIL, SilentRequestHandler
from tests.support.dependencies import require_program
from tests.support.services import find_free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[3]
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Store</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<h1>Store</h1><a href="/account?id=7">Sign in</a> <a href="/account">Sign out</a>"""


def load_snippet(docs_path, language, chat_url, secret):
    [code] = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / docs_path).read_text(), re.S | re.M)
    code = code.replace("https://chat.shop.example/chat", chat_url)
    return code.replace("YOUR_IDENTITY_SECRET", secret)


def render_theme(chat_url, secret, customer):
    # python-liquid lacks these two of Shopify's filters.
    environment = liquid.Environment(undefined=liquid.StrictUndefined)
    environment.filters["json"] = lambda _, value: json.dumps(value)
    environment.filters["hmac_sha256"] = lambda _, text, key: hmac.digest(
        key.encode(), text.encode(), "sha256"
    ).hex()
    theme = load_snippet("docs/shopify.md", "liquid", chat_url, secret)
    return environment.render(theme, {"customer": customer})


class Theme:
    def __init__(self, chat_url, secret, port=0):
        @Request.application
        def handle_request(request):
            if request.path == "/account":
                response = redirect("/")
                response.set_cookie("account", request.args.get("id", ""), httponly=True)
                return response
            customer_id = request.cookies.get("account")
            customer = {"id": int(customer_id), "email": CUSTOMER_EMAIL} if customer_id else None
            return Response(PAGE + render_theme(chat_url, secret, customer), mimetype="text/html")

        self._server = make_server(
            "127.0.0.1", port, handle_request, True, request_handler=SilentRequestHandler
        )
        self.origin = f"http://localhost:{self._server.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class WordPress:
    def __init__(self, chat_url, secret, port=0):
        self._php, self._port = require_program("php"), port or find_free_port()
        self._code = load_snippet("docs/woocommerce.md", "php", chat_url, secret)
        self.origin = f"http://localhost:{self._port}"

    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory()
        plugin = Path(self._directory.name, "support-chat.php")
        plugin.write_text(self._code)
        self._process = subprocess.Popen(
            [self._php, "-S", f"127.0.0.1:{self._port}", Path(__file__).with_name("wordpress.php")],
            env={"PATH": os.environ["PATH"], "SNIPPET": str(plugin), "PAGE": PAGE},
            cwd=self._directory.name,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._is_listening)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()

    def _is_listening(self):
        assert self._process.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self._port)) == 0
