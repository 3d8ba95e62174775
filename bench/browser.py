"""Measures a streaming chat page as a black box in headless Chromium."""

import asyncio
import os
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Page, sync_playwright
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

from bench.fake_messages_api import FIRST_WORD, get_last_word, load_deltas
from bench.measure import Result, fetch_upstream_records, get_resource_usage, round_floats
from bench.servers import Target

TIMEOUT_SECONDS = 60  # How far a page may lag behind the upstream before the run is abandoned.
REQUEST_LINE = re.compile(rb"(?:GET|POST|PUT|PATCH|DELETE|HEAD) (/[^ ?]*)\S* HTTP/1")
ASSET_PATH = re.compile(rb"\.(m?js|css|wasm|woff2?|ttf|svg|png|ico)$")
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class CountingProxy:
    """Counts server-to-browser TCP payload bytes in `byte_counts`, as "asset" or "data"."""

    def __init__(self, port: int, upstream_port: int) -> None:
        self.byte_counts: Counter[str] = Counter()
        self._upstream_port = upstream_port
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._relay_connection, "127.0.0.1", port)
        )
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)

    async def _relay_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        category = "data"

        async def copy_stream(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal category
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    if sink is writer:
                        self.byte_counts[category] += len(data)
                    elif request_line := REQUEST_LINE.match(data):
                        category = "asset" if ASSET_PATH.search(request_line[1]) else "data"
                    sink.write(data)
                    await sink.drain()
            sink.close()

        upstream_reader, upstream_writer = await asyncio.open_connection(
            "127.0.0.1", self._upstream_port
        )
        await asyncio.gather(
            copy_stream(reader, upstream_writer), copy_stream(upstream_reader, writer)
        )


class BrowserBenchmark:
    """Each `measure_` method opens `target` in a new browser context and returns its metrics."""

    def __init__(self, target: Target, browser: Browser, proxy: CountingProxy) -> None:
        self.cookies: list[Any] = []  # Set these to load an existing conversation.
        self._target = target
        self._browser = browser
        self._proxy = proxy

    def measure_answer(self, answer_name: str, rate: int) -> Result:
        """Measure one cold page load and one uninterrupted answer at `rate` deltas a second."""
        byte_counts = self._proxy.byte_counts
        with self._open_page() as page:
            page_bytes = byte_counts.total()
            script_bytes = page.evaluate("bench.countScriptBytes()")
            self._type_prompt(page, answer_name, rate)
            cdp = page.context.new_cdp_session(page)
            cdp.send("Performance.enable", {"timeDomain": "threadTicks"})

            def get_metrics() -> dict[str, float]:
                metrics = cdp.send("Performance.getMetrics")["metrics"]
                return {metric["name"]: metric["value"] for metric in metrics}

            byte_counts.clear()
            before, usage_before = get_metrics(), get_resource_usage(self._target.pid)
            deadline = _submit_prompt(page, answer_name, rate)
            first_word_time = _wait_for_promise(page, "bench.firstWordTime", deadline)
            submit_time = page.evaluate("bench.lastInputTime")
            last_word_time = _wait_for_promise(page, "bench.lastWordTime", deadline)
            page.wait_for_timeout(500)  # Let any final render finish.
            after, usage_after = get_metrics(), get_resource_usage(self._target.pid)
            # A page that never finished is too busy to evaluate anything.
            long_tasks = page.evaluate("bench.longTaskDurations") if last_word_time else []
            record = self._fetch_records()[-1]

            def get_increase_ms(metric: str) -> float:
                return (after[metric] - before[metric]) * 1000

            result = {
                "finished": last_word_time is not None,
                "page_kb": page_bytes / 1e3,
                "page_js_kb": script_bytes / 1e3,
                "lazy_assets_kb": byte_counts["asset"] / 1e3,
                "answer_kb": byte_counts["data"] / 1e3,
                "main_thread_ms": get_increase_ms("TaskDuration"),
                "script_ms": get_increase_ms("ScriptDuration"),
                "layout_ms": get_increase_ms("LayoutDuration"),
                "style_ms": get_increase_ms("RecalcStyleDuration"),
                "renderer_process_ms": get_increase_ms("ProcessTime"),
                "style_recalcs": after["RecalcStyleCount"] - before["RecalcStyleCount"],
                "long_tasks": len(long_tasks) if last_word_time else None,
                "longest_task_ms": max(long_tasks, default=0) if last_word_time else None,
                "server_cpu_ms": _subtract_ms(usage_after.cpu_seconds, usage_before.cpu_seconds),
                "server_rss_mb": usage_after.rss_mb,
                "send_to_upstream_ms": _subtract_ms(record["received_at"], submit_time),
                "first_text_ms": _subtract_ms(first_word_time, record["first_delta_at"]),
                "end_lag_ms": _subtract_ms(last_word_time, record["last_delta_at"]),
                "load_average": os.getloadavg()[0],
            }
            return round_floats(result)

    def measure_selection(self) -> Result:
        """Check whether a text selection survives streaming, and the final render."""
        with self._open_streaming_page() as page:
            selection = page.evaluate("word => bench.selectText(word)", FIRST_WORD)
            if not selection:
                raise RuntimeError(f"No visible text node starts with {FIRST_WORD!r}")
            page.wait_for_timeout(2000)
            streaming_selection = page.evaluate("getSelection().toString()")
            _wait_for_promise(page, "bench.lastWordTime", time.monotonic() + TIMEOUT_SECONDS)
            page.wait_for_timeout(500)
            final_selection = page.evaluate("getSelection().toString()")
        return {
            "kept_while_streaming": streaming_selection == selection,
            "kept_at_end": final_selection == selection,
        }

    def measure_update_rate(self) -> Result:
        """Measure how often the text changes while `typical` streams at 100 deltas a second."""
        with self._open_page() as page:
            self._type_prompt(page, "typical", 100)
            page.evaluate("bench.recordUpdates()")
            deadline = _submit_prompt(page, "typical", 100)
            start_time = _wait_for_promise(page, "bench.firstWordTime", deadline)
            end_time = _wait_for_promise(page, "bench.lastWordTime", deadline)
            if start_time is None or end_time is None:
                raise RuntimeError(f"The page lagged the upstream by over {TIMEOUT_SECONDS} s")
            update_times = page.evaluate("bench.updateTimes")
        timestamps = [timestamp for timestamp in update_times if start_time < timestamp < end_time]
        gaps = [later - earlier for earlier, later in pairwise([start_time, *timestamps, end_time])]
        update_rate = len(gaps) / (end_time - start_time)
        return round_floats({"updates_per_s": update_rate, "longest_gap_ms": max(gaps) * 1000})

    def measure_stop(self) -> Result:
        """Measure from Stop to the upstream disconnect. It is None if the upstream completed."""
        with self._open_streaming_page() as page:
            # A raw click: page.click() waits for idle frames, which a busy page never has.
            rect = page.evaluate("document.querySelector('#stop').getBoundingClientRect().toJSON()")
            page.mouse.click(rect["x"] + rect["width"] / 2, rect["y"] + rect["height"] / 2)
            click_time = page.evaluate("bench.lastInputTime")
            record = self._wait_for_upstream_end(-1)
            return round_floats({"stop_ms": _subtract_ms(record["disconnected_at"], click_time)})

    def measure_reload(self) -> Result:
        """Check whether the whole answer renders after a reload, with no new upstream request."""
        with self._open_streaming_page() as page:
            request_count = len(self._fetch_records())
            page.reload()
            record = self._wait_for_upstream_end(request_count - 1)
            expression = f"bench.waitForWord('{get_last_word('typical')}', 0)"
            last_word_time = _wait_for_promise(page, expression, time.monotonic() + 3)
            is_complete = bool(last_word_time) and FIRST_WORD in page.inner_text("body")
            return {
                "resumed": is_complete and len(self._fetch_records()) == request_count,
                "upstream_cancelled": record["disconnected_at"] is not None,
            }

    @contextmanager
    def _open_page(self) -> Iterator[Page]:
        """Yield the page, loaded with an empty cache, once the network is idle."""
        byte_counts = self._proxy.byte_counts
        with self._browser.new_context(viewport={"width": 1280, "height": 800}) as context:
            context.add_cookies(self.cookies)
            context.add_init_script(path=Path(__file__).with_name("probe.js"))
            page = context.new_page()
            page.set_default_timeout(TIMEOUT_SECONDS * 1000)
            byte_counts.clear()
            url = urlsplit(self._target.url)
            page.goto(url._replace(netloc=f"127.0.0.1:{self._target.proxy_port}").geturl())
            page.wait_for_selector(self._target.input_selector)
            for _ in range(10):
                previous_total = byte_counts.total()
                page.wait_for_timeout(700)
                if byte_counts.total() == previous_total:
                    break
            yield page

    @contextmanager
    def _open_streaming_page(self) -> Iterator[Page]:
        """Yield a page that has rendered the first 2 seconds of a 15-second answer."""
        with self._open_page() as page:
            self._type_prompt(page, "typical", 50)
            _wait_for_promise(page, "bench.firstWordTime", _submit_prompt(page, "typical", 50))
            page.wait_for_timeout(2000)
            yield page

    def _type_prompt(self, page: Page, answer_name: str, rate: int) -> None:
        page.fill(self._target.input_selector, f"play {answer_name} {rate}")
        page.wait_for_timeout(200)

    def _fetch_records(self) -> list[Result]:
        return fetch_upstream_records(self._target.api_url)

    def _wait_for_upstream_end(self, request_index: int) -> Result:
        while True:  # Bounded, because the fake API finishes every answer on its own schedule.
            record = self._fetch_records()[request_index]
            if record["disconnected_at"] or record["last_delta_at"]:
                return record
            time.sleep(0.1)


@contextmanager
def launch_browser(target: Target) -> Iterator[BrowserBenchmark]:
    """Yield a benchmark for `target`, after one warm-up answer."""
    proxy = CountingProxy(target.proxy_port, target.port)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        benchmark = BrowserBenchmark(target, browser, proxy)
        benchmark.measure_answer("typical", 0)
        yield benchmark
        browser.close()
    proxy.close()


def _submit_prompt(page: Page, answer_name: str, rate: int) -> float:
    """Start the probe, which is idle while the answer streams, submit, and return the deadline."""
    duration_ms = (len(load_deltas(answer_name)) - 1) / rate * 1000 if rate else 0
    page.evaluate(
        """([firstWord, lastWord, durationMs]) => {
            bench.longTaskDurations.length = 0;
            bench.firstWordTime = bench.waitForWord(firstWord, 0);
            bench.lastWordTime = bench.waitForWord(lastWord, durationMs);
        }""",
        [FIRST_WORD, get_last_word(answer_name), duration_ms],
    )
    page.keyboard.press("Enter")
    return time.monotonic() + duration_ms / 1000 + TIMEOUT_SECONDS


def _wait_for_promise(page: Page, expression: str, deadline: float) -> float | None:
    """Return the value of the promise `expression`, or None at `deadline`, even on a busy page."""
    with suppress(PlaywrightTimeoutError):
        timeout_ms = max(1, (deadline - time.monotonic()) * 1000)
        return page.wait_for_function(f"() => {expression}", timeout=timeout_ms).json_value()
    return None


def _subtract_ms(end_seconds: float | None, start_seconds: float | None) -> float | None:
    if end_seconds is None or start_seconds is None:
        return None
    return (end_seconds - start_seconds) * 1000
