"""All use of asyncio's private interfaces. No function or class of asyncio is replaced.

docs/tools.md promises that tools may be `async def` or call `asyncio.run`. Under gevent, asyncio
has no public interface for two things that this needs:

- It stores the running loop per native thread, which all greenlets share, so a second
  `asyncio.run` would fail. A greenlet tracer saves that state while a loop's greenlet waits.
- Without `os.pidfd_open`, it waits for a subprocess in `os.waitid`, which gevent does not patch and
  which blocks the worker. The chat's own loop gets another child watcher.

tests/tools/test_asyncio_patches.py fails if asyncio changes what this relies on.
"""

import asyncio
import os
import sys
import threading
from asyncio import _get_running_loop
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import greenlet
from gevent.hub import Hub

UNKNOWN_RETURN_CODE = 255  # What asyncio reports for a child that was reaped elsewhere.


class _LoopState(NamedTuple):
    loop: asyncio.AbstractEventLoop
    task: asyncio.Task[Any] | None
    asyncgen_hooks: tuple[Any, Any]


class _CooperativeChildWatcher:
    """Waits for each subprocess in a greenlet, with gevent's `os.waitpid`."""

    def add_child_handler(self, pid: int, callback: Callable[..., None], *args: Any) -> None:
        loop = asyncio.get_running_loop()

        def wait_for_exit() -> None:
            return_code = UNKNOWN_RETURN_CODE
            with suppress(ChildProcessError):
                return_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            loop.call_soon_threadsafe(callback, pid, return_code, *args)

        threading.Thread(target=wait_for_exit, daemon=True).start()


def install_child_watcher(loop: asyncio.AbstractEventLoop) -> None:
    """Make `loop` wait for its subprocesses without blocking other greenlets."""
    loop._watcher = _CooperativeChildWatcher()  # type: ignore[attr-defined]


@cache
def install_switch_tracer(_thread_id: int) -> None:
    """Make the running loop greenlet-local in the calling thread, whose id is `_thread_id`."""
    saved_states: dict[greenlet.greenlet, _LoopState] = {}
    previous_tracer = greenlet.gettrace()  # gevent's monitor installs one.

    def trace_switch(event: str, greenlets: tuple[greenlet.greenlet, greenlet.greenlet]) -> None:
        origin, target = greenlets
        # Only a switch to the hub is a wait. SQLAlchemy switches greenlets within one task.
        if (loop := _get_running_loop()) and isinstance(target, Hub):
            saved_states[origin] = _suspend_loop(loop)
        if target in saved_states:
            _restore_loop(saved_states.pop(target))
        if previous_tracer:
            previous_tracer(event, greenlets)

    greenlet.settrace(trace_switch)


def _suspend_loop(loop: asyncio.AbstractEventLoop) -> _LoopState:
    state = _LoopState(loop, asyncio.current_task(loop), sys.get_asyncgen_hooks())
    if state.task:
        asyncio._leave_task(loop, state.task)
    sys.set_asyncgen_hooks(None, None)  # They decide which loop finalizes a new async generator.
    asyncio._set_running_loop(None)
    return state


def _restore_loop(state: _LoopState) -> None:
    asyncio._set_running_loop(state.loop)
    sys.set_asyncgen_hooks(*state.asyncgen_hooks)
    if state.task:
        asyncio._enter_task(state.loop, state.task)
