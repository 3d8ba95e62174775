"""Accuracy and speed of help search: `python -m bench.help [DIRECTORY]`.

DIRECTORY holds JSON datasets of `articles` (title, text) and `questions` (text, and the indexes of
the `right` articles). docs/performance.md names the public datasets behind its figures.
"""

import json
import random
import statistics
import time
from pathlib import Path
from typing import Any

import click

from chatapp.shop.help.article import Article
from chatapp.shop.help.search.index import Index, build_index
from chatapp.shop.help.search.ranking import search_indexes

type Dataset = dict[str, list[dict[str, Any]]]

DATASETS_DIRECTORY = Path(__file__).parents[2] / "shared" / "help-search"
MAX_HITS = 5


def index_articles(records: list[dict[str, Any]]) -> list[Index]:
    """Index `records`, using the list index of each as its origin."""
    articles = [
        Article(str(index), record["title"], record["text"]) for index, record in enumerate(records)
    ]
    return [Index([build_index(articles)])]


def measure_accuracy(dataset: Dataset) -> list[float]:
    """Return the percentages of questions with a correct top-1, top-3 and strong match."""
    indexes = index_articles(dataset["articles"])
    top_1_count = top_3_count = strong_count = 0
    for question in dataset["questions"]:
        hits = search_indexes(indexes, question["text"], MAX_HITS)
        expected = {str(index) for index in question["right"]}
        origins = list(dict.fromkeys(hit.article.origin for hit in hits))
        top_1_count += not expected.isdisjoint(origins[:1])
        top_3_count += not expected.isdisjoint(origins[:3])
        strong_count += any(hit.is_strong_match and hit.article.origin in expected for hit in hits)
    question_count = len(dataset["questions"])
    return [100 * count / question_count for count in (top_1_count, top_3_count, strong_count)]


def measure_false_positives(dataset: Dataset) -> float:
    """Return the percentage of questions with a strong match although their article is absent.

    Twenty articles are indexed, as in a small shop, and the questions about the others are asked.
    """
    article_count = min(20, len(dataset["articles"]) // 2)
    indexes = index_articles(dataset["articles"][:article_count])
    return 100 * statistics.mean(
        any(hit.is_strong_match for hit in search_indexes(indexes, question["text"], MAX_HITS))
        for question in dataset["questions"]
        if min(question["right"]) >= article_count
    )


def report_speed(dataset: Dataset, article_count: int) -> None:
    """Print the cost of `article_count` articles, each made of four random ones from `dataset`."""
    rng, texts = random.Random(1), [record["text"] for record in dataset["articles"]]
    articles = [
        Article(str(number), f"Article {number}", "\n\n".join(rng.sample(texts, 4)))
        for number in range(article_count)
    ]
    start_time = time.process_time()
    index_bytes = build_index(articles)
    build_seconds = time.process_time() - start_time
    indexes, durations_ms = [Index([index_bytes])], []
    long_queries = texts[:20]  # Whole paragraphs are the slowest queries.
    for query in [*(question["text"] for question in dataset["questions"]), *long_queries]:
        start_time = time.process_time()
        search_indexes(indexes, query, MAX_HITS)
        durations_ms.append(1000 * (time.process_time() - start_time))
    text_bytes = sum(len(article.markdown.encode()) for article in articles)
    median_ms, max_ms = statistics.median(durations_ms), max(durations_ms)
    print(f"{article_count:,} articles, {text_bytes / 1e6:.0f} MB of text")
    print(f"Index: {len(index_bytes) / 1e6:.0f} MB, built in {build_seconds:.0f} s of CPU")
    print(f"Search: median {median_ms:.1f} ms of CPU, slowest {max_ms:.1f} ms")


@click.command()
@click.argument(
    "directory", default=DATASETS_DIRECTORY, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--articles",
    "article_count",
    default=5000,
    show_default=True,
    help="The number of articles in the speed test. 0 skips it.",
)
def main(directory: Path, article_count: int) -> None:
    paths = sorted(directory.glob("*.json"))
    datasets = {path.stem: json.loads(path.read_text()) for path in paths}
    print("| Set | First | First three | Sent unasked | Sent needlessly |")
    print("| --- | --: | --: | --: | --: |")
    for name, dataset in datasets.items():
        percentages = [*measure_accuracy(dataset), measure_false_positives(dataset)]
        print(f"| `{name}` | {' | '.join(f'{value:.1f}' for value in percentages)} |", flush=True)
    if article_count:
        report_speed(datasets.get("xquad-en") or next(iter(datasets.values())), article_count)


if __name__ == "__main__":
    main()
