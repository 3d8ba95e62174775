"""An order source that reloads its export file when the file changes."""

import logging
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

from chatapp.errors import SettingsError
from chatapp.shop.errors import ShopError

from ..order import Order
from ..source import OrderRecord, OrderSearchResult
from .snapshot import Snapshot
from .table import ExportError

log = logging.getLogger(__name__)

DEBOUNCE_SECONDS = 0.25  # A file counts as complete after this long without a write.
MAX_BLOCKING_RELOAD_BYTES = 2_000_000  # A lookup waits for the reload of a file up to this size.
MAX_STALE_SECONDS = 60  # How long a larger file's previous snapshot is served without waiting.
RELOAD_TIMEOUT_SECONDS = 15  # How long a lookup waits for a reload.


class FileVersion(NamedTuple):
    """The `stat` fields that identify a version of a file. All zeros if the file is missing."""

    inode: int = 0
    size: int = 0
    mtime: float = 0
    ctime: float = 0  # Unlike `mtime`, a copy or a rename cannot preserve it.

    @classmethod
    def from_path(cls, path: Path) -> FileVersion:
        try:
            stat = path.stat()
        except OSError:
            return cls()
        return cls(stat.st_ino, stat.st_size, stat.st_mtime, stat.st_ctime)

    @property
    def age_seconds(self) -> float:
        return max(0, time.time() - self.ctime)


class OrderFile:
    """The orders in a Shopify or WooCommerce export.

    An invalid or missing file is logged, and never raises on construction: the chat may share its
    process with the shop. Lookups use the last valid snapshot, or raise `ShopError` without one.

    Lookups detect changes, so no thread runs between them and the object survives a fork.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._lock = threading.Lock()
        self._reload_thread: threading.Thread | None = None
        self._snapshot: Snapshot | None = None
        self._version: FileVersion | None = None  # The last one that was read, valid or not.
        self._error: ExportError | None = None  # Why that version is invalid.
        self._try_load_snapshot()  # Only once, since an upload can outlast a worker's boot timeout.

    def find_by_email(self, email: str) -> list[Order]:
        """Return the orders placed with `email`, newest first."""
        return self._get_snapshot().find_by_email(email)

    def search(self, email: str) -> OrderSearchResult:
        """Adapt `find_by_email` to `OrderSource`."""
        records = list(map(OrderRecord, self.find_by_email(email)))
        # Truncation between two orders is undetectable, so any result may be incomplete.
        return OrderSearchResult(records, is_from_export=True)

    def get_summary(self) -> str:
        """Return one line of statistics for `chatapp check`, or raise `SettingsError`."""
        self._refresh_snapshot()
        if self._error or not self._snapshot:
            raise SettingsError(f"CHAT_ORDERS: {self._error or self._describe_failure()}")
        return self._snapshot.get_summary()

    def _get_snapshot(self) -> Snapshot:
        self._refresh_snapshot()
        if not self._snapshot:
            raise ShopError(f"Orders cannot be checked. {self._describe_failure()}")
        return self._snapshot

    def _describe_failure(self) -> str:
        if self._error:
            return self._error.redacted_message
        return f"{self._path} is still being written or loaded"

    def _refresh_snapshot(self) -> None:
        version = FileVersion.from_path(self._path)
        if version != self._version:
            reload_thread = self._start_reload()
            is_small = version.size <= MAX_BLOCKING_RELOAD_BYTES
            if is_small or not self._snapshot or version.age_seconds > MAX_STALE_SECONDS:
                reload_thread.join(RELOAD_TIMEOUT_SECONDS)

    def _start_reload(self) -> threading.Thread:
        with self._lock:
            if not (self._reload_thread and self._reload_thread.is_alive()):
                self._reload_thread = threading.Thread(target=self._reload_snapshot, daemon=True)
                self._reload_thread.start()
            return self._reload_thread

    def _reload_snapshot(self) -> None:
        while FileVersion.from_path(self._path) != self._version:
            self._try_load_snapshot()

    def _try_load_snapshot(self) -> None:
        """Load the file. Change nothing if it is written just before or during the load."""
        version = FileVersion.from_path(self._path)
        time.sleep(max(0, DEBOUNCE_SECONDS - version.age_seconds))
        if FileVersion.from_path(self._path) != version:
            return
        snapshot, error = self._snapshot, None
        try:
            snapshot = Snapshot(self._path)
        except ExportError as cause:
            # A copy, because the traceback references every order that was parsed.
            error = ExportError(str(cause), cause.redacted_message)
        except Exception as cause:  # Such as a number that overflows. It may quote a cell.
            error = ExportError(
                f"{self._path}: parsing raised {type(cause).__name__}; export the file again"
            )
        if FileVersion.from_path(self._path) != version:
            return
        is_reload = self._version is not None
        self._snapshot, self._error, self._version = snapshot, error, version
        if error:
            consequence = "keeping the previous orders" if snapshot else "orders cannot be checked"
            log.error("Loading failed; %s. %s", consequence, error.redacted_message)
        elif is_reload:
            log.info("Reloaded orders from %s", self._path)
