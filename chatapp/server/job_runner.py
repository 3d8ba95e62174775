"""Runs queued jobs. Each is retried with backoff until it succeeds or is undeliverable."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from chatapp.conversations.text import sanitize_for_display, truncate_line
from chatapp.db import erasure, jobs
from chatapp.db.jobs import Job, JobKind
from chatapp.desk import replies, tickets
from chatapp.errors import Undeliverable

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.jobs")

MAX_BACKOFF_SECONDS = 900
MAX_BATCH_SECONDS = 1

_EMAIL = re.compile(r"[^\s<>'\"]+@[^\s<>'\"]+")


class JobHandler(NamedTuple):
    """How to run the jobs of one kind.

    Attributes:
        run: Returns None when the job is done, or else the seconds after which to run it again.
        claim_seconds: After this long, another worker assumes that the attempt has died.
        record_outcome: Runs in the transaction that ends the job, with whether it succeeded.
    """

    run: Callable[[Job], float | None]
    claim_seconds: float = 300
    record_outcome: Callable[[sa.Connection, Job, bool], None] = lambda *_: None


def run_mail_jobs(runtime: Runtime) -> None:
    """A job stays queued while this worker has no function that can deliver it."""
    handlers: dict[JobKind, JobHandler] = {}
    if runtime.helpdesk:
        deliver_ticket = partial(tickets.deliver_ticket, runtime)
        handlers["ticket"] = JobHandler(
            deliver_ticket, record_outcome=tickets.record_ticket_outcome
        )
    if runtime.reply_mailer:
        handlers["reply_mail"] = JobHandler(partial(replies.mail_missed_replies, runtime))
    run_due_jobs(runtime, handlers)


def run_erasure_jobs(runtime: Runtime) -> None:
    """These have their own task, so that a slow mail server cannot delay them."""
    handlers: dict[JobKind, JobHandler] = {
        "checkpoint": JobHandler(partial(erasure.run_checkpoint_job, runtime.database), 20),
        "vacuum": JobHandler(partial(erasure.run_vacuum_job, runtime.database), 3600),
    }
    run_due_jobs(runtime, handlers)


def run_due_jobs(runtime: Runtime, handlers: Mapping[JobKind, JobHandler]) -> None:
    """Run due jobs, oldest first, and start none after `MAX_BATCH_SECONDS`."""
    deadline = time.monotonic() + MAX_BATCH_SECONDS
    while handlers and time.monotonic() < deadline:
        with runtime.database.read() as db:
            if not (due := jobs.find_due_job(db, list(handlers))):
                return
        with runtime.database.write() as db:
            job = jobs.claim_job(db, due.id, handlers[due.kind].claim_seconds)
        if job:
            _run_job(runtime, handlers[job.kind], job)


def _run_job(runtime: Runtime, handler: JobHandler, job: Job) -> None:
    prefix = f"job={job.kind} conversation={job.conversation_id} attempt={job.attempts}"
    try:
        with runtime.app.app_context():
            delay = handler.run(job)
    except Undeliverable as error:
        failure = _redact_emails(str(error) or "No reason was given.")
        log.error("%s undeliverable: %s See `chatapp outbox list`.", prefix, failure)
        with runtime.database.write() as db:
            handler.record_outcome(db, job, False)
            jobs.mark_job_failed(db, job.id, failure)
        return
    except Exception as error:
        log.error("%s failed: %s", prefix, _redact_emails(repr(error)))
        delay = min(2 ** min(job.attempts, 10), MAX_BACKOFF_SECONDS)
    with runtime.database.write() as db:
        if delay is None:
            handler.record_outcome(db, job, True)
            jobs.complete_job(db, job)
        else:
            jobs.reschedule_job(db, job.id, delay)


def _redact_emails(message: str) -> str:
    """An SMTP error often quotes the customer's address, which must not reach the log."""
    return _EMAIL.sub("(an address)", sanitize_for_display(truncate_line(message, 500)))
