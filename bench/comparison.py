"""Browser and load benchmarks of the chat, against Vercel AI SDK with Streamdown or alone.

`subjects` is `[CHATAPP, PEER]`, or `[CHATAPP]` for a table with no ratios or targets.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from bench import load, servers
from bench.browser import launch_browser
from bench.measure import Result, compute_medians

RATES_BY_ANSWER = frozendict(typical=100, long=200, code=200, table=200)  # Deltas a second.
STREAM_COUNT_STEP = 25
MAX_STREAMS = 1500


class Subject(NamedTuple):
    """An implementation under test."""

    name: str
    run_server: Callable[[str], AbstractContextManager[servers.Target]]
    prepare_request: load.RequestPreparer
    initial_stream_count: int  # Where the search for its capacity starts.


CHATAPP = Subject("Ours", servers.run_chatapp, load.prepare_page_request, 500)
PEER = Subject("Peer", servers.run_peer, load.prepare_peer_request, 200)


def print_header(subjects: Sequence[Subject]) -> None:
    if PEER in subjects:
        print("| | Ours | Peer | Ratio | Target | |\n| --- | --: | --: | --: | --: | --- |")
    else:
        print("| | Ours |\n| --- | --: |")


def compare_in_browser(subjects: Sequence[Subject], api_url: str, run_count: int) -> None:
    results = [_measure_in_browser(subject, api_url, run_count) for subject in subjects]

    def get_values(group: str, metric: str) -> list[float]:
        return [result[group][metric] for result in results]

    _print_ratio_row("Cold page, KB", get_values("typical", "page_kb"), 12)
    for name in RATES_BY_ANSWER:
        _print_ratio_row(f"Bytes for `{name}`, KB", get_values(name, "answer_kb"), 6)
    for name in RATES_BY_ANSWER:
        values = get_values(name, "main_thread_ms")
        _print_ratio_row(f"Main thread for `{name}`, ms", values, 5 if name == "table" else 4)
    _print_ratio_row("Send to first text, ms", get_values("overall", "send_to_text_ms"), 1)
    _print_ratio_row("Stop to upstream close, ms", get_values("overall", "stop_ms"), 1)
    for label, metric, target, meets_target in [
        ("Visible updates a second", "updates_per_s", "15 or more", lambda rate: rate >= 15),
        ("Long tasks, all answers", "long_tasks", "none", lambda count: count == 0),
        ("Last word's lag, worst answer, ms", "end_lag_ms", "150", lambda lag: lag <= 150),
        ("Selection kept", "kept_at_end", "yes", bool),
        ("Resumes after a reload", "resumed", "yes", bool),
    ]:
        values = get_values("overall", metric)
        cells = [label, *map(str, values)]
        if PEER in subjects:
            cells += ["", target, _format_verdict(meets_target(values[0]))]
        _print_row(cells)


def compare_under_load(subjects: Sequence[Subject], api_url: str, run_count: int) -> None:
    results = [
        compute_medians([_measure_load(subject, api_url, 50) for _ in range(run_count)])
        for subject in subjects
    ]
    for label, metric, target_ratio in [
        ("Server CPU per delta, 50 streams, µs", "cpu_us_per_delta", 2.5),
        ("Memory per open stream, 50 streams, KB", "rss_kb_per_stream", 8),
    ]:
        _print_ratio_row(label, [result[metric] for result in results], target_ratio)
    capacities = [_find_capacity(subject, api_url) for subject in subjects]
    _print_ratio_row("Streams within 1 s of schedule", capacities, 2.5, is_higher_better=True)


def _measure_in_browser(subject: Subject, api_url: str, run_count: int) -> dict[str, Result]:
    """Return the median metrics under each answer's name, and the other metrics under "overall"."""
    with subject.run_server(api_url) as target, launch_browser(target) as benchmark:
        runs_by_answer = {
            name: [benchmark.measure_answer(name, rate) for _ in range(run_count)]
            for name, rate in RATES_BY_ANSWER.items()
        }
        overall = compute_medians([benchmark.measure_stop() for _ in range(max(run_count, 3))])
        overall |= benchmark.measure_update_rate()
        overall |= benchmark.measure_selection()
        overall |= benchmark.measure_reload()
    medians = {name: compute_medians(runs) for name, runs in runs_by_answer.items()}
    print(medians, overall, file=sys.stderr)
    latencies = [
        {"send_to_text_ms": round(run["send_to_upstream_ms"] + run["first_text_ms"])}
        for runs in runs_by_answer.values()
        for run in runs
    ]
    overall |= compute_medians(latencies) | {
        "long_tasks": sum(result["long_tasks"] for result in medians.values()),
        "end_lag_ms": round(max(result["end_lag_ms"] for result in medians.values())),
    }
    return medians | {"overall": overall}


def _measure_load(subject: Subject, api_url: str, stream_count: int) -> Result:
    # A new server for each run, because a process does not return freed memory to the OS.
    with subject.run_server(api_url) as target:
        result = load.run_load_test(target, subject.prepare_request, stream_count)
    print(subject.name, stream_count, result, file=sys.stderr)
    return result


def _find_capacity(subject: Subject, api_url: str) -> int:
    """Return the highest stream count, in steps, at which every stream finishes on time."""

    def can_sustain(count: int) -> bool:
        return not count or _measure_load(subject, api_url, count)["on_time"] == count

    stream_count = subject.initial_stream_count
    if can_sustain(stream_count):
        while stream_count < MAX_STREAMS and can_sustain(stream_count + STREAM_COUNT_STEP):
            stream_count += STREAM_COUNT_STEP
    else:
        stream_count -= STREAM_COUNT_STEP
        while not can_sustain(stream_count):
            stream_count -= STREAM_COUNT_STEP
    return stream_count


def _print_ratio_row(
    label: str, values: Sequence[float], target_ratio: float, *, is_higher_better: bool = False
) -> None:
    """Print each subject's value. If there are two, add their ratio and the verdict."""
    cells = [label, *(f"{value:,.{1 if value < 100 and value % 1 else 0}f}" for value in values)]
    if len(values) == 2:
        numerator, denominator = values if is_higher_better else reversed(values)
        ratio = numerator / denominator if denominator else float("nan")
        cells += [f"{ratio:.1f}×", f"{target_ratio}×", _format_verdict(ratio >= target_ratio)]
    _print_row(cells)


def _print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _format_verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
