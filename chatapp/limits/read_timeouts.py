"""Timeouts for reading request bodies, each of which occupies a connection.

A socket timeout is not enough, because every byte that arrives restarts it.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from chatapp.errors import RequestError

READ_TIMEOUT_SECONDS = 10
MAX_PENDING_READS = 200  # A tenth of a worker's connections.


@dataclass(eq=False)
class _PendingRead:
    client: socket.socket | None
    ip: str
    deadline: float


class ReadTimeouts:
    """At `MAX_PENDING_READS`, it aborts the oldest read of the IP address that has the most."""

    def __init__(self) -> None:
        self._reads: dict[_PendingRead, None] = {}  # An ordered set, oldest first.
        self._lock = threading.Lock()

    @contextmanager
    def limit_read(self, client: socket.socket | None, ip: str) -> Iterator[None]:
        """Raise `RequestError("too_slow")` if the block's read from `client` is aborted."""
        read = _PendingRead(client, ip, time.monotonic() + READ_TIMEOUT_SECONDS)
        with self._lock:
            if len(self._reads) >= MAX_PENDING_READS:
                [(busiest_ip, _)] = Counter(other.ip for other in self._reads).most_common(1)
                self._abort(next(other for other in self._reads if other.ip == busiest_ip))
            self._reads[read] = None
        try:
            yield
        finally:
            with self._lock:
                if read not in self._reads:
                    raise RequestError("too_slow") from None  # Replaces the reader's own error.
                del self._reads[read]

    def abort_overdue_reads(self) -> None:
        now = time.monotonic()
        with self._lock:
            for read in [read for read in self._reads if read.deadline < now]:
                self._abort(read)

    def _abort(self, read: _PendingRead) -> None:
        del self._reads[read]
        if read.client:
            with suppress(OSError):  # A TLS socket's own `shutdown` would also end the response.
                socket.socket.shutdown(read.client, socket.SHUT_RD)
