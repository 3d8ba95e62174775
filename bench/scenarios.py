"""Benchmarks of the chat alone, on the code paths and inputs that the comparison omits.

Each scenario takes the URL of the fake API, and yields `(label, summary)` table rows.
"""

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from tempfile import TemporaryDirectory

import httpx2

from bench import load
from bench.browser import BrowserBenchmark, launch_browser
from bench.fake_messages_api import DELTA_LENGTH
from bench.measure import Result, compute_medians, fetch_upstream_records, measure_median_ms
from bench.servers import NO_RATE_LIMITS, Target, run_chatapp, run_fake_api_with_tls
from chatapp.client import ChatClient
from chatapp.testing import FakeClaude, ToolCall
from chatapp.web.customer.responses import MESSAGES_PER_PAGE
from tests.support.processes import SHOP_APP
from tests.support.services import Postgres
from tests.support.waiting import wait_until

type Rows = Iterator[tuple[str, str]]


def measure_formats(api_url: str) -> Rows:
    cases = [
        (f"`{protocol}` format", partial(load.prepare_api_request, protocol=protocol), "typical")
        for protocol in ("agent", "chat", "ai-sdk")
    ]
    cases += [
        (f"HTML, `{answer_name}`", load.prepare_page_request, answer_name)
        for answer_name in ("typical", "cjk", "table", "code")
    ]
    for label, prepare_request, answer_name in cases:
        with run_chatapp(api_url) as target:
            yield f"{label}, 50 streams", _summarize_load(target, 50, prepare_request, answer_name)


def measure_upstreams(api_url: str) -> Rows:
    with (
        run_fake_api_with_tls() as (stats_url, tls_settings),
        run_chatapp(stats_url, **tls_settings) as target,
    ):
        yield "An upstream over TLS, 50 streams", _summarize_load(target, 50)
    with run_chatapp(api_url) as target:
        yield "Deltas of 30 characters, 50 streams", _summarize_load(target, 50, delta_length=30)
    with run_chatapp(api_url) as target:
        label = "Late in a 20,000-token conversation, 50 streams"
        yield label, _summarize_load(target, 50, load.prepare_long_history_request)


def measure_workers(api_url: str) -> Rows:
    with (
        Postgres() as postgres,
        run_chatapp(api_url, CHAT_DATABASE_URL=postgres.create_database()) as target,
    ):
        yield "PostgreSQL, 50 streams (the chat's own CPU)", _summarize_load(target, 50)
    for worker_count in (1, 2):
        with run_chatapp(api_url, worker_count) as target:
            label = f"300 streams on {worker_count} worker{'s' * (worker_count > 1)}"
            yield label, _summarize_load(target, 300)


def measure_cross_worker_streaming(api_url: str) -> Rows:
    with Postgres() as postgres, TemporaryDirectory() as directory:
        database_urls = {
            "SQLite": f"sqlite:///{directory}/chat.db",
            "PostgreSQL": postgres.create_database(),
        }
        for database_name, database_url in database_urls.items():
            with (
                run_chatapp(api_url, CHAT_DATABASE_URL=database_url) as writer,
                run_chatapp(api_url, CHAT_DATABASE_URL=database_url) as reader,
            ):
                runs = [_measure_remote_reader(writer, reader) for _ in range(9)]
            update_rates, stop_times_ms = zip(*runs, strict=True)
            summary = (
                f"{statistics.median(update_rates):.0f} updates a second; "
                f"Stop in {statistics.median(stop_times_ms):.0f} ms "
                f"(worst {max(stop_times_ms):.0f})"
            )
            yield f"Through another worker, {database_name}", summary


def measure_tool_calls(_api_url: str) -> Rows:
    with (
        FakeClaude() as claude,
        run_chatapp(claude.url, app=SHOP_APP, **claude.settings) as target,
        ChatClient(target.url) as client,
    ):

        def run_turn() -> None:
            for _ in range(7):
                claude.reply(*(ToolCall("check_stock", {"sku": str(sku)}) for sku in range(5)))
            claude.reply("Done.")
            assert len(client.send(client.start(), "Hi").server_tool_results) == 35

        yield "35 tool calls in 7 rounds", f"{measure_median_ms(run_turn):.0f} ms in all"


def measure_late_join(api_url: str) -> Rows:
    with run_chatapp(api_url) as target, httpx2.Client() as http:
        previous_record_count = len(fetch_upstream_records(api_url))
        _start_answer(http, target, "play long 400")

        def has_streamed_14_kb() -> bool:
            records = fetch_upstream_records(api_url)[previous_record_count:]
            return bool(records) and records[-1]["delta_count"] > 3500

        def join_stream() -> None:
            with http.stream("GET", f"{target.url}news", headers={"Chat-Seen": "0"}) as response:
                next(text for text in response.iter_text() if "prose" in text)

        wait_until(has_streamed_14_kb)
        join_ms = measure_median_ms(join_stream)
        yield "Joining `long` after 14 KB", f"{join_ms:.0f} ms to the text so far"


def measure_long_conversations(api_url: str) -> Rows:
    with run_chatapp(api_url, **NO_RATE_LIMITS) as target, launch_browser(target) as benchmark:
        baseline = compute_medians([benchmark.measure_answer("typical", 100) for _ in range(3)])
        with httpx2.Client() as http:
            http.get(target.url)
            token = http.cookies["chat_visitor"]
            benchmark.cookies = [{"name": "chat_visitor", "value": token, "url": target.url}]
            with ChatClient(target.url, token) as client:
                conversation_id = client.start()
                for message_count in (200, 2000):
                    for _ in range((message_count - len(client.messages(conversation_id))) // 2):
                        client.send(conversation_id, "play short 0")
                    open_ms = measure_median_ms(lambda: http.get(target.url))
                    result = compute_medians(
                        [_measure_next_answer(benchmark, client, conversation_id) for _ in range(3)]
                    )
                    main_thread_ratio = result["main_thread_ms"] / baseline["main_thread_ms"]
                    summary = (
                        f"opens in {open_ms:.0f} ms; "
                        f"send to upstream {result['send_to_upstream_ms']:.0f} ms; "
                        f"main thread {main_thread_ratio:.2f}× an empty one's"
                    )
                    yield f"A conversation of {message_count:,} messages", summary


def profile_server(api_url: str) -> Rows:
    for stream_count in (50, 250):
        with run_chatapp(api_url, app="bench.profiled_app:app") as target:
            samples_url = f"http://127.0.0.1:{target.port}/samples"
            httpx2.post(samples_url)  # Discards the samples from start-up.
            summary = _summarize_load(target, stream_count)
            samples = Counter(httpx2.post(samples_url).json())
        total = samples.total()
        shares = (f"{layer} {count / total:.0%}" for layer, count in samples.most_common())
        yield f"Profile, {stream_count} streams", f"{summary}; {'; '.join(shares)}"


# The keys are the arguments of `python -m bench`.
SCENARIOS = frozendict(
    formats=measure_formats,
    upstreams=measure_upstreams,
    workers=measure_workers,
    another_worker=measure_cross_worker_streaming,
    tools=measure_tool_calls,
    late_join=measure_late_join,
    long_conversations=measure_long_conversations,
    profile=profile_server,
)


def _summarize_load(
    target: Target,
    stream_count: int,
    prepare_request: load.RequestPreparer = load.prepare_page_request,
    answer_name: str = "typical",
    delta_length: int = DELTA_LENGTH,
) -> str:
    result = load.run_load_test(target, prepare_request, stream_count, answer_name, delta_length)
    return (
        f"{result['cpu_us_per_delta']:.0f} µs a delta; {result['finished']} finished, "
        f"at worst {result['worst_delay_s']} s late"
    )


def _start_answer(http: httpx2.Client, target: Target, prompt: str) -> None:
    """Submit `prompt` through the page's form, and leave the answer running."""
    http.get(target.url)
    http.post(f"{target.url}ask", data={"text": prompt})


def _measure_remote_reader(writer: Target, reader: Target) -> tuple[float, float]:
    """Return the update rate and the Stop latency in ms at `reader` of an answer on `writer`."""
    with httpx2.Client() as http:
        _start_answer(http, writer, "play typical 100")
        headers = {"Chat-Seen": load.parse_cursor(http.get(reader.url).text)}
        with http.stream("GET", f"{reader.url}news", headers=headers) as response:
            chunk_times = []
            for _ in response.iter_bytes():
                chunk_times.append(time.monotonic())
                if chunk_times[-1] - chunk_times[0] > 2:
                    break
        time.sleep(random.random() * 0.05)  # Jitter, so that Stop is not in phase with the poll.
        stop_time = time.time()
        http.post(f"{reader.url}stop", headers=headers)
    close_time = wait_until(lambda: fetch_upstream_records(writer.api_url)[-1]["disconnected_at"])
    update_count = sum(later - earlier > 0.01 for earlier, later in pairwise(chunk_times))
    return update_count / (chunk_times[-1] - chunk_times[0]), (close_time - stop_time) * 1000


def _measure_next_answer(
    benchmark: BrowserBenchmark, client: ChatClient, conversation_id: str
) -> Result:
    # Push the previous `typical` answer off the page, or the probe would match its last word.
    for _ in range(MESSAGES_PER_PAGE // 2):
        client.send(conversation_id, "play short 0")
    return benchmark.measure_answer("typical", 100)
