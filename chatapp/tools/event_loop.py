"""The asyncio event loop that a worker's `async def` tools share."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from functools import cache
from typing import Any

from chatapp import concurrency
from chatapp.tools import asyncio_patches

_loop_lock = threading.Lock()


def run_coroutine(awaitable: Awaitable[Any]) -> Any:
    """Run `awaitable` on the shared loop, and return its result or raise its exception.

    It sees the caller's context variables, and so the Flask app context.
    """
    with _loop_lock:
        loop = _get_shared_loop(os.getpid())
    result, error = asyncio.run_coroutine_threadsafe(_capture_outcome(awaitable), loop).result()
    if error:
        raise error
    return result


def isolate_event_loops() -> None:
    """Let each greenlet of this thread run its own loop, as with `asyncio.run`. Idempotent."""
    if concurrency.is_gevent_patched():
        asyncio_patches.install_switch_tracer(concurrency.get_native_thread_id())


async def _capture_outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except BaseException as error:  # A SystemExit would otherwise stop the loop for all tools.
        return None, error


@cache
def _get_shared_loop(_process_id: int) -> asyncio.AbstractEventLoop:
    """Start one loop per process, so that tools can share async clients."""
    isolate_event_loops()
    loop = asyncio.SelectorEventLoop()
    if concurrency.is_gevent_patched():
        asyncio_patches.install_child_watcher(loop)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
