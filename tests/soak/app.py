"""The test shop, with a blocking tool and a route that reports the worker's resource usage."""

import gc

import psutil

from chatapp import concurrency
from tests.support.app import identify_staff
from tests.support.instrumented_shop import create_app_with_switch_tracing

app = create_app_with_switch_tracing(staff=identify_staff)


@app.extensions["chatapp"].agents.builtin.tool
def block(seconds: float) -> str:
    """Blocks in C."""
    concurrency.sleep_native_thread(seconds)
    return "Unblocked."


@app.get("/resources")
def get_resource_usage():
    gc.collect()
    process = psutil.Process()
    return {
        "pid": process.pid,
        "open files": process.num_fds(),
        "objects": len(gc.get_objects()),
        "memory KB": process.memory_info().rss // 1024,
    }
