"""Timing, resource usage and statistics shared by the benchmarks."""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.request import urlopen

import psutil

type Result = dict[str, Any]


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    rss_mb: float


def get_resource_usage(pid: int) -> ResourceUsage:
    """Return the total usage of process `pid` and its descendants."""
    root = psutil.Process(pid)
    cpu_seconds = rss_mb = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            cpu_seconds += sum(process.cpu_times()[:4])
            rss_mb += process.memory_info().rss / 1e6
    return ResourceUsage(cpu_seconds, rss_mb)


def fetch_upstream_records(api_url: str) -> list[Result]:
    """Return the fake API's record of every request so far."""
    with urlopen(f"{api_url}/stats", timeout=10) as response:
        return json.load(response)


def compute_medians(runs: list[Result]) -> Result:
    """Return the median of each metric across `runs`, or None if any run lacks it."""
    columns = {metric: [run[metric] for run in runs] for metric in runs[0]}
    return {
        metric: None if None in values else statistics.median_low(values)
        for metric, values in columns.items()
    }


def measure_median_ms(action: Callable[[], object], run_count: int = 5) -> float:
    """Return the median wall time of `run_count` calls of `action`."""
    durations_ms = []
    for _ in range(run_count):
        start_time = time.perf_counter()
        action()
        durations_ms.append((time.perf_counter() - start_time) * 1000)
    return statistics.median(durations_ms)


def round_floats(result: Result) -> Result:
    return {
        metric: round(value, 2) if isinstance(value, float) else value
        for metric, value in result.items()
    }
