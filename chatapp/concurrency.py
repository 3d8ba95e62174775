"""Cooperation with gevent: yielding in long loops, native threads, and a clock for timeouts.

The rest of the code uses `threading`, so that `flask run` works. Under gunicorn, gevent turns
those threads into greenlets that share one native thread.
"""

import time
from collections.abc import Callable, Iterable, Iterator

lazy import gevent
lazy from gevent import monkey

TIME_SLICE_SECONDS = 0.004
YIELD_SECONDS = 0.001  # gevent's sleep(0) switches greenlets without polling their sockets.
# A worker reads `get_active_time` several times a second, so a longer gap is a stall.
MAX_CLOCK_GAP_SECONDS = 1

_last_clock_reading = time.monotonic(), 0.0


def yield_control() -> None:
    """Let the worker's other greenlets run."""
    time.sleep(YIELD_SECONDS)


def iterate_cooperatively[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, calling `yield_control` after every `TIME_SLICE_SECONDS` of work."""
    slice_end = time.monotonic() + TIME_SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > slice_end:
            yield_control()
            slice_end = time.monotonic() + TIME_SLICE_SECONDS


def get_active_time() -> float:
    """Return the seconds for which this process has been running, excluding stalls.

    Timeouts use this clock, so that a tool which blocks the worker times out no other answer.
    """
    global _last_clock_reading
    (read_at, seconds), now = _last_clock_reading, time.monotonic()
    seconds += min(now - read_at, MAX_CLOCK_GAP_SECONDS)
    _last_clock_reading = now, seconds
    return seconds


def is_gevent_patched() -> bool:
    """Return whether `threading` creates greenlets."""
    return bool(monkey.is_module_patched("threading"))


def get_native_thread_id() -> int:
    """Return the id of the operating system's thread, which all of its greenlets share."""
    return int(monkey.get_original("_thread", "get_ident")())


def sleep_native_thread(seconds: float) -> None:
    """Block the native thread, without switching greenlets."""
    monkey.get_original("time", "sleep")(seconds)


def start_native_thread(function: Callable[[], None]) -> None:
    """Run `function` in a native thread. It must not use the event loop's sockets or pools."""
    monkey.get_original("_thread", "start_new_thread")(function, ())


def run_in_native_thread[T](function: Callable[[], T]) -> T:
    """Return the result of a blocking `function`, while other greenlets keep running."""
    if not is_gevent_patched():
        return function()

    def capture_error() -> T | Exception:
        try:
            return function()
        except Exception as error:  # gevent would print a traceback for it.
            return error

    result: T | Exception = gevent.get_hub().threadpool.apply(capture_error)
    if isinstance(result, Exception):
        raise result
    return result
