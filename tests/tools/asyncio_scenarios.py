"""Scenarios for test_asyncio_patches.py. The command-line argument names the one to run."""

from gevent import monkey

monkey.patch_all()

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE

import gevent

vars(os).pop("pidfd_open", None)  # As on macOS, and in conda-forge's builds.
MODULES = asyncio, asyncio.events, asyncio.unix_events, asyncio.SelectorEventLoop, os
ORIGINAL_ATTRIBUTES = [dict(vars(module)) for module in MODULES]

from chatapp.tools.event_loop import isolate_event_loops, run_coroutine


def run_concurrently(function, arguments):
    greenlets = [gevent.spawn(function, argument) for argument in arguments]
    gevent.joinall(greenlets, raise_error=True)
    return [greenlet.value for greenlet in greenlets]


def check_subprocess_does_not_block_other_greenlets():
    async def echo(text):
        # `cat` exits only once its input is closed, so a blocking wait would deadlock.
        process = await asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE)
        await asyncio.sleep(0.1)
        output, _ = await process.communicate(text)
        return output, process.returncode

    results = run_concurrently(lambda text: run_coroutine(echo(text)), [b"a", b"b", b"c"])
    assert results == [(b"a", 0), (b"b", 0), (b"c", 0)]


def check_subprocess_return_codes():
    async def get_return_codes():
        failing = await asyncio.create_subprocess_shell("exit 7")
        killed = await asyncio.create_subprocess_exec("sleep", "30")
        killed.kill()
        return await failing.wait(), await killed.wait()

    for _ in range(10):
        assert run_coroutine(get_return_codes()) == (7, -signal.SIGKILL)


def check_greenlets_run_separate_loops():
    async def get_loop(seconds):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        gevent.sleep(seconds)
        await asyncio.sleep(seconds)
        assert (loop, task) == (asyncio.get_running_loop(), asyncio.current_task())
        return loop

    isolate_event_loops()
    shared_loop = run_coroutine(get_loop(0.01))
    loops = run_concurrently(lambda seconds: asyncio.run(get_loop(seconds)), [0.03, 0.01, 0.02])
    assert len({shared_loop, *loops}) == 4


def check_libraries_are_unpatched():
    isolate_event_loops()
    run_coroutine(asyncio.sleep(0))
    assert [dict(vars(module)) for module in MODULES] == ORIGINAL_ATTRIBUTES


if __name__ == "__main__":
    globals()[sys.argv[1]]()
