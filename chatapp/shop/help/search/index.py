"""One source's articles and inverted index, as an immutable SQLite database.

It is built once, passed between workers as bytes, and read from a temporary file, so a worker's
memory does not grow with the number of articles.
"""

import sqlite3
import tempfile
import threading
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from chatapp.shop.help.article import Article
from chatapp.shop.help.links import get_basename
from chatapp.shop.help.search.languages import detect_language, get_stop_words
from chatapp.shop.help.search.passages import split_passages
from chatapp.shop.help.search.tokenizer import generate_terms, tokenize_text

# Increment it when an older index would be misread. Every source is then ingested again.
FORMAT_VERSION = 1

BM25_K1 = 1.8
BM25_B = 0.75
HEADING_WEIGHT = 2  # How many times a word in a title or heading is counted.
# A floor on BM25's average passage length, so that scores from a source of a few short answers
# are comparable with scores from the other sources.
MIN_AVERAGE_PASSAGE_TERMS = 300
# A common term keeps only its highest-weighted postings, which bounds the cost of a search.
MAX_POSTINGS_PER_TERM = 600

# `articles.name` is the slug's basename, `terms.passages` is the document frequency, and
# `overview` holds the `IndexMetadata`.
_SCHEMA = """
    CREATE TABLE articles (origin, title, url, slug, digest, name, markdown);
    CREATE TABLE passages (article, heading, text);
    CREATE TABLE terms (term UNIQUE, passages, postings);
    CREATE TABLE overview (json);
    CREATE INDEX by_slug ON articles (slug);
    CREATE INDEX by_name ON articles (name);
"""
_SELECT_ARTICLES = "SELECT origin, title, markdown, url, slug, digest FROM articles"


class IndexMetadata(msgspec.Struct, frozen=True):
    """Totals for one index. `language_counts` maps each language to its number of articles."""

    article_count: int = msgspec.field(name="articles")
    passage_count: int = msgspec.field(name="passages")
    language_counts: dict[str, int] = msgspec.field(name="languages")
    stop_words: frozenset[str] = msgspec.field(name="filler")


class ArticleSummary(NamedTuple):
    """An article without its text, whose length in UTF-8 is `byte_count`."""

    id: int
    origin: str
    title: str
    url: str | None
    slug: str
    byte_count: int


def build_index(
    articles: Sequence[Article], iterate: Callable[[Iterable[Any]], Iterable[Any]] = iter
) -> bytes:
    """Return the serialized index of `articles`.

    `iterate` wraps the long loops. A worker passes one that yields to other greenlets.
    """
    generate_cached_terms = lru_cache(maxsize=10_000)(generate_terms)
    language_counts: Counter[str] = Counter()
    frequencies_by_term: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
    passage_lengths: list[int] = []
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(_SCHEMA)
        for article in iterate(articles):
            article_id = _insert_article(db, article)
            if language := detect_language(f"{article.title}\n{article.markdown}"):
                language_counts[language] += 1
            for heading, text in split_passages(article):
                db.execute("INSERT INTO passages VALUES (?, ?, ?)", (article_id, heading, text))
                words = tokenize_text(f"{article.title} {heading} " * HEADING_WEIGHT + text)
                term_counts = Counter(chain.from_iterable(map(generate_cached_terms, words)))
                passage_lengths.append(term_counts.total())
                passage_bits = len(passage_lengths) << 8
                for term, count in term_counts.items():
                    frequencies_by_term[term].append(passage_bits | (count if count < 255 else 255))
        term_rows = _generate_term_rows(frequencies_by_term, passage_lengths)
        db.executemany("INSERT INTO terms VALUES (?, ?, ?)", iterate(term_rows))
        stop_words = frozenset().union(*map(get_stop_words, select_main_languages(language_counts)))
        metadata = IndexMetadata(
            len(articles), len(passage_lengths), dict(language_counts), stop_words
        )
        db.execute("INSERT INTO overview VALUES (?)", [msgspec.json.encode(metadata)])
        db.commit()
        return db.serialize()


def select_main_languages(language_counts: Counter[str]) -> list[str]:
    """Return the languages by frequency, without those under 4%, which are likely misdetected."""
    min_count = language_counts.total() / 25
    ranked = sorted(language_counts.items(), key=lambda item: (-item[1], item[0]))
    return [language for language, count in ranked if count >= min_count]


def _insert_article(db: sqlite3.Connection, article: Article) -> int | None:
    row = (
        article.origin,
        article.title,
        article.url,
        article.slug,
        article.digest,
        get_basename(article.slug),
        article.markdown,
    )
    return db.execute("INSERT INTO articles VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid


def _generate_term_rows(
    frequencies_by_term: dict[str, array[int]], passage_lengths: list[int]
) -> Iterator[tuple[str, int, bytes]]:
    """Yield `(term, document frequency, postings)` for each term.

    A posting is `passage_id << 8 | byte`. In `frequencies_by_term` the byte is the term frequency,
    and in the result it is the term's BM25 weight in that passage.
    """
    average_length = sum(passage_lengths) / max(len(passage_lengths), 1)
    average_length = max(average_length, MIN_AVERAGE_PASSAGE_TERMS)
    norms = [
        BM25_K1 * (1 - BM25_B + BM25_B * length / average_length) for length in passage_lengths
    ]
    for term, entries in frequencies_by_term.items():
        postings = [
            entry & ~255 | round(255 * (entry & 255) / ((entry & 255) + norms[(entry >> 8) - 1]))
            for entry in entries
        ]
        postings.sort(key=lambda posting: -(posting & 255))
        yield term, len(entries), array("I", postings[:MAX_POSTINGS_PER_TERM]).tobytes()


class Index:
    """A thread-safe reader for the output of `build_index`, passed in any number of `chunks`."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        with tempfile.NamedTemporaryFile(prefix="chatapp-help-") as file:
            file.writelines(chunks)
            file.flush()
            # The open connection keeps the file readable after it is unlinked.
            uri = f"file:{file.name}?immutable=1"
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
            self._lock = threading.Lock()
            weakref.finalize(self, self._db.close)
            [(metadata_json,)] = self._fetch_rows("SELECT json FROM overview")
        self.metadata = msgspec.json.decode(metadata_json, type=IndexMetadata)

    def get_postings(self, term: str) -> tuple[int, Sequence[int]]:
        """Return the document frequency of `term`, and its highest-weighted postings."""
        rows = self._fetch_rows("SELECT passages, postings FROM terms WHERE term = ?", term)
        return (rows[0][0], array("I", rows[0][1])) if rows else (0, ())

    def get_passage(self, passage_id: int) -> tuple[Article, str]:
        """Return the passage's article, with only the passage as `markdown`, and its heading."""
        [(*article_fields, heading)] = self._fetch_rows(
            "SELECT origin, title, text, url, slug, heading FROM passages"
            " JOIN articles ON articles.rowid = article WHERE passages.rowid = ?",
            passage_id,
        )
        return Article(*article_fields), heading

    def list_articles(self) -> list[Article]:
        """Return every article, in insertion order."""
        return [Article(*row) for row in self._fetch_rows(_SELECT_ARTICLES)]

    def get_article(self, slug: str) -> Article | None:
        """Return the article with this `slug`, or None. Crawled articles have no slug."""
        rows = self._fetch_rows(f"{_SELECT_ARTICLES} WHERE slug = ? AND slug != ''", slug)
        return Article(*rows[0]) if rows else None

    def find_slug_by_url(self, url: str) -> str | None:
        """Return the slug of a file whose `url` is this one, or None."""
        rows = self._fetch_rows("SELECT slug FROM articles WHERE url = ? AND slug != ''", url)
        return rows[0][0] if rows else None

    def find_by_basename(self, basename: str) -> list[tuple[str, str | None]]:
        """Return the `(slug, url)` of every article whose slug has this `basename`."""
        return self._fetch_rows("SELECT slug, url FROM articles WHERE name = ?", basename)

    def list_summaries(self) -> list[ArticleSummary]:
        query = "SELECT rowid, origin, title, url, slug, length(CAST(markdown AS BLOB))"
        return [ArticleSummary(*row) for row in self._fetch_rows(f"{query} FROM articles")]

    def get_markdown(self, article_id: int) -> str:
        [(markdown,)] = self._fetch_rows(
            "SELECT markdown FROM articles WHERE rowid = ?", article_id
        )
        return str(markdown)

    def _fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, parameters).fetchall()
