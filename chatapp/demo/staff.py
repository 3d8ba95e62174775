"""The demo's staff authentication: local requests, or the access key from the log."""

import logging
import secrets
from urllib.parse import urlsplit

from flask import Flask, abort, current_app, redirect, request
from werkzeug import Response

from chatapp import Staff
from chatapp.db.blobs import BlobStore

logger = logging.getLogger("chatapp.demo")

STAFF_COOKIE = "demo_staff"
LOOPBACK_HOSTS = ("127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost")
PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def get_current_staff() -> Staff | None:
    """Return the demo's staff member, if authorized. A real shop would query its login here."""
    if _is_local_request() or _is_valid_key(request.cookies.get(STAFF_COOKIE, "")):
        return Staff(id="robin", name="Robin")
    return None


def register_inbox_link(app: Flask, blobs: BlobStore) -> None:
    """Register and log a URL that grants remote inbox access, as from outside a container."""
    blobs.update("demo staff key", lambda key: key or secrets.token_hex(16).encode())
    key = app.config["DEMO_STAFF_KEY"] = (blobs.get("demo staff key") or b"").decode()
    logger.info("To sign in as staff from another computer, open /inbox?key=%s", key)

    @app.get("/inbox")
    def open_inbox() -> Response:
        if not _is_valid_key(request.args.get("key", "")):
            abort(403)
        response = redirect("/chat/staff/")
        response.set_cookie(STAFF_COOKIE, key, httponly=True, samesite="Lax")
        return response


def _is_valid_key(key: str) -> bool:
    return secrets.compare_digest(key.encode(), current_app.config["DEMO_STAFF_KEY"].encode())


def _is_local_request() -> bool:
    """Return whether the request is from loopback, and neither proxied nor DNS-rebound."""
    # By default nginx adds no header, but it uses HTTP/1.0, which no browser does.
    is_proxied = request.environ["SERVER_PROTOCOL"] == "HTTP/1.0" or any(
        name in request.headers for name in PROXY_HEADERS
    )
    host = urlsplit(request.host_url).hostname
    return request.remote_addr in LOOPBACK_HOSTS and host in LOOPBACK_HOSTS and not is_proxied
