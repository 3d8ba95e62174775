"""Stores each source's index in the database, for all workers to load."""

import hashlib
import secrets
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from msgspec import field
from msgspec.structs import replace

from chatapp.concurrency import yield_control
from chatapp.db.blobs import BlobStore
from chatapp.shop.help.article import IngestionSchedule, OmissionsByOrigin, Skipped
from chatapp.shop.help.search.index import FORMAT_VERSION

KEY_PREFIX = "help/sources/"
CHUNK_BYTES = 256 * 1024  # An index is transferred in chunks, so other greenlets run in between.
UNUSED_INDEX_TTL_SECONDS = 7 * 24 * 3600
# Increment it when the same input gives other articles. Every source is then ingested again.
RULES_VERSION = 1


class IngestionState(msgspec.Struct, frozen=True):
    """A source's latest ingestion. If `error` is set, the index is from an earlier one."""

    finished_at: float = field(default=0, name="at")
    duration_seconds: float = field(default=0, name="seconds")
    fingerprint: str = ""  # Of a directory.
    skipped: list[Skipped] = []
    error: str | None = field(default=None, name="failure")
    index_version: str | None = field(default=None, name="edition")  # Random for each new index.
    chunk_count: int = field(default=0, name="pieces")
    schedule: IngestionSchedule = IngestionSchedule()
    omissions: OmissionsByOrigin = {}
    rules_version: int = 0


class IndexStore:
    """Stores an `IngestionState` at `key`, and its index at `key/INDEX_VERSION/CHUNK_NUMBER`.

    A directory has one index for each `hostname`, because each host has its own files. Its key
    includes `RULES_VERSION`, so that a file that the current rules withhold is never served.
    """

    def __init__(self, blobs: BlobStore, source_name: str, hostname: str | None = None) -> None:
        self.key = self._source_key = KEY_PREFIX + _hash_name(f"{FORMAT_VERSION} {source_name}")
        if hostname is not None:
            self._source_key = KEY_PREFIX + _hash_name(f"{self.key} {RULES_VERSION}")
            self.key = f"{self._source_key}-{_hash_name(hostname)}"
        self._blobs = blobs
        self._cached_version = 0
        self._cached_state = IngestionState()

    def get_state(self) -> IngestionState:
        """Return the latest state that any worker saved, or an empty one."""
        if (version := self._blobs.get_version(self.key)) != self._cached_version:
            self._cached_version, self._cached_state = version, _load_state(self._blobs, self.key)
        return self._cached_state

    def copy_from_other_host(self, index_path: Path) -> None:
        """Copy the latest index that another host has of this source, if any, via `index_path`."""
        keys = _list_state_keys(self._blobs, f"{self._source_key}-")
        states = {key: _load_state(self._blobs, key) for key in keys}
        for key, state in sorted(states.items(), key=lambda item: -item[1].finished_at):
            if state.index_version and _export_chunks(
                _iter_chunks(self._blobs, key, state), index_path
            ):
                self.save_state(replace(state, fingerprint=""), index_path)
                return

    def iter_chunks(self, state: IngestionState) -> Iterator[bytes]:
        """Yield the bytes of the index. Raise LookupError if a chunk was replaced or lost."""
        return _iter_chunks(self._blobs, self.key, state)

    def export_index(self, state: IngestionState, path: Path) -> bool:
        """Write the index to `path`. If a chunk is missing, leave it empty and return False."""
        return _export_chunks(self.iter_chunks(state), path)

    def save_state(self, state: IngestionState, index_path: Path) -> None:
        """Save `state`, with a new index if `index_path` exists, and delete superseded chunks."""
        if index_path.exists():
            state = replace(state, index_version=secrets.token_hex(8), chunk_count=0)
            with index_path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    chunk_key = f"{self.key}/{state.index_version}/{state.chunk_count}"
                    self._blobs.put(chunk_key, zlib.compress(chunk, 1))
                    state = replace(state, chunk_count=state.chunk_count + 1)
                    yield_control()
        self._blobs.put(self.key, msgspec.json.encode(state))
        for chunk_key in self._blobs.list_names(f"{self.key}/"):
            if not chunk_key.startswith(f"{self.key}/{state.index_version}/"):
                self._blobs.delete(chunk_key)
                yield_control()


def delete_unused_indexes(blobs: BlobStore, active_keys: Collection[str]) -> None:
    """Delete the expired sources that are not in `active_keys`.

    A recently ingested one is kept, because it may belong to another host or a newer deployment.
    """
    cutoff = time.time() - UNUSED_INDEX_TTL_SECONDS
    for state_key in _list_state_keys(blobs, KEY_PREFIX):
        if state_key not in active_keys and _load_state(blobs, state_key).finished_at < cutoff:
            for key in blobs.list_names(state_key):
                blobs.delete(key)
                yield_control()


def _hash_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _list_state_keys(blobs: BlobStore, prefix: str) -> list[str]:
    return [key for key in blobs.list_names(prefix) if "/" not in key.removeprefix(prefix)]


def _iter_chunks(blobs: BlobStore, key: str, state: IngestionState) -> Iterator[bytes]:
    for chunk_number in range(state.chunk_count):
        chunk = blobs.get(f"{key}/{state.index_version}/{chunk_number}")
        if chunk is None:
            raise LookupError(state.index_version)
        yield zlib.decompress(chunk)
        yield_control()


def _export_chunks(chunks: Iterator[bytes], path: Path) -> bool:
    with path.open("wb") as file:
        try:
            file.writelines(chunks)
        except LookupError:
            file.truncate(0)
            return False
    return True


def _load_state(blobs: BlobStore, key: str) -> IngestionState:
    return msgspec.json.decode(blobs.get(key) or b"{}", type=IngestionState)
