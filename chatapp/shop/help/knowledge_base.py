"""All of a chat's help content: every source, and the staff answers."""

import threading
import time
from urllib.parse import unquote

from cachetools import LRUCache
from msgspec.structs import replace

from chatapp.db.blobs import BlobStore
from chatapp.shop.help import links
from chatapp.shop.help.article import Article
from chatapp.shop.help.indexer import SourceIndexer
from chatapp.shop.help.search.index import Index
from chatapp.shop.help.snapshot import HelpSnapshot, format_languages
from chatapp.shop.help.sources import DirectorySource, Source
from chatapp.shop.help.staff_answers import StaffAnswerStore

STARTUP_TIMEOUT_SECONDS = 10  # How long a new worker's questions wait for the first ingestion.
MAX_SNAPSHOTS = 8


class KnowledgeBase:
    """The articles that customers and the model can read.

    `base_path` is the URL path under which the chat hosts the articles that have no `url`.
    """

    def __init__(self, blobs: BlobStore, max_prompt_tokens: int) -> None:
        self.answers = StaffAnswerStore(blobs)
        self.indexers: list[SourceIndexer] = []
        self._blobs = blobs
        self._startup_deadline: float | None = None
        self._max_prompt_tokens = max_prompt_tokens
        # By `base_path`, which a proxy's header can vary.
        self._snapshots = LRUCache[str, HelpSnapshot](MAX_SNAPSHOTS)
        self._snapshot_lock = threading.Lock()

    def add_source(self, source: Source) -> SourceIndexer:
        """Add `source` and return its indexer, whose `refresh_index` the caller must schedule."""
        self.indexers.append(indexer := SourceIndexer(source, self._blobs))
        return indexer

    def get_snapshot(self, base_path: str) -> HelpSnapshot:
        """Return the content as the model reads it. It is rebuilt only if an index was replaced."""
        self._wait_for_first_ingestion()
        with self._snapshot_lock:
            answer_index = self.answers.index
            base_paths = {
                index: base_path + prefix for index, prefix in self._get_source_indexes().items()
            } | ({answer_index: base_path} if answer_index else {})
            snapshot = self._snapshots.get(base_path)
            if not snapshot or snapshot.base_paths != base_paths:
                snapshot = HelpSnapshot(
                    base_paths, answer_index, self._max_prompt_tokens, bool(self.indexers)
                )
                self._snapshots[base_path] = snapshot
            return snapshot

    def get_article(self, path: str, base_path: str) -> Article | None:
        """Return the article at `path` under `base_path`, with its links resolved to URLs."""
        for index, prefix in reversed(self._get_indexes().items()):
            slug = path.removeprefix(prefix) if path.startswith(prefix) else ""
            if article := index.get_article(slug) or index.get_article(links.strip_extension(slug)):
                markdown = links.resolve_links(
                    article.markdown, index.find_by_basename, base_path + prefix
                )
                return replace(article, markdown=markdown)
        return None

    def find_hosted_url(self, url: str, base_path: str) -> str | None:
        """Return where the chat hosts its copy of the article whose `url` is this one, or None."""
        for index, prefix in self._get_indexes().items():
            if slug := index.find_slug_by_url(url) or index.find_slug_by_url(unquote(url)):
                return links.build_article_url(slug, None, base_path + prefix)
        return None

    def format_summary(self) -> str:
        """Return one line with the article count, the passage count and the languages."""
        indexes = list(self._get_indexes())
        article_count = sum(index.metadata.article_count for index in indexes)
        passage_count = sum(index.metadata.passage_count for index in indexes)
        counts = f"{article_count:,} article{'s' * (article_count != 1)}"
        counts += f" in {passage_count:,} passage{'s' * (passage_count != 1)}"
        return ", in ".join(filter(None, [counts, format_languages(indexes)]))

    def _get_indexes(self) -> dict[Index, str]:
        """Map each loaded index to the path prefix of its articles under `base_path`."""
        self._wait_for_first_ingestion()
        answer_index = self.answers.index
        return self._get_source_indexes() | ({answer_index: ""} if answer_index else {})

    def _get_source_indexes(self) -> dict[Index, str]:
        prefixes, directory_count = {}, 0
        for indexer in self.indexers:
            directory_count += isinstance(indexer.source, DirectorySource)
            if indexer.index:
                # Slugs can collide across directories, so all but the first are numbered.
                prefixes[indexer.index] = f"{directory_count}/" if directory_count > 1 else ""
        return prefixes

    def _wait_for_first_ingestion(self) -> None:
        """Block until every source is ready, or until the startup deadline."""
        deadline = self._startup_deadline or time.monotonic() + STARTUP_TIMEOUT_SECONDS
        self._startup_deadline = deadline
        self.answers.loaded.wait(max(deadline - time.monotonic(), 0))
        for indexer in self.indexers:
            while time.monotonic() < deadline and not indexer.up_to_date.is_set():
                # A site's stored index is acceptable, but a directory may have changed since.
                if indexer.index and not isinstance(indexer.source, DirectorySource):
                    break
                indexer.up_to_date.wait(0.05)
