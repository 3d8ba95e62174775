"""A worker's periodic tasks, each of which repeats in its own thread."""

import logging
import math
import threading
import time
from collections.abc import Callable

import gevent

from chatapp.errors import DatabaseUnavailableError

log = logging.getLogger("chatapp.worker")

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.25, 10

type Task = Callable[[], object]


class Scheduler:
    """A task that raises is logged, and runs again."""

    def __init__(self) -> None:
        self.is_draining = False
        self.running_critical_tasks: set[Task] = set()
        self._unstarted: list[tuple[float, Task]] = []
        self._is_started, self._stopped = False, threading.Event()
        self._lock = threading.Lock()
        self._outage_logged_at = -math.inf

    def schedule_task(self, interval: float, task: Task) -> None:
        """Run `task` when the worker starts, and then `interval` seconds after each run."""
        self._unstarted.append((interval, task))
        if self._is_started:
            self.start()

    def schedule_critical_task(self, interval: float, task: Task) -> None:
        """Like `schedule_task`. A draining worker does not start `task`, but waits for its end."""

        def run_unless_draining() -> None:
            self.running_critical_tasks.add(task)
            try:
                if not self.is_draining:
                    task()
            finally:
                self.running_critical_tasks.remove(task)

        self.schedule_task(interval, run_unless_draining)

    def start(self) -> None:
        """Start the scheduled tasks. Later ones start as they are scheduled."""
        with self._lock:
            self._is_started = True
            while self._unstarted:
                arguments = self._unstarted.pop(0)
                threading.Thread(target=self._repeat_task, args=arguments, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat_task(self, interval: float, task: Task) -> None:
        retry_delay = min(max(interval, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
        while not self._stopped.is_set():
            if delay := interval if self._try_task(task) else retry_delay:
                self._stopped.wait(delay)

    def _try_task(self, task: Task) -> bool:
        try:
            task()
        except DatabaseUnavailableError as error:
            if time.monotonic() - self._outage_logged_at > MAX_RETRY_SECONDS:
                log.error("%s Retrying.", error)
                self._outage_logged_at = time.monotonic()
        except Exception, gevent.Timeout:
            log.exception("A background task raised an exception")
        else:
            return True
        return False
