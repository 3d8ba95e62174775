"""CPU time and output size of streaming Markdown: `python -m bench.markdown`."""

import gc
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from time import thread_time
from typing import NamedTuple

from chatapp.markdown import LiveMarkdown, highlight

BENCH_DIRECTORY = Path(__file__).parent
ANSWER_PATHS = [
    *sorted(BENCH_DIRECTORY.glob("answers/*.md")),
    *sorted(BENCH_DIRECTORY.glob("markdown_answers/*.md")),
]
DELTA_LENGTH = 4
FRAME_LENGTH = 3 * DELTA_LENGTH
LONG_DELTA_LENGTH = 30
RUN_COUNT = 5
MAX_GROWTH_FACTOR = 12


def repeat_line(template: str, count: int) -> str:
    """Format `template` with `count` consecutive numbers, and join the results."""
    return "".join(template.format(number) for number in range(1000, 1000 + count))


CODE_LINE = "total = add(total, {}, 'each')  # in cents\n"
# Each function returns a document of one block with `count` lines or sentences.
BLOCK_BUILDERS: frozendict[str, Callable[[int], str]] = frozendict(
    {
        "plain paragraph": lambda count: repeat_line("Parcel {} left the depot on time. ", count),
        "marked-up paragraph": lambda count: repeat_line(
            "Parcel **{}** is [on time](/track) in `LS1`. ", count
        ),
        "list": lambda count: repeat_line("- Parcel **{}** left the depot on time\n", count),
        "nested list": lambda count: (
            "1. Parcels\n" + repeat_line("   - Parcel **{}** left on time\n", count)
        ),
        "table": lambda count: (
            "| A | B | C |\n|-|-|-:|\n" + repeat_line("| `{}` | Rain shell | $4.50 |\n", count)
        ),
        "fence": lambda count: f"```python\n{repeat_line(CODE_LINE, count)}```\n",
        "fence in a list": lambda count: (
            f"1. Run:\n\n   ```python\n{repeat_line('   ' + CODE_LINE, count)}   ```\n"
        ),
        "quote": lambda count: repeat_line("> Parcel **{}** left the depot on time.\n>\n", count),
    }
)


class StreamCost(NamedTuple):
    cpu_seconds: float
    frame_seconds: list[float]
    byte_count: int
    patch_count: int
    text_append_ratio: float  # The fraction of updates that are a single append of plain text.


def measure_stream(text: str, frame_length: int) -> StreamCost:
    """Render `text` incrementally, `frame_length` characters at a time."""
    highlight._highlight.cache_clear()
    gc.collect()
    renderer = LiveMarkdown("answer")
    renderer.open("")
    frame_seconds, updates = [], []
    for offset in range(0, len(text) + frame_length, frame_length):
        delta = text[offset : offset + frame_length]
        start_time = thread_time()
        patches = renderer.feed(delta) if delta else renderer.close()
        frame_seconds.append(thread_time() - start_time)
        if patches:
            updates.append(patches)
    patch_sizes = [len("".join(patch).encode()) for patches in updates for patch in patches]
    text_append_count = sum(
        not others and first.swap == "beforeend" and "<" not in first.html
        for first, *others in updates
    )
    return StreamCost(
        cpu_seconds=sum(frame_seconds),
        frame_seconds=frame_seconds,
        byte_count=sum(patch_sizes),
        patch_count=len(patch_sizes),
        text_append_ratio=text_append_count / len(updates),
    )


def measure_fastest_run(text: str, frame_length: int = DELTA_LENGTH) -> StreamCost:
    costs = (measure_stream(text, frame_length) for _ in range(RUN_COUNT))
    return min(costs, key=lambda cost: cost.cpu_seconds)


def measure_retained_bytes(text: str) -> int:
    """Return the memory that a renderer retains just before it is closed."""
    measure_stream(text, FRAME_LENGTH)  # Warms the caches that all streams share.
    tracemalloc.start()
    renderer = LiveMarkdown("answer")
    for offset in range(0, len(text), FRAME_LENGTH):
        renderer.feed(text[offset : offset + FRAME_LENGTH])
    gc.collect()
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return retained_bytes


def main() -> None:
    print(
        f"| Answer | µs per {DELTA_LENGTH} characters, in frames of {DELTA_LENGTH}"
        f" | of {FRAME_LENGTH} | of {LONG_DELTA_LENGTH}"
        " | Worst frame, ms | Patches | Only words | Held, KB |"
    )
    print("| --- |" + " --: |" * 7)
    for path in ANSWER_PATHS:
        text = path.read_text()
        costs = {
            frame_length: measure_fastest_run(text, frame_length)
            for frame_length in (DELTA_LENGTH, FRAME_LENGTH, LONG_DELTA_LENGTH)
        }
        time_cells = " | ".join(
            f"{cost.cpu_seconds / len(text) * DELTA_LENGTH * 1e6:.1f}" for cost in costs.values()
        )
        typical_cost = costs[FRAME_LENGTH]
        print(
            f"| `{path.stem}` | {time_cells} | {max(typical_cost.frame_seconds) * 1e3:.1f}"
            f" | {typical_cost.patch_count} | {typical_cost.text_append_ratio:.0%}"
            f" | {measure_retained_bytes(text) / 1000:.0f} |"
        )

    print(f"\n| 10 times longer (limit {MAX_GROWTH_FACTOR}) | CPU | Bytes | µs per 4 chars |")
    print("| --- | --: | --: | --: |")
    for name, build_block in BLOCK_BUILDERS.items():
        short_cost, long_cost = (measure_fastest_run(build_block(count)) for count in (40, 400))
        print(
            f"| {name} | {long_cost.cpu_seconds / short_cost.cpu_seconds:.1f}"
            f" | {long_cost.byte_count / short_cost.byte_count:.1f}"
            f" | {long_cost.cpu_seconds / len(long_cost.frame_seconds) * 1e6:.0f} |"
        )


if __name__ == "__main__":
    main()
