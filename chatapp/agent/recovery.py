"""Finishes the answers of dead workers, and expires pauses that are past their deadline."""

import logging
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from chatapp.agent.leased_run import report_stored_events
from chatapp.agent.run_registry import RENEW_INTERVAL_SECONDS
from chatapp.concurrency import get_active_time, yield_control
from chatapp.conversations import events as e
from chatapp.conversations import leases, message_log, queries, transitions
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.limits.budget import admit_answer
from chatapp.llm.prompt import estimate_tokens

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.worker")

# After an outage or a step of the wall clock, every lease looks expired. Its holder gets this long,
# by our monotonic clock, to renew it.
GRACE_SECONDS = RENEW_INTERVAL_SECONDS + 1
FAILURE_RETRY_SECONDS = 3600


class AnswerRecovery:
    """Every worker runs one. The conversation's row lock decides which of them acts."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._expired_since: dict[Conversation, float] = {}

    def recover_expired_answers(self) -> None:
        runtime = self._runtime
        previous, self._expired_since = self._expired_since, {}  # An outage restarts each grace.
        with runtime.database.read() as db:
            expired = [row for row in leases.list_expired(db) if not runtime.runs.find_run(row)]
        now = get_active_time()
        expired_since = {row: previous.get(row, now) for row in expired}
        for conversation, since in expired_since.items():
            if conversation.lease and now - since < GRACE_SECONDS:
                continue
            try:
                _recover_answer(runtime, conversation)
            except RequestError:
                pass  # It would resume, and there is no capacity for that yet.
            except DatabaseUnavailableError:
                raise
            except Exception:  # Postponed, so that it neither blocks the others nor floods the log.
                log.exception("conversation=%s cannot be recovered", conversation.id)
                with runtime.database.write() as db:
                    released = conversation._replace(reserved_tokens=0)
                    leases.renew_leases(db, [released], FAILURE_RETRY_SECONDS)
            yield_control()
        self._expired_since = expired_since


def _recover_answer(runtime: Runtime, expired: Conversation) -> None:
    with ExitStack() as run_slot, runtime.database.write() as db:
        if queries.find_conversation(db, expired.id, lock=True) != expired:
            return  # The holder has renewed it, or another worker has recovered it.
        answer = message_log.load_answer(db, expired.id, expired.answer_number)
        assert answer, "answer_due_at is set only while there is an unfinished answer"
        events: list[e.Event]
        if answer.finish_reason:
            events = []  # It is a corrupt answer's placeholder. Writing that releases the lease.
        elif answer.is_paused:
            events = transitions.expire_calls(answer, time.time())
        else:
            reason: e.FinishReason = "stopped" if expired.stop_requested else "interrupted"
            events = [*_estimate_lost_usage(answer), *transitions.finish_answer(answer, reason)]
        answer.apply(*events)
        window = []
        if answer.is_running:
            run_slot.enter_context(runtime.runs.reserve_run_slot())
            ip_hash = answer.started.metadata.ip_hash
            expired, _ = admit_answer(db, runtime.settings, expired, ip_hash)
            window = message_log.load_messages(db, expired.id, expired.window_start)
        conversation = message_log.write_messages(db, expired, answer)
    report_stored_events(runtime, conversation, answer, events)
    if answer.is_running:
        runtime.runs.start_run(conversation, answer, window)


def _estimate_lost_usage(answer: Answer) -> list[e.Event]:
    """Return the output tokens that a dead worker was billed for and did not count."""
    step = answer.steps[-1] if answer.steps else None
    if not step or step.output_tokens or not step.text:
        return []
    return [e.Usage(output=estimate_tokens(step.text))]
