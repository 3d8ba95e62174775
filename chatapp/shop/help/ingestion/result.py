"""Accumulates the articles and errors of one ingestion."""

import math
import signal
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

from chatapp.shop.help.article import (
    Article,
    DocumentExcludedError,
    DocumentReadError,
    IngestionSchedule,
    Skipped,
)
from chatapp.shop.help.ingestion.publication import PublicationPeriod

MAX_DOCUMENT_CPU_SECONDS = 60


class IngestionResult:
    """`articles` and `previous_articles`, from the last ingestion, are keyed by origin.

    Args:
        previous_expiry_times: When each of `previous_articles` expires, if it does.
        stale_deadline: When a previous article expires if it cannot be read again.
        now: The Unix time of this ingestion.
    """

    def __init__(
        self,
        previous_articles: Iterable[Article] = (),
        previous_expiry_times: Mapping[str, float] = frozendict(),
        stale_deadline: float = math.inf,
        now: float | None = None,
    ) -> None:
        self._now = now or time.time()
        self.previous_expiry_times = previous_expiry_times
        self.previous_articles = {
            article.origin: article
            for article in previous_articles
            if previous_expiry_times.get(article.origin, stale_deadline) > self._now
        }
        self.articles: dict[str, Article] = {}
        self.excluded_origins: set[str] = set()
        self.skipped: list[Skipped] = []
        self._stale_deadline = stale_deadline
        self._expiry_times: dict[str, float] = {}
        self._next_start_time = math.inf

    def add_article(self, article: Article) -> None:
        self.articles[article.origin] = article
        for omission in article.omissions:
            self.add_skipped(article.origin, omission)

    def keep_previous_article(self, origin: str) -> None:
        """Add the previous version of `origin`, without extending its expiry time."""
        self._expiry_times[origin] = min(
            self._expiry_times.get(origin, math.inf),
            self.previous_expiry_times.get(origin, math.inf),
            self._stale_deadline,
        )
        self.add_article(self.previous_articles[origin])

    def list_unread_origins(self) -> list[str]:
        """Return the previous origins that this ingestion has neither added nor excluded."""
        return sorted(self.previous_articles.keys() - self.articles.keys() - self.excluded_origins)

    def apply_publication_period(self, origin: str, period: PublicationPeriod) -> None:
        """Schedule the dates of `origin`. Raise `DocumentExcludedError` if now is outside them."""
        if period.end <= self._now:
            raise DocumentExcludedError(f"it expired at {_format_time(period.end)}")
        if period.start > self._now:
            self._next_start_time = min(self._next_start_time, period.start)
            raise DocumentExcludedError(f"it is not published until {_format_time(period.start)}")
        self._expiry_times[origin] = period.end

    def build_schedule(self) -> IngestionSchedule:
        expiry_times = {
            origin: expiry_time
            for origin, expiry_time in self._expiry_times.items()
            if origin in self.articles and expiry_time < math.inf
        }
        next_time = min([self._next_start_time, *expiry_times.values()])
        return IngestionSchedule(expiry_times, next_time if next_time < math.inf else None)

    def add_skipped(self, name: str, reason: str) -> None:
        """Record a skipped document, truncating both strings and dropping control characters."""
        sanitized = ("".join(filter(str.isprintable, text))[:300] for text in (name, reason))
        self.skipped.append(Skipped(*sanitized))

    @contextmanager
    def guard_document(self, origin: str) -> Iterator[None]:
        """Limit the CPU time of a block that reads one document, and record its error as skipped.

        After any error but `DocumentExcludedError`, the previous version of `origin` is kept.
        """
        signal.signal(signal.SIGPROF, _raise_timeout)
        signal.setitimer(signal.ITIMER_PROF, MAX_DOCUMENT_CPU_SECONDS, 1)
        try:
            yield
        except DocumentExcludedError as error:
            self.excluded_origins.add(origin)
            self.add_skipped(origin, str(error))
        except Exception as error:  # Parsers raise arbitrary exceptions for a corrupt file.
            reason = _describe_error(error)
            if origin in self.previous_articles:
                self.keep_previous_article(origin)
                reason += "; the last good version is in use"
            self.add_skipped(origin, reason)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def _format_time(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%d %H:%M} UTC"


def _raise_timeout(*_: object) -> None:
    raise DocumentReadError(f"it took over {MAX_DOCUMENT_CPU_SECONDS} seconds to read")


def _describe_error(error: Exception) -> str:
    match error:
        case DocumentReadError():
            return str(error)
        case UnicodeError():
            return "it is not UTF-8 text; save it as UTF-8"
        case OSError():
            return error.strerror or str(error)
    return f"it is damaged ({type(error).__name__}: {error})"[:200]
