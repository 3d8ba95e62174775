"""The host app that the dumps were recorded with, and that the upgrade tests load them into.

Every release runs this file, so it uses only public names, and imports nothing from `tests`.
"""

import datetime as datetime_module
import inspect
import sys
import time
from pathlib import Path

import msgspec
from click.testing import CliRunner
from flask import Flask, request

import chatapp
from chatapp.cli import main

SETTINGS = frozendict(
    CHAT_IDENTITY_SECRET="an identity secret that only the tests use",
    CHAT_METRICS_TOKEN="for-prometheus-only",
    CHAT_PUBLIC_URL="https://chat.shop.example/chat",
    CHAT_TRUSTED_PROXIES="1",
)


class Clock:
    """A wall clock that starts frozen at `timestamp`."""

    def __init__(self, timestamp):
        self._timestamp, self._started_at = timestamp, None

    def get_time(self):
        return self._timestamp + (time.monotonic() - self._started_at if self._started_at else 0)

    def advance(self, seconds=0):
        """Step forward by `seconds`, and run from there."""
        self._timestamp, self._started_at = self.get_time() + seconds, time.monotonic()

    def freeze(self, timestamp=None):
        self._timestamp, self._started_at = timestamp or self.get_time(), None

    def install(self, set_attribute=setattr):
        """Replace `time.time`, and `datetime.now` in the loaded modules of the chat and PyJWT."""
        get_time = self.get_time

        class ClockDatetime(datetime_module.datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime_module.datetime.fromtimestamp(get_time(), tz)

        set_attribute(time, "time", get_time)
        for name, module in list(sys.modules.items()):
            if (
                name.partition(".")[0] in ("chatapp", "jwt")
                and vars(module).get("datetime") is datetime_module.datetime
                and "datetime.now(" in inspect.getsource(module)  # msgspec rejects a subclass.
            ):
                set_attribute(module, "datetime", ClockDatetime)


class Recipient:
    """A helpdesk or a mailer. While it `is_failing`, the email address decides how it fails."""

    def __init__(self):
        self.is_failing = True
        self.attempts, self.deliveries = {}, []

    def __call__(self, message):
        self.attempts[message.email] = payload = msgspec.json.decode(msgspec.json.encode(message))
        if self.is_failing and message.email.startswith("pending"):
            raise ConnectionError("The recipient is down.")
        if self.is_failing and message.email.startswith("failed"):
            raise chatapp.Undeliverable("The recipient refuses this address.")
        self.deliveries.append(payload)


def write_help_articles(directory):
    """Write the help content, and return the value for CHAT_HELP."""
    (directory / "help").mkdir()
    (directory / "help/returns.md").write_text("# Returns\n\nReturn any item within 30 days.\n")
    return "help"


def create_app():
    app = Flask(__name__, instance_path=str(Path.cwd()))
    app.helpdesk, app.mailer, app.cancelled_orders = Recipient(), Recipient(), []
    chat = chatapp.Chat(instructions="Help the test shop's customers.", escalate=app.helpdesk)
    chat.agent("returns", description="Returns and refunds", instructions="Handle returns.")

    @chat.tool(status="Checking {sku}…", timeout=2)
    def check_stock(ctx: chatapp.Context, sku: str) -> dict:
        """Return the number in stock."""
        ctx.progress("Asking the warehouse")
        if sku == "missing":
            raise chatapp.ToolError("There is no such product.")
        if sku == "broken":
            raise RuntimeError("The warehouse is down.")
        time.sleep({"slow": 3, "hung": 600}.get(sku, 0))
        return {"sku": sku, "left": 3}

    @chat.tool(approval="Cancel order {order_id}?")
    def cancel_order(order_id: str) -> dict:
        """Cancel an order."""
        app.cancelled_orders.append(order_id)
        return {"cancelled": order_id}

    @chat.client_tool
    def get_cart() -> None:
        """Return the cart's contents."""

    runtime = chat.init_app(app)
    if hasattr(runtime, "mail_replies_with"):  # Not in 0.1.0.
        runtime.mail_replies_with(app.mailer)
    return app


def create_recording_app(timestamp):
    """Return the app with a `Clock` at `timestamp`, and routes through which to control it."""
    app, clock = create_app(), Clock(timestamp)
    clock.install()
    clock.advance()

    @app.post("/control/advance")
    def advance_clock():
        clock.advance(request.json["seconds"])
        return {"time": clock.get_time()}

    @app.post("/control/freeze")
    def freeze_clock():
        clock.freeze(request.json.get("timestamp"))
        return {"time": clock.get_time()}

    @app.post("/control/cli")
    def run_cli():
        return {"output": CliRunner().invoke(main, request.json["arguments"]).stdout}

    @app.post("/control/attempts")
    def get_attempts():
        return {"helpdesk": app.helpdesk.attempts, "mailer": app.mailer.attempts}

    return app
