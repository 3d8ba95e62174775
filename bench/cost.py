"""Latency and model cost of release 0.1.0 and of the current code, with a simulated model.

The model takes 700 ms to start each request, and bills by the documented rules of the prompt cache.
It calls `search_help` unless its input already contains the text that answers the question.
"""

import json
import random
import statistics
import time
import tomllib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from bench.servers import extract_first_release
from chatapp.testing import FakeClaude, Item, PromptCache, Request, Text, ToolCall
from chatapp.testing.cache import TTL_SECONDS, Prefix, compute_prefixes
from tests.support.api_client import ApiClient
from tests.support.processes import PROJECT_ROOT, Gunicorn

SHOP = tomllib.loads(Path(__file__).with_name("shop.toml").read_text())
ARTICLES_BY_QUESTION = frozendict(
    {question: article for article in SHOP["articles"] for question in article["questions"]}
)
ORDER_INPUT = frozendict(order_id="1012", email="maya.okonkwo@example.com")
ORDER_QUESTION = "Where is order {order_id}? My email is {email}".format(**ORDER_INPUT)
CONVERSATION_COUNT = 100
DOLLARS_PER_MILLION_TOKENS = frozendict(
    input_tokens=2,
    output_tokens=10,
    cache_read_input_tokens=0.1,
    ephemeral_5m_input_tokens=2.5,
    ephemeral_1h_input_tokens=4,
)
DAILY_CHAT_COUNTS = (20, 400, 5_000)
SIMULATED_CHAT_COUNT, RECORDED_CHAT_COUNT = 5_000, 20
ACTIVE_SECONDS_PER_DAY = 16 * 3600
SECONDS_BETWEEN_REQUESTS = 30
FILLER_ARTICLE_COUNT = 66  # Brings the help to just under the default CHAT_HELP_PROMPT_TOKENS.

type Recording = list[tuple[list[Prefix], int]]  # Each request's prefixes and output tokens.


def main() -> None:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        _write_articles(directory, len(SHOP["articles"]))
        baseline, current = (
            _measure_warm_cache(directory, source_directory)
            | _measure_cold_cache(directory, source_directory)
            for source_directory in (extract_first_release(directory), PROJECT_ROOT)
        )
    print("| | 0.1.0 | Now | Ratio |\n| --- | --: | --: | --: |")
    for label in baseline:
        ratio = baseline[label] / current[label] if current[label] else float("nan")
        print(f"| {label} | {baseline[label]:,.6g} | {current[label]:,.6g} | {ratio:.2f}× |")
    report_daily_costs()


def report_daily_costs() -> None:
    """Print the cents per conversation, by help size, the shared prefix's TTL and daily volume."""
    print(f"\n| Help | Prefix tokens | TTL | {' | '.join(map(str, DAILY_CHAT_COUNTS))} |")
    article_count = len(SHOP["articles"])
    for label, count, settings in (
        ("Searched only", article_count, {"CHAT_HELP_PROMPT_TOKENS": 0}),
        ("Small", article_count, {}),
        ("At the limit", article_count + FILLER_ARTICLE_COUNT, {}),
    ):
        recordings = _record_conversations(count, settings)
        prefix_tokens = next(item.token_count for item in recordings[0][0][0] if item.ttl_seconds)
        for ttl, ttl_seconds in TTL_SECONDS.items():
            cents = (_simulate_cents(recordings, ttl_seconds, n) for n in DAILY_CHAT_COUNTS)
            cells = " | ".join(f"{value:.2f}" for value in cents)
            print(f"| {label} | {prefix_tokens:,} | {ttl} | {cells} |", flush=True)


def _write_articles(directory: Path, article_count: int) -> None:
    """Write the shop's articles, repeating them as needed."""
    (directory / "help").mkdir()
    for index, article in zip(range(article_count), cycle(SHOP["articles"])):
        (directory / f"help/{index}.md").write_text(f"# {article['title']}\n\n{article['text']}")


def _record_conversations(article_count: int, settings: dict[str, Any]) -> list[Recording]:
    recordings = []
    with TemporaryDirectory() as directory, FakeClaude(_generate_reply) as claude:
        _write_articles(Path(directory), article_count)
        with _run_server(Path(directory), PROJECT_ROOT, claude, **settings) as server:
            for questions in _generate_scripts()[:RECORDED_CHAT_COUNT]:
                start_index = len(claude.requests)
                _run_conversation(server, questions)
                requests = claude.requests[start_index:]
                recordings.append(
                    [
                        (compute_prefixes(item.body), item.usage["output_tokens"])
                        for item in requests
                    ]
                )
    return recordings


def _simulate_cents(recordings: list[Recording], ttl_seconds: int, daily_count: int) -> float:
    """Replay `recordings` at random times. Return the mean cost of a conversation."""
    rng, timeline = random.Random(1), []
    for number, recording in zip(range(SIMULATED_CHAT_COUNT), cycle(recordings)):
        start_time = number // daily_count * 86_400 + rng.uniform(0, ACTIVE_SECONDS_PER_DAY)
        for index, request in enumerate(recording):
            timeline.append((start_time + index * SECONDS_BETWEEN_REQUESTS, number, *request))
    now, usages = 0.0, []
    cache = PromptCache(clock=lambda: now)
    for request_time, number, prefixes, output_tokens in sorted(timeline):
        now = request_time
        shared_index = next(index for index, item in enumerate(prefixes) if item.ttl_seconds)
        replayed = [prefixes[shared_index]._replace(ttl_seconds=ttl_seconds)]
        # Replays of one recording stand for different conversations, so their keys must differ.
        replayed += [
            item._replace(key=item.key + b"%d" % number) for item in prefixes[shared_index + 1 :]
        ]
        usages.append(cache.read_entries(replayed) | {"output_tokens": output_tokens})
        cache.write_entries(replayed)
    return 100 * _compute_dollars(usages) / SIMULATED_CHAT_COUNT


def _measure_warm_cache(directory: Path, source_directory: Path) -> dict[str, float]:
    """Run ten conversations at a time, so that their shared prefix stays cached."""
    with (
        FakeClaude(_generate_reply, cache=PromptCache(), start_seconds=0.7) as claude,
        _run_server(directory, source_directory, claude) as server,
        ThreadPoolExecutor(10) as pool,
    ):
        latencies = [*chain(*pool.map(partial(_run_conversation, server), _generate_scripts()))]
    return {
        "First word of a policy answer, median, ms": round(statistics.median(latencies) * 1000),
        "The same, mean, ms": round(statistics.mean(latencies) * 1000),
        "Model requests": len(claude.requests),
        **_count_tokens(request.usage for request in claude.requests),
        "Dollars in all": _compute_dollars(request.usage for request in claude.requests),
    }


def _measure_cold_cache(directory: Path, source_directory: Path) -> dict[str, float]:
    """Run conversations a simulated hour apart, so that each starts with an empty cache."""
    now = 0
    with (
        FakeClaude(_generate_reply, cache=PromptCache(clock=lambda: now)) as claude,
        _run_server(directory, source_directory, claude) as server,
    ):
        for questions in _generate_scripts():
            now += 3600
            _run_conversation(server, questions)
    dollars = _compute_dollars(request.usage for request in claude.requests)
    return {"Dollars, with an hour between conversations": dollars}


def _generate_scripts() -> list[list[str]]:
    """Return each conversation's questions: two about policy and one about an order, shuffled."""
    rng = random.Random(1)
    return [
        rng.sample([*rng.sample([*ARTICLES_BY_QUESTION], 2), ORDER_QUESTION], 3)
        for _ in range(CONVERSATION_COUNT)
    ]


@contextmanager
def _run_server(
    directory: Path, source_directory: Path, claude: FakeClaude, **overrides: Any
) -> Iterator[Gunicorn]:
    settings = claude.settings | {
        "CHAT_HELP": directory / "help",
        "CHAT_ORDERS": PROJECT_ROOT / "tests/shop/samples/shopify-export.csv",
        "CHAT_INSTRUCTIONS": SHOP["instructions"],
        "CHAT_TRUSTED_PROXIES": 1,
        "PYTHONPATH": source_directory,
    }
    with Gunicorn(mkdtemp(dir=directory), settings | overrides, "wsgi:app") as server:
        time.sleep(5)  # Help content is ingested in the background.
        yield server
    assert not claude.rejections


def _count_tokens(usages: Iterable[dict[str, Any]]) -> dict[str, int]:
    counts = [usage | usage.get("cache_creation", {}) for usage in usages]
    return {
        token_type: sum(count.get(token_type, 0) for count in counts)
        for token_type in DOLLARS_PER_MILLION_TOKENS
    }


def _compute_dollars(usages: Iterable[dict[str, Any]]) -> float:
    microdollars = sum(
        count * DOLLARS_PER_MILLION_TOKENS[token_type]
        for token_type, count in _count_tokens(usages).items()
    )
    return round(microdollars / 1e6, 3)


def _run_conversation(server: Gunicorn, questions: list[str]) -> list[float]:
    """Ask `questions`, and return the seconds to the first word of each policy answer."""
    client, latencies = ApiClient(server), []
    for question in questions:
        start_time = time.monotonic()
        stream = client.send_message(server, question)
        while not stream.turn.assistant_text:
            assert stream.read_event(), stream.turn
        if question in ARTICLES_BY_QUESTION:
            latencies.append(time.monotonic() - start_time)
        assert stream.read_to_end().done
    return latencies


def _generate_reply(request: Request) -> list[Item]:
    if not (article := ARTICLES_BY_QUESTION.get(request.question)):
        if not request.results:
            return [ToolCall("lookup_order", dict(ORDER_INPUT))]
        assert not request.results[0].get("is_error"), request.results
        return [Text("Your order has shipped, and the card above has the details.", size=40)]
    model_input = request.system + json.dumps(request.messages)
    if request.results or article["questions"][request.question] in model_input:
        first_paragraph = article["text"].strip().partition("\n")[0]
        return [Text(first_paragraph, size=40)]
    return [ToolCall("search_help", {"query": article["title"]})]


if __name__ == "__main__":
    main()
