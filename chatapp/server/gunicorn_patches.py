"""The only patch to gunicorn: replace a worker as soon as it reaches `max_requests`.

gunicorn spawns the replacement once that worker has exited. But the worker accepts no requests
while it finishes its answers, so the site would be one worker short, or down, for up to
`graceful_timeout`.

No hook runs in the master when a worker stops accepting. SIGTTIN cannot stand in for one: signals
from two workers can coalesce, a worker under `--user` may not signal its master, and SIGTTOU
stops the oldest worker rather than the one that is draining.

So the worker writes to its heartbeat file, which gunicorn leaves empty, and the master checks
those files in `Arbiter.manage_workers`. Nothing is patched unless `max_requests` is set.
tests/server/test_gunicorn_patches.py fails if gunicorn changes what this relies on.
"""

import os
from contextlib import suppress
from typing import Any


def request_replacement(worker: Any) -> None:
    """Ask the master to replace `worker`, if it is draining because of `max_requests`."""
    if worker.nr >= worker.max_requests:
        with suppress(ValueError):  # The file is closed: the worker is already exiting.
            os.write(worker.tmp.fileno(), b"draining")
            worker.tmp.notify()  # The write changed the mtime, which is the heartbeat.


def patch_manage_workers(arbiter: Any) -> None:
    """Make `arbiter` serve `request_replacement` in its once-a-second check. Idempotent."""
    if not arbiter.cfg.max_requests or "manage_workers" in vars(arbiter):
        return
    original_manage_workers = arbiter.manage_workers

    def manage_workers() -> None:
        for worker in list(arbiter.WORKERS.values()):
            if worker.age and os.fstat(worker.tmp.fileno()).st_size:
                worker.age = 0  # gunicorn stops the surplus worker with the lowest `age`.
                arbiter.spawn_worker()
        original_manage_workers()

    arbiter.manage_workers = manage_workers
