"""The base class of both stand-ins: an HTTP server, fault injection and sample data."""

import threading
from datetime import UTC, datetime, timedelta

from flask import Flask, Response, abort, redirect, request
from markupsafe import escape
from werkzeug.serving import WSGIRequestHandler, make_server

CUSTOMER_EMAIL, CUSTOMER_ID = "maya@example.com", 7
PRIVATE_TEXT = "for-staff-only"  # The value of every note, tag and address.
TRACKING = {"carrier": "UPS", "number": "1Z999", "url": "https://carrier.example/track?n=1Z999"}
PICTURE_SVG = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 80 80" width="80" height="80">
<path fill="#e8efe9" d="M0 0h80v80H0z"/><path fill="#1f5f4f" d="M12 62 40 16l28 46z"/></svg>"""


def get_time_days_ago(days):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(days=days)


class SilentRequestHandler(WSGIRequestHandler):
    def log(self, *_):
        pass


class StandIn:
    """A fake shop API, served while its `with` block runs.

    Attributes:
        fault: None, or the key in `faults` of the response that every API request gets.
        ignore_filters: Whether searches return every record, to test client-side filtering.
    """

    def __init__(self, port=0):
        self.app = Flask(type(self).__name__)
        self.app.before_request(self._inject_fault)
        self.app.put("/_fault/<name>")(self._set_fault)
        self.app.get("/pictures/<name>.svg")(self._serve_picture)
        self.app.get("/<any(product, products):_>/<slug>", strict_slashes=False)(
            self._serve_product_page
        )
        self._server = make_server(
            "127.0.0.1", port, self.app, True, request_handler=SilentRequestHandler
        )
        self.url = f"http://127.0.0.1:{self._server.port}"
        self._shutdown_event = threading.Event()
        self.orders, self.products, self.requests = [], [], []
        self.fault, self.ignore_filters = None, False
        self.faults = {
            "hang": lambda: self._shutdown_event.wait(60) and "",
            "drip": lambda: Response(self._stream_slowly(), mimetype="application/json"),
            "empty": lambda: Response("", mimetype="application/json"),
            "html": lambda: f"<h1>Back soon</h1><pre>{escape(request.headers)}</pre>",
            "null": lambda: Response("null", mimetype="application/json"),
            "other-json": lambda: {"ok": True},
            "bad-gateway": lambda: ("<h1>502 Bad Gateway</h1>", 502),
            "rate-limit": lambda: ("", 429, {"Retry-After": "60"}),
            "redirect": lambda: redirect(f"{self.url}/moved"),
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._shutdown_event.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def sample_customer_id(self):
        """The sample customer's id, in the form that the platform's snippet signs."""
        return f"{self.customer_id_prefix}{CUSTOMER_ID}"

    def seed_sample_data(self):
        self.add_order("1001", tracking=TRACKING, age_days=3)
        self.add_order("1002", items={"Enamel Mug": 1}, age_days=1)
        self.add_order("1003", email="sam@example.com", customer_id=8)
        sizes = {"S": ("18.50", True), "M": ("18.50", False), "L": ("19.50", True)}
        self.add_product("Merino Socks", variants=sizes)
        self.add_product("Enamel Mug", price="14.00")
        self.add_product("Secret Socks", published=False)

    def _inject_fault(self):
        if request.path.startswith(("/admin/", "/wp-json/", "/moved")):
            self.requests.append(request.full_path)
            return self.faults[self.fault]() if self.fault else None
        return None

    def _stream_slowly(self):
        while not self._shutdown_event.wait(0.05):
            yield " "

    def _set_fault(self, name):
        if name not in ("none", *self.faults):
            abort(404)
        self.fault = None if name == "none" else name
        return "", 204

    def _serve_picture(self, name):
        return Response(PICTURE_SVG, mimetype="image/svg+xml")

    def _serve_product_page(self, _, slug):
        return f"<!doctype html><title>{escape(slug)}</title><h1>{escape(slug)}</h1>"
