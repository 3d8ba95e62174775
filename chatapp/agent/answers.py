"""A customer's operations on an answer: ask, retry, resume and stop.

A `conversation_id` of None means the principal's current conversation. Conversations are always
locked before counters, or two requests could deadlock.
"""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

from chatapp.agent.agents import DEFAULT_AGENT
from chatapp.agent.history import MAX_WINDOW_TOKENS
from chatapp.agent.leased_run import report_stored_events, try_store_late_result
from chatapp.conversations import events as e
from chatapp.conversations import message_log, queries, transitions
from chatapp.conversations.answer import Answer, TextPart
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.messages import (
    Message,
    Question,
    StaffReply,
    SystemMessage,
    find_last_answer,
)
from chatapp.conversations.participants import Principal
from chatapp.conversations.photos import store_photos
from chatapp.conversations.results import serialize_output
from chatapp.errors import RequestError
from chatapp.limits import budget, rate_limits
from chatapp.limits.rate_limits import HourlyLimit
from chatapp.llm.prompt import TOKENS_PER_PHOTO, estimate_tokens
from chatapp.streaming.subscriptions import wait_for_lease_release

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

STOP_TIMEOUT_SECONDS = 2
# High, because these cost no tokens, and their sender may have hit the other limits.
MAX_HOURLY_MESSAGES_TO_STAFF = 600

type AnswerPredicate = Callable[[Answer], bool]


def ask_question(
    runtime: Runtime,
    principal: Principal,
    conversation_id: str | None,
    text: str,
    question_id: str,
    *,
    create: bool = False,
    photos: Sequence[bytes] = (),
) -> ConversationUpdate:
    """Store a question and start its answer, unless the conversation is assigned to staff.

    A repeated `question_id` stores nothing, and returns the original messages.
    """
    if not (text.strip() or photos):
        raise RequestError("blank")
    rate_limits.check_message_length(text)
    runtime.subscribers.check_capacity(principal)  # The response will be a stream.
    settings, owner, metadata = runtime.settings, principal.owner, principal.metadata
    with runtime.runs.reserve_run_slot(), runtime.database.write() as db:
        if conversation_id and create:
            queries.insert_conversation(db, conversation_id, owner)
        if conversation_id:
            before = queries.get_owned_conversation(db, principal, conversation_id, lock=True)
        else:
            before = queries.lock_current_conversation(db, principal)
        if before.version and (
            number := message_log.find_message_number(db, before.id, Question.author, question_id)
        ):
            original = message_log.load_messages(db, before.id, number, number + 1)
            return ConversationUpdate(before, original)
        is_assigned = before.status == "assigned"
        if before.lease and not is_assigned:
            raise RequestError("busy")

        before = queries.set_current_conversation(db, before)
        if is_assigned:
            limit = MAX_HOURLY_MESSAGES_TO_STAFF
            rate_limits.enforce_hourly_limit(db, HourlyLimit.MESSAGES_TO_STAFF, owner, limit)
        else:
            rate_limits.enforce_principal_limits(db, settings, HourlyLimit.MESSAGES, principal)
        photo_ids = store_photos(db, settings, principal, before.id, photos)
        number = before.version + 1
        question = Question(number, question_id, time.time(), text, metadata.page, photo_ids)
        if is_assigned:
            conversation = message_log.write_messages(db, before, question)
            base_version = None if before.lease else before.version
            return ConversationUpdate(conversation, [question], base_version)

        window = _load_window(db, before)
        previous, closing_events = find_last_answer(window), []
        changed: list[Message] = []
        if previous and previous.is_paused:
            explanation = "The customer sent a new message instead."
            closing_events = transitions.finish_answer(previous, "done", explanation)
            previous.apply(*closing_events)
            changed.append(previous)
        agent, turn = previous.agent if previous else DEFAULT_AGENT, before.question_count + 1
        answer = Answer(
            [
                e.AnswerStarted(
                    number + 1, queries.generate_id(), turn, 1, agent, metadata, question.at
                )
            ]
        )
        changed += [question, answer]
        window.append(question)
        row, reservation = _admit_attempt(runtime, db, before, answer, window)
        conversation = message_log.write_messages(db, row, *changed)
    if previous:
        report_stored_events(runtime, conversation, previous, closing_events)
    runtime.runs.start_run(conversation, answer, window, reservation)
    return ConversationUpdate(conversation, changed, before.version)


def retry_answer(
    runtime: Runtime,
    principal: Principal,
    conversation_id: str | None,
    only_if: AnswerPredicate = lambda _: True,
) -> ConversationUpdate:
    """Start another attempt at the last answer, unless the customer or staff have written since."""
    runtime.subscribers.check_capacity(principal)
    with runtime.runs.reserve_run_slot(), runtime.database.write() as db:
        conversation = _lock_unassigned(db, principal, conversation_id)
        window = _load_window(db, conversation)
        authored = (message for message in window[::-1] if not isinstance(message, SystemMessage))
        previous = next(authored, None)
        if not isinstance(previous, Answer) or not only_if(previous):
            raise RequestError("nothing_to_retry")
        answer = transitions.create_next_attempt(previous, principal.metadata)
        previous.is_replaced = True
        window.remove(previous)
        conversation = queries.set_current_conversation(db, conversation)
        rate_limits.enforce_principal_limits(db, runtime.settings, HourlyLimit.MESSAGES, principal)
        row, reservation = _admit_attempt(runtime, db, conversation, answer, window)
        conversation = message_log.write_messages(db, row, previous, answer)
    runtime.runs.start_run(conversation, answer, window, reservation)
    return ConversationUpdate(conversation, [answer])


def resume_answer(
    runtime: Runtime,
    principal: Principal,
    conversation_id: str | None,
    approved: Sequence[str] = (),
    rejected: Sequence[str] = (),
    client_results: Sequence[e.ToolResult] = (),
) -> tuple[ConversationUpdate, int]:
    """Resume a paused answer. Also return its event count at the pause."""
    runtime.subscribers.check_capacity(principal)
    with runtime.runs.reserve_run_slot(), runtime.database.write() as db:
        conversation = _lock_unassigned(db, principal, conversation_id)
        window = _load_window(db, conversation)
        if not (answer := find_last_answer(window)):
            raise RequestError("not_waiting", "this conversation")
        event_count, customer = len(answer.events), principal.metadata.customer
        decisions = approved, rejected, client_results
        if events := transitions.resume_answer(answer, time.time(), customer, *decisions):
            answer.apply(*events)
            ip_hash = answer.started.metadata.ip_hash
            row, _ = budget.admit_answer(db, runtime.settings, conversation, ip_hash)
            conversation = message_log.write_messages(db, row, answer)
    if events:
        report_stored_events(runtime, conversation, answer, events)
        runtime.runs.start_run(conversation, answer, window)
    return ConversationUpdate(conversation, [answer]), event_count


def submit_decisions(
    runtime: Runtime,
    principal: Principal,
    conversation_id: str | None,
    approved: Sequence[str] = (),
    rejected: Sequence[str] = (),
    client_results: Sequence[e.ToolResult] = (),
) -> None:
    """Like `resume_answer`, but idempotent, and it waits while the answer is still running."""
    call_ids = [*approved, *rejected, *(result.id for result in client_results)]
    while True:
        with runtime.database.read() as db:
            conversation = queries.get_owned_conversation(db, principal, conversation_id)
            number = message_log.find_last_answer_number(db, conversation.id)
            answer = message_log.load_answer(db, conversation.id, number)
        if not answer or not all(id in answer.calls for id in call_ids):
            raise RequestError("already_decided")
        if not any(answer.calls[id].awaiting for id in call_ids):
            return  # A second click, or another tab. The card displays the first decision.
        if conversation.lease:  # Another call is running, so this applies at the next pause.
            runtime.subscribers.check_subscription(principal, conversation.id, is_sender=False)
            timeout = runtime.settings.answer_seconds
            if not wait_for_lease_release(runtime, principal, conversation, timeout):
                raise RequestError("busy")
            continue
        try:
            resume_answer(runtime, principal, conversation.id, approved, rejected, client_results)
            return
        except RequestError as error:
            if error.code == "not_waiting":
                raise RequestError("already_decided") from None
            if error.code != "busy":
                raise


def claim_client_call(
    db: sa.Connection, principal: Principal, conversation_id: str | None, call_id: str, tab: str
) -> None:
    """Assign a client tool's call to `tab`, so that only one tab runs it."""
    conversation = queries.get_owned_conversation(db, principal, conversation_id, lock=True)
    if not (answer := message_log.load_answer(db, conversation.id, conversation.answer_number)):
        raise RequestError("not_waiting", call_id)
    if events := transitions.claim_call(answer, call_id, tab):
        answer.apply(*events)
        message_log.write_messages(db, conversation, answer)


def submit_client_result(
    runtime: Runtime, principal: Principal, conversation_id: str, number: int, result: e.ToolResult
) -> None:
    """Store a client tool's result, even if answer `number` has continued without it."""
    with runtime.database.read() as db:
        queries.get_owned_conversation(db, principal, conversation_id)
        answer = message_log.load_answer(db, conversation_id, number)
    if not (call := answer.calls.get(result.id) if answer else None):
        return
    if call.awaiting:
        submit_decisions(runtime, principal, conversation_id, client_results=[result])
    elif call.request.is_client and not try_store_late_result(
        runtime, conversation_id, number, result
    ):
        raise RequestError("busy")


def stop_answer(
    runtime: Runtime,
    principal: Principal,
    conversation_id: str | None,
    only_if: AnswerPredicate = lambda _: True,
) -> None:
    """Stop the unfinished answer, and wait up to `STOP_TIMEOUT_SECONDS` until that is stored."""
    run = next((run for run in runtime.runs if run.conversation.id == conversation_id), None)
    if run and run.conversation.owner == principal.owner and only_if(run.answer):
        run.cancel("stopped")  # This needs no database, so it works during an outage.
        run.wait_until(lambda: not run.has_lease, STOP_TIMEOUT_SECONDS)
        if run.answer.finish_reason:
            return
    for _ in range(2):  # The answer may pause just as the stop is requested.
        with runtime.database.write() as db:
            conversation = queries.get_owned_conversation(db, principal, conversation_id, lock=True)
            answer = message_log.load_answer(db, conversation.id, conversation.answer_number)
            if not answer or answer.finish_reason or not only_if(answer):
                return
            if answer.is_paused:
                if conversation.status == "assigned":
                    events = transitions.finish_for_takeover(answer)
                else:
                    events = transitions.finish_answer(answer, "stopped")
                answer.apply(*events)
                message_log.write_messages(db, conversation, answer)
            else:
                queries.save_conversation(db, conversation._replace(stop_requested=True))
        if answer.finish_reason:
            report_stored_events(runtime, conversation, answer, events)
            return
        if not wait_for_lease_release(runtime, principal, conversation, STOP_TIMEOUT_SECONDS):
            return


def _lock_unassigned(
    db: sa.Connection, principal: Principal, conversation_id: str | None
) -> Conversation:
    conversation = queries.get_owned_conversation(db, principal, conversation_id, lock=True)
    if conversation.status == "assigned":
        raise RequestError("held", conversation.staff_name or "")
    return conversation


def _load_window(db: sa.Connection, conversation: Conversation) -> list[Message]:
    if not conversation.version:
        return []
    return message_log.load_messages(db, conversation.id, conversation.window_start)


def _admit_attempt(
    runtime: Runtime,
    db: sa.Connection,
    conversation: Conversation,
    answer: Answer,
    window: Sequence[Message],
) -> tuple[Conversation, budget.Reservation]:
    """Reserve tokens for the first request. Its prompt is not built yet, so they are estimated."""
    window_tokens = min(sum(map(_estimate_tokens, [*window, answer])), MAX_WINDOW_TOKENS)
    max_tokens, _ = transitions.get_step_limits(answer, runtime.settings.answer_tokens)
    estimate = budget.TokenEstimate(runtime.runs.last_prefix_tokens + window_tokens, max_tokens)
    ip_hash = answer.started.metadata.ip_hash
    return budget.admit_answer(db, runtime.settings, conversation, ip_hash, estimate)


def _estimate_tokens(message: Message) -> int:
    match message:
        case Question():
            return estimate_tokens(message.text) + TOKENS_PER_PHOTO * len(message.photos)
        case StaffReply():
            return estimate_tokens(message.text)
        case Answer():
            texts = [part.text for part in message.parts if isinstance(part, TextPart)]
            data = [call.result.output for call in message.calls.values() if call.result]
            data += message.retrieval.passages if message.retrieval else []
            return estimate_tokens("".join([*texts, *map(serialize_output, data)]))
    return 0
