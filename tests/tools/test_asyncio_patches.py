"""asyncio under gevent. Each scenario runs in its own process, which gevent may patch."""

import asyncio
import subprocess
import sys

import pytest

from tests.support.processes import PROJECT_ROOT


@pytest.mark.parametrize(
    "scenario",
    [
        "check_subprocess_does_not_block_other_greenlets",
        "check_subprocess_return_codes",
        "check_greenlets_run_separate_loops",
        "check_libraries_are_unpatched",
    ],
)
def test_asyncio_under_gevent(scenario):
    command = [sys.executable, "-m", "tests.tools.asyncio_scenarios", scenario]
    result = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_asyncio_internals_are_unchanged():
    names = {"_get_running_loop", "_set_running_loop", "_enter_task", "_leave_task"}
    assert names <= set(asyncio.__all__), "Review tools/asyncio_patches.py."
    loop = asyncio.SelectorEventLoop()
    loop.close()
    assert callable(loop._watcher.add_child_handler), "Review tools/asyncio_patches.py."
