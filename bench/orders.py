"""Load time, event-loop stalls, memory and lookup time for a large order export.

python -m bench.orders [ORDER_COUNT [PLATFORM]]
"""

# ruff: noqa: E402
from gevent import monkey

monkey.patch_all()

import csv
import gc
import itertools
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import gevent
import psutil

from chatapp.shop.orders.exports import OrderFile

SAMPLES_DIRECTORY = Path(__file__).parent.parent / "tests/shop/samples"
# The columns of the order number, the email address and the order date.
COLUMNS_BY_PLATFORM = frozendict(
    shopify=("Name", "Email", "Created at"),
    woocommerce=("order_number", "billing_email", "order_date"),
)


def write_export(path: Path, platform: str, order_count: int) -> None:
    """Write `order_count` copies of the sample orders over three years, with unique customers."""
    sample_path = SAMPLES_DIRECTORY / f"{platform}-export.csv"
    with sample_path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    number_column, email_column, date_column = map(header.index, COLUMNS_BY_PLATFORM[platform])
    orders = [list(group) for _, group in itertools.groupby(rows, lambda row: row[number_column])]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for index, order_rows in zip(range(order_count), itertools.cycle(orders)):
            offset = timedelta(seconds=index * 3 * 365 * 86400 // order_count)
            for row in order_rows:
                row[number_column] = str(index)
                row[email_column] = f"c{index}@example.com"
                row[date_column] = str(datetime(2024, 1, 1) + offset)
                writer.writerow(row)


class StallMonitor:
    """Records the longest scheduling delay of a greenlet that waits on a socket, as answers do."""

    def __init__(self) -> None:
        self.max_wall_seconds = self.max_cpu_seconds = self.peak_rss_bytes = 0.0

    def run(self) -> None:
        receiver, sender = socket.socketpair()
        process = psutil.Process()
        while True:
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            gevent.spawn_later(0.001, sender.send, b".")
            receiver.recv(1)
            self.max_wall_seconds = max(self.max_wall_seconds, time.perf_counter() - start_time)
            self.max_cpu_seconds = max(self.max_cpu_seconds, time.process_time() - start_cpu_time)
            self.peak_rss_bytes = max(self.peak_rss_bytes, process.memory_info().rss)


def measure_gc_ms() -> float:
    """Return the CPU time of a full garbage collection."""
    start_time = time.process_time()
    gc.collect()
    return (time.process_time() - start_time) * 1e3


def report_export_costs(path: Path, platform: str, order_count: int) -> None:
    replacement_path = path.with_suffix(".new")
    write_export(path, platform, order_count)
    write_export(replacement_path, platform, order_count + 1)
    OrderFile(SAMPLES_DIRECTORY / f"{platform}-export.csv")  # Keeps imports out of the timings.
    time.sleep(0.5)
    initial_gc_ms, initial_rss_bytes = measure_gc_ms(), psutil.Process().memory_info().rss
    monitor = StallMonitor()
    monitor_greenlet = gevent.spawn(monitor.run)
    gevent.sleep(0.01)

    start_time = time.perf_counter()
    orders = OrderFile(path)
    load_seconds = time.perf_counter() - start_time
    loaded_mb = (psutil.Process().memory_info().rss - initial_rss_bytes) / 1e6

    summary = orders.get_summary()
    replacement_path.replace(path)
    while orders.get_summary() == summary:
        gevent.sleep(0.05)
    gevent.sleep(0.05)
    monitor_greenlet.kill()

    lookup_times_ms = []
    for index in range(0, order_count, 10):
        start_time = time.perf_counter()
        [_] = orders.find_by_email(f"c{index}@example.com")
        lookup_times_ms.append((time.perf_counter() - start_time) * 1e3)

    stall_ms, stall_cpu_ms = monitor.max_wall_seconds * 1e3, monitor.max_cpu_seconds * 1e3
    peak_mb = (monitor.peak_rss_bytes - initial_rss_bytes) / 1e6
    final_gc_ms = measure_gc_ms()
    median_ms, max_ms = statistics.median(lookup_times_ms), max(lookup_times_ms)
    print(f"{summary} ({path.stat().st_size / 1e6:.0f} MB)")
    print(f"  load             {load_seconds:.1f} s")
    print(f"  longest stall    {stall_ms:.0f} ms ({stall_cpu_ms:.0f} ms of CPU)")
    print(f"  full collection  {initial_gc_ms:.0f} ms before loading, {final_gc_ms:.0f} ms after")
    print(f"  memory           {loaded_mb:.0f} MB, {peak_mb:.0f} MB at most while reloading")
    print(f"  lookup           median {median_ms:.3f} ms, slowest {max_ms:.2f} ms")


def main(order_count: str = "100000", platform: str | None = None) -> None:
    if platform:
        with tempfile.TemporaryDirectory() as directory:
            report_export_costs(Path(directory, "orders.csv"), platform, int(order_count))
    else:
        for name in COLUMNS_BY_PLATFORM:  # In separate processes, so that no memory is reused.
            subprocess.run([sys.executable, "-m", "bench.orders", order_count, name], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
