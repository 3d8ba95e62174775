"""The open streams of this worker, and their quotas."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chatapp.conversations.conversation import Conversation
from chatapp.conversations.participants import Principal
from chatapp.limits.rate_limits import get_concurrent_answer_limits
from chatapp.limits.semaphores import create_busy_error
from chatapp.settings import Settings

if TYPE_CHECKING:
    from chatapp.agent.leased_run import LeasedRun

SUBSCRIBERS_PER_ANSWER = 2
MAX_SUBSCRIBERS_PER_CONVERSATION = 20


class Subscriber:
    """One open stream. It has no queue, so a slow client delays nobody and buffers nothing."""

    def __init__(self, conversation: Conversation, principal: Principal) -> None:
        self.conversation = conversation  # The last row that it saw, whose version is its cursor.
        self.principal = principal
        self.run: LeasedRun | None = None  # The running answer, if it is on this worker.
        self.is_stale = False  # The database has changes that it has not loaded.
        self.is_disconnected = False
        # A lock that is used as an Event, which would take more memory. Releasing it ends a wait.
        self._signal = threading.Lock()
        self._signal.acquire()

    def wake(self) -> None:
        """End the current `wait`, or else the next one."""
        if self._signal.locked():
            try:  # noqa: SIM105 (this runs for every frame, and `suppress` is slower)
                self._signal.release()
            except RuntimeError:
                pass  # Another thread has just released it.

    def wait(self, timeout: float) -> None:
        self._signal.acquire(timeout=timeout)


class SubscriberRegistry:
    """Each owner has a quota. So has each IP address, since anyone can become a new guest."""

    def __init__(self, settings: Settings, max_connections: int | None) -> None:
        self.capacity = settings.max_answers * SUBSCRIBERS_PER_ANSWER
        if max_connections:  # A fifth of the connections are kept for Stop and health checks.
            self.capacity = min(self.capacity, max_connections * 4 // 5)
        self._owner_quota, self._ip_quota = (
            SUBSCRIBERS_PER_ANSWER * limit for limit in get_concurrent_answer_limits(settings)
        )
        self._by_conversation: dict[str, tuple[Subscriber, ...]] = {}
        self._quota_usage: Counter[str] = Counter()  # By owner and by IP hash.
        self._count = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Subscriber]:
        groups = list(self._by_conversation.values())
        return (subscriber for group in groups for subscriber in group)

    def check_capacity(self, principal: Principal) -> None:
        """Raise `RequestError` unless `principal` may open another stream."""
        if self._quota_usage[principal.owner] >= self._owner_quota:
            raise create_busy_error("too_many_streams")
        if self._quota_usage[principal.metadata.ip_hash] >= self._ip_quota:
            raise create_busy_error("network_busy")
        if self._count >= self.capacity:
            raise create_busy_error()

    def check_subscription(
        self, principal: Principal, conversation_id: str, *, is_sender: bool
    ) -> None:
        """Like `check_capacity`, for one conversation. A POST's sender may always be its first."""
        count = len(self._by_conversation.get(conversation_id, ()))
        if is_sender and not count:
            return
        limit = min(
            MAX_SUBSCRIBERS_PER_CONVERSATION, max(self.capacity // 2, SUBSCRIBERS_PER_ANSWER)
        )
        if count >= limit:
            raise create_busy_error("too_many_streams")
        self.check_capacity(principal)

    def add(self, subscriber: Subscriber) -> None:
        id = subscriber.conversation.id
        with self._lock:
            self._by_conversation[id] = (*self._by_conversation.get(id, ()), subscriber)
            self._quota_usage.update(_get_quota_keys(subscriber.principal))
            self._count += 1

    def remove(self, subscriber: Subscriber) -> None:
        id = subscriber.conversation.id
        with self._lock:
            group = self._by_conversation[id]
            if others := tuple(other for other in group if other is not subscriber):
                self._by_conversation[id] = others
            else:
                del self._by_conversation[id]
            for key in _get_quota_keys(subscriber.principal):
                self._quota_usage[key] -= 1
                if not self._quota_usage[key]:
                    del self._quota_usage[key]
            self._count -= 1

    def wake_subscribers(self, conversation_id: str) -> None:
        for subscriber in self._by_conversation.get(conversation_id, ()):
            subscriber.wake()

    def disconnect_subscribers(self, *, idle_only: bool = False) -> None:
        """End all streams, or with `idle_only` those that have no running answer."""
        for subscriber in self:
            if not (idle_only and subscriber.conversation.lease):
                subscriber.is_disconnected = True
                subscriber.wake()


def _get_quota_keys(principal: Principal) -> tuple[str, str]:
    return principal.owner, principal.metadata.ip_hash
