"""The app that gunicorn serves in tests. Its tools record their runs in the working directory."""

import asyncio
import threading
import time
from pathlib import Path

from flask import current_app
from sqlalchemy.util import greenlet_spawn

from chatapp import Chat, Context, ToolError
from chatapp.server.standalone import create_base_app, exit_on_bad_settings

TOOL_RUNS_FILENAME = "tool-runs"


def record_tool_run(line):
    with Path(TOOL_RUNS_FILENAME).open("a") as file:
        file.write(f"{line}\n")


def read_tool_runs(directory):
    """Return the lines that `record_tool_run` wrote while `directory` was the working directory."""
    path = Path(directory) / TOOL_RUNS_FILENAME
    return path.read_text().splitlines() if path.exists() else []


def create_app(**options):
    """Return the test shop. `options` are passed to `Chat`."""
    chat = Chat(instructions="Help the customers of the test shop.", **options)
    _add_shop_tools(chat)
    _add_asyncio_tools(chat)
    chat.agent("returns", description="Returns and refunds", instructions="Handle returns.")
    app = create_base_app(__name__)
    with exit_on_bad_settings():
        chat.init_app(app)
    return app


def _add_shop_tools(chat):
    @chat.tool(status="Checking {sku}…")
    def check_stock(ctx: Context, sku: str, seconds: float = 0) -> dict:
        """How many are left."""
        record_tool_run(f"check_stock {ctx.call_id}")
        time.sleep(seconds)
        while sku == "held" and not Path("released").exists():
            time.sleep(0.02)
        if sku == "none":
            raise ToolError("There is no such product.")
        return {"sku": sku, "left": 3}

    @chat.tool(approval="Cancel order {order_id}?")
    def cancel_order(ctx: Context, order_id: str, seconds: float = 0) -> dict:
        """Cancel an order."""
        record_tool_run(f"cancel_order {ctx.call_id}")
        ctx.progress("Asking the warehouse")
        time.sleep(seconds)
        return {"cancelled": order_id}

    @chat.client_tool
    def get_cart() -> None:
        """What is in the cart."""

    @chat.client_tool(approval="Add {sku} to the cart?")
    def add_to_cart(sku: str) -> None:
        """Add a product to the cart."""


def _add_asyncio_tools(chat):
    async_barrier, thread_barrier = asyncio.Barrier(3), threading.Barrier(3, timeout=20)

    @chat.tool
    async def await_barrier(ctx: Context) -> str:
        """Return once three calls are running."""
        ctx.progress("Waiting for the others")
        await async_barrier.wait()
        return current_app.name

    async def generate_ticks():
        while True:
            yield await asyncio.sleep(0.01, "tick")

    async def consume_ticks(count):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        thread_barrier.wait()  # Under gevent, this switches to the other loops in mid-task.
        generator = generate_ticks()
        ticks = [await anext(generator) for _ in range(count)]
        assert (loop, task) == (asyncio.get_running_loop(), asyncio.current_task())
        # SQLAlchemy's async API runs sync code in a greenlet, which must still find the loop.
        assert await greenlet_spawn(asyncio.current_task) is task
        return await asyncio.to_thread(ticks.pop)

    @chat.tool
    def run_event_loop(count: int) -> str:
        """Run a private event loop while two other calls run theirs."""
        return asyncio.run(consume_ticks(count))
