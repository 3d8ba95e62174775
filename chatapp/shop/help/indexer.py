"""Keeps one source's index up to date in one worker."""

import logging
import math
import tempfile
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from chatapp.db.blobs import BlobStore
from chatapp.db.jobs import hold_lock
from chatapp.shop.help.article import DocumentReadError, Skipped
from chatapp.shop.help.index_store import RULES_VERSION, IndexStore
from chatapp.shop.help.ingestion.task import NEW_INDEX_FILE, PREVIOUS_INDEX_FILE, run_task
from chatapp.shop.help.search.index import Index
from chatapp.shop.help.sources import Source

log = logging.getLogger("chatapp.help")

MAX_LOGGED_SKIPS = 20


class SourceIndexer:
    """Any worker may find `source` due. The one that gets the lock ingests it, and all load it."""

    def __init__(self, source: Source, blobs: BlobStore) -> None:
        self.source = source
        self.store = IndexStore(blobs, source.name, source.hostname)
        self.index: Index | None = None
        self.up_to_date = threading.Event()  # Set once this worker has seen a current ingestion.
        self._blobs = blobs
        self._index_version: str | None = None
        self._load_lock = threading.Lock()

    def refresh_index(self) -> None:
        """Load the latest stored index, and ingest the source if it is due."""
        is_incomplete = not self._load_index()
        if is_incomplete or self._is_due():
            self._try_ingest(force=is_incomplete)
        else:
            self.up_to_date.set()

    def force_ingestion(self) -> None:
        """Ingest the source even if it is not due, waiting for any worker that holds the lock."""
        while not self._try_ingest(force=True):
            time.sleep(1)

    def list_skipped(self) -> list[Skipped]:
        """Return what the last ingestion skipped, preceded by the source itself if it failed."""
        state = self.store.get_state()
        has_articles = self.index and self.index.metadata.article_count
        suffix = "; the last good articles are in use" if has_articles else ""
        failures = [Skipped(self.source.name, f"{state.error}{suffix}")] if state.error else []
        return failures + state.skipped

    def _is_due(self) -> bool:
        state = self.store.get_state()
        is_outdated = state.rules_version != RULES_VERSION
        next_change_time = state.schedule.next_change_time or math.inf
        # If an ingestion has started since that time, it failed, and the retry interval applies.
        start_time = state.finished_at - state.duration_seconds
        has_date_passed = start_time < next_change_time <= time.time()
        return is_outdated or has_date_passed or self.source.is_due(state)

    def _load_index(self) -> bool:
        """Load the latest stored index. Return False if one of its chunks is missing."""
        with self._load_lock:
            while (state := self.store.get_state()).index_version not in (
                self._index_version,
                None,
            ):
                try:
                    self.index = Index(self.store.iter_chunks(state))
                    self._index_version = state.index_version
                except LookupError:
                    # If a newer version replaced this one during the load, retry with that.
                    if self.store.get_state().index_version == state.index_version:
                        return False
        return True

    def _try_ingest(self, force: bool) -> bool:
        """Ingest the source if due or if `force`. Return False if another worker holds the lock."""
        with hold_lock(self._blobs.database, self.store.key) as is_acquired:
            if not is_acquired:
                return False
            if force or self._is_due():
                already_logged = set(self.list_skipped())
                with tempfile.TemporaryDirectory(prefix="chatapp-help-") as work_directory:
                    self._ingest_source(Path(work_directory))
                self._load_index()
                new_entries = [
                    entry for entry in self.list_skipped() if entry not in already_logged
                ]
                for entry in new_entries[:MAX_LOGGED_SKIPS]:
                    log.warning("Help skipped %s: %s", entry.name, entry.reason)
        self._load_index()
        self.up_to_date.set()
        return True

    def _ingest_source(self, work_directory: Path) -> None:
        """Ingest the source in a child process, and store the result for all workers."""
        if self.source.hostname and not self.store.get_state().finished_at:
            # A new host serves the latest index until it has read its files, and reuses articles.
            self.store.copy_from_other_host(work_directory / PREVIOUS_INDEX_FILE)
            self._load_index()
        state, start_time = self.store.get_state(), time.time()
        fingerprint = self.source.compute_fingerprint()
        if not self.store.export_index(state, work_directory / PREVIOUS_INDEX_FILE):
            # Forget the incomplete index, or a failing source would be retried with no delay.
            state = replace(state, index_version=None, chunk_count=0)
        try:
            task = replace(
                self.source.create_task(),
                started_at=start_time,
                previous_finished_at=state.finished_at,
                previous_expiry_times=state.schedule.expiry_times,
                previous_omissions=state.omissions,
            )
            report = run_task(task, work_directory)
            state = replace(
                state,
                skipped=report.skipped,
                error=report.error,
                schedule=report.schedule,
                omissions=report.omissions,
            )
        except (DocumentReadError, OSError, ValueError) as error:
            (work_directory / NEW_INDEX_FILE).unlink(missing_ok=True)
            state = replace(state, error=str(error))
        end_time = time.time()
        state = replace(
            state,
            finished_at=end_time,
            duration_seconds=end_time - start_time,
            fingerprint=fingerprint,
            rules_version=RULES_VERSION,
        )
        self.store.save_state(state, work_directory / NEW_INDEX_FILE)
