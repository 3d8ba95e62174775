"""Cancellation of a blocked request from another thread or greenlet."""

import _socket
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar


class RequestCancelledError(Exception):
    """The request was aborted by `CancellationToken.cancel`."""


class CancellationToken:
    """Cancels the model requests of one run, which are sequential."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._callback: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def cancel(self) -> None:
        """Abort the current request and all later ones. Safe from any thread or greenlet."""
        with self._lock, suppress(OSError):
            self.is_cancelled = True
            if self._callback:
                self._callback()

    def raise_if_cancelled(self) -> None:
        """Raise `RequestCancelledError` if `cancel` has been called."""
        if self.is_cancelled:
            raise RequestCancelledError

    def set_callback(self, callback: Callable[[], object]) -> None:
        """Make `cancel` call `callback`. Raise `RequestCancelledError` if already cancelled."""
        with self._lock:
            self.raise_if_cancelled()
            self._callback = callback

    def clear_callback(self) -> None:
        """Remove the callback. It cannot run after this returns, so its socket can be reused."""
        with self._lock:
            self._callback = None

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`. Raise `RequestCancelledError` immediately on cancellation."""
        cancelled = threading.Event()
        self.set_callback(cancelled.set)
        cancelled.wait(seconds)
        self.clear_callback()
        self.raise_if_cancelled()


def shutdown_socket(sock: socket.socket) -> None:
    """Shut down `sock`, which disconnects the peer and wakes any blocked reader.

    The `shutdown` method of a gevent or TLS socket is not thread-safe, so this calls it on a raw
    socket that temporarily wraps the same file descriptor.
    """
    if sock.fileno() >= 0:
        raw_socket = _socket.socket(fileno=sock.fileno())
        try:
            raw_socket.shutdown(socket.SHUT_RDWR)
        finally:
            raw_socket.detach()


# Carries the token from `ModelClient` to the transport. The SDK has no parameter for it.
current_cancellation: ContextVar[CancellationToken] = ContextVar("current_cancellation")
