"""The job queue, which `server/job_runner.py` consumes.

`claim_job` is the one way in which a worker claims background work. A lock between workers is a
job that has no handler, and is only ever claimed.
"""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from chatapp.db.database import Database, build_upsert
from chatapp.db.schema import jobs
from chatapp.errors import DatabaseUnavailableError, Undeliverable

type JobKind = Literal["ticket", "reply_mail", "checkpoint", "vacuum", "lock"]

HELD_LOCK_TTL_SECONDS = 10

c = jobs.c


class Job(NamedTuple):
    id: str
    kind: JobKind
    conversation_id: str | None = None
    payload: str = ""
    attempts: int = 0
    due_at: float | None = 0  # When it can next be claimed. None once it has failed permanently.
    failure: str | None = None  # The cause of that failure.

    def decode_payload[T](self, payload_type: type[T]) -> T:
        """Raise `Undeliverable` for an invalid payload, since a retry cannot help."""
        try:
            return msgspec.json.decode(self.payload, type=payload_type)
        except msgspec.DecodeError as error:
            raise Undeliverable(f"The job's payload cannot be decoded: {error}") from None


def enqueue_job(
    db: sa.Connection,
    kind: JobKind,
    id: str,
    payload: str = "",
    *,
    conversation_id: str | None = None,
    delay: float = 0,
) -> None:
    """Queue a job. If `id` exists, only reset its attempts, so that a running job runs again."""
    job = Job(id, kind, conversation_id, payload, due_at=time.time() + delay)
    db.execute(build_upsert(db.dialect.name, jobs, "attempts"), job._asdict())


def find_due_job(db: sa.Connection, kinds: Collection[JobKind]) -> Job | None:
    """Return the job that has been due for longest."""
    query = jobs.select().where(c.kind.in_(kinds), c.due_at <= time.time())
    row = db.execute(query.order_by(c.due_at).limit(1)).first()
    return Job(*row) if row else None


def claim_job(db: sa.Connection, id: str, ttl_seconds: float) -> Job | None:
    """Claim a due job for `ttl_seconds`, and count the attempt. Return None if it is not due."""
    now = time.time()
    claim = jobs.update().where(c.id == id, c.due_at <= now).returning(*c)
    row = db.execute(claim.values(due_at=now + ttl_seconds, attempts=c.attempts + 1)).first()
    return Job(*row) if row else None


def complete_job(db: sa.Connection, job: Job) -> None:
    """Delete a claimed job, unless it was enqueued again while it ran."""
    db.execute(jobs.delete().where(c.id == job.id, c.attempts > 0))


def reschedule_job(db: sa.Connection, id: str, delay: float) -> None:
    db.execute(jobs.update().where(c.id == id).values(due_at=time.time() + delay))


def mark_job_failed(db: sa.Connection, id: str, failure: str) -> None:
    db.execute(jobs.update().where(c.id == id).values(due_at=None, failure=failure))


def list_jobs(db: sa.Connection, kind: JobKind, conversation_id: str | None = None) -> list[Job]:
    """Return the pending and failed jobs of `kind`, optionally of one conversation."""
    query = jobs.select().where(c.kind == kind)
    if conversation_id:
        query = query.where(c.conversation_id == conversation_id)
    return [Job(*row) for row in db.execute(query)]


def count_jobs(db: sa.Connection, kind: JobKind) -> int:
    return db.scalar(sa.select(sa.func.count()).where(c.kind == kind)) or 0


def list_failed_jobs(db: sa.Connection, conversation_id: str | None = None) -> list[Job]:
    query = jobs.select().where(c.due_at.is_(None)).order_by(c.id)
    if conversation_id:
        query = query.where(c.conversation_id == conversation_id)
    return [Job(*row) for row in db.execute(query)]


def retry_failed_jobs(db: sa.Connection) -> int:
    """Make every failed job due, and return their count."""
    failed = jobs.update().where(c.due_at.is_(None))
    return db.execute(failed.values(due_at=time.time(), failure=None)).rowcount


def cancel_unclaimed_jobs(db: sa.Connection, kind: JobKind, conversation_id: str) -> Sequence[str]:
    """Delete a conversation's jobs that no worker has attempted, and return their payloads."""
    unclaimed = c.conversation_id == conversation_id, c.kind == kind, c.attempts == 0
    return db.scalars(jobs.delete().where(*unclaimed).returning(c.payload)).all()


def delete_conversation_jobs(
    db: sa.Connection, conversation_ids: Collection[str], *, failed_only: bool = False
) -> None:
    statement = jobs.delete().where(c.conversation_id.in_(conversation_ids))
    db.execute(statement.where(c.due_at.is_(None)) if failed_only else statement)


def try_acquire_lock(db: sa.Connection, name: str, ttl_seconds: float) -> bool:
    """Acquire the cross-worker lock `name` for `ttl_seconds`. Return False if it is held."""
    db.execute(build_upsert(db.dialect.name, jobs), Job(name, "lock")._asdict())
    return claim_job(db, name, ttl_seconds) is not None


@contextmanager
def hold_lock(database: Database, name: str) -> Iterator[bool]:
    """Yield whether the lock `name` was acquired, and if so renew it until the block ends."""
    with database.write() as db:
        is_acquired = try_acquire_lock(db, name, HELD_LOCK_TTL_SECONDS)
    if not is_acquired:
        yield False
        return
    released = threading.Event()

    def renew_lock() -> None:
        is_released = False
        while not is_released:
            is_released = released.wait(HELD_LOCK_TTL_SECONDS / 4)
            with suppress(DatabaseUnavailableError), database.write() as db:
                reschedule_job(db, name, 0 if is_released else HELD_LOCK_TTL_SECONDS)

    renewer = threading.Thread(target=renew_lock, daemon=True)
    renewer.start()
    try:
        yield True
    finally:
        released.set()
        renewer.join()


def delete_expired_locks(db: sa.Connection) -> None:
    db.execute(jobs.delete().where(c.kind == "lock", c.due_at < time.time() - 3600))
