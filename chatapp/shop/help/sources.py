"""The source types, and the schedule on which each is ingested."""

import socket
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from chatapp.shop.help.article import DocumentReadError, HtmlPage
from chatapp.shop.help.files import compute_fingerprint
from chatapp.shop.help.index_store import IngestionState
from chatapp.shop.help.ingestion.task import IngestionTask

RETRY_INTERVAL_SECONDS = 60
MIN_CRAWL_INTERVAL_SECONDS = 300
CRAWL_INTERVAL_FACTOR = 20  # The interval is at least this multiple of the last crawl's duration.
SCAN_INTERVAL_FACTOR = 100  # Limits scanning a directory for changes to 1% of a worker's time.
MAX_SCAN_INTERVAL_SECONDS = 60
DIRECTORY_INTERVAL_SECONDS = 24 * 3600  # So that a live host's index is not deleted as unused.


class Source(Protocol):
    """A provider of articles."""

    name: str
    hostname: str | None = None  # Set if the content is local to this host.

    def is_due(self, state: IngestionState) -> bool:
        """Return whether to ingest the source again, given the `state` of its last ingestion."""

    def create_task(self) -> IngestionTask:
        """Return the input for the child process. May raise `DocumentReadError`."""

    def compute_fingerprint(self) -> str:
        """Return a hash of a directory's file metadata, and "" for other sources."""
        return ""


class DirectorySource(Source):
    """Due when a file has changed. Each host has its own copy, with its own timestamps."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hostname = socket.gethostname()
        self._path = Path(name).absolute()
        self._fingerprint = ""
        self._next_scan_time = 0.0
        self._state_at_last_scan = IngestionState()

    def is_due(self, state: IngestionState) -> bool:
        # Another worker's ingestion may be newer than this worker's last scan.
        if time.monotonic() >= self._next_scan_time or state is not self._state_at_last_scan:
            self._state_at_last_scan = state
            self.compute_fingerprint()
        has_changed = state.fingerprint != self._fingerprint
        return has_changed or _has_interval_elapsed(state, DIRECTORY_INTERVAL_SECONDS)

    def create_task(self) -> IngestionTask:
        return IngestionTask("directory", str(self._path))

    def compute_fingerprint(self) -> str:
        start_time = time.monotonic()
        self._fingerprint = compute_fingerprint(self._path)
        interval = SCAN_INTERVAL_FACTOR * (time.monotonic() - start_time)
        self._next_scan_time = start_time + min(interval, MAX_SCAN_INTERVAL_SECONDS)
        return self._fingerprint


class SiteSource(Source):
    """A site to crawl. `name` is the URL of a page or a sitemap."""

    def __init__(self, name: str) -> None:
        self.name = name

    def is_due(self, state: IngestionState) -> bool:
        interval = max(MIN_CRAWL_INTERVAL_SECONDS, CRAWL_INTERVAL_FACTOR * state.duration_seconds)
        return _has_interval_elapsed(state, interval)

    def create_task(self) -> IngestionTask:
        return IngestionTask("site", self.name)


class CallbackSource(Source):
    """The pages that the callback `fetch_pages` returns."""

    def __init__(
        self, name: str, fetch_pages: Callable[[], Iterable[HtmlPage]], interval_seconds: float
    ) -> None:
        self.name = name
        self._fetch_pages = fetch_pages
        self._interval_seconds = interval_seconds

    def is_due(self, state: IngestionState) -> bool:
        return _has_interval_elapsed(state, self._interval_seconds)

    def create_task(self) -> IngestionTask:
        try:
            return IngestionTask("pages", pages=list(self._fetch_pages()))
        except Exception as error:
            raise DocumentReadError(str(error) or type(error).__name__) from error


def parse_source(entry: str) -> DirectorySource | SiteSource:
    """Parse one `entry` of CHAT_HELP. Raise ValueError if it is neither a URL nor a directory."""
    if entry.lower().startswith(("http://", "https://")):
        parts = urlsplit(entry)
        if "@" in parts.netloc:
            raise ValueError("a URL must not contain credentials, because answers link to it")
        if not parts.hostname or parts.port == 0 or len(entry.split()) > 1:
            raise ValueError(f"{entry} is not a valid URL; separate multiple entries with |")
        return SiteSource(entry)
    if not Path(entry).is_dir():
        raise ValueError(f"{entry} is not a directory; expected a directory or an https:// URL")
    return DirectorySource(entry)


def _has_interval_elapsed(state: IngestionState, interval_seconds: float) -> bool:
    if state.error:
        interval_seconds = min(interval_seconds, RETRY_INTERVAL_SECONDS)
    return time.time() >= state.finished_at + interval_seconds
