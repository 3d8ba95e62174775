"""A subscription yields updates: from memory if this worker runs the answer, else from storage."""

import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from chatapp.conversations import message_log, queries
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.participants import Principal
from chatapp.errors import DatabaseUnavailableError
from chatapp.streaming.subscribers import Subscriber

if TYPE_CHECKING:
    from chatapp.runtime import Runtime


def subscribe_to_conversation(
    runtime: Runtime, principal: Principal, initial: ConversationUpdate, timeout: float
) -> Generator[ConversationUpdate]:
    """Yield `initial`, and then an update at each change, or an empty one after `timeout`.

    It ends only if this worker can no longer know the state: the conversation was deleted, the
    lease was lost, the database outage has lasted too long, or the worker is exiting.
    """
    subscriber = Subscriber(initial.conversation, principal)
    runtime.subscribers.add(subscriber)
    try:
        _attach_run(runtime, subscriber)
        yield _overlay_run(initial, subscriber)
        while update := _wait_for_update(runtime, subscriber, timeout):
            yield update
    finally:
        runtime.subscribers.remove(subscriber)


def wait_for_lease_release(
    runtime: Runtime, principal: Principal, conversation: Conversation, timeout: float
) -> bool:
    """Return whether the running answer pauses or finishes within `timeout`."""
    deadline, initial = time.monotonic() + timeout, ConversationUpdate(conversation, [])
    with closing(subscribe_to_conversation(runtime, principal, initial, 0.1)) as updates:
        for update in updates:
            if update.conversation.lease != conversation.lease:
                return True
            if time.monotonic() > deadline:
                break
    return False


def _wait_for_update(
    runtime: Runtime, subscriber: Subscriber, timeout: float
) -> ConversationUpdate | None:
    subscriber.wait(timeout)
    run = subscriber.run
    if subscriber.is_disconnected or (run and run.has_lost_lease):
        return None
    final_row = run.final_row if run else None
    if run and final_row and final_row.version == subscriber.conversation.version + 1:
        # The pause or finish is the only change, so no query is needed.
        subscriber.conversation, subscriber.run = final_row, None
        return ConversationUpdate(final_row, [run.answer])
    if subscriber.is_stale or final_row:
        return _load_update(runtime, subscriber)
    return ConversationUpdate(subscriber.conversation, [run.answer] if run else [])


def _load_update(runtime: Runtime, subscriber: Subscriber) -> ConversationUpdate | None:
    previous, subscriber.is_stale = subscriber.conversation, False
    try:
        with runtime.database.read() as db:
            if not (conversation := queries.find_conversation(db, previous.id)):
                return None
            changes = message_log.load_changes(db, conversation, previous.version)
    except DatabaseUnavailableError:  # The poller marks it stale again after the outage.
        return _overlay_run(ConversationUpdate(previous, []), subscriber)
    subscriber.conversation = conversation
    if not subscriber.run or conversation.lease != previous.lease:
        _attach_run(runtime, subscriber)
    return _overlay_run(ConversationUpdate(conversation, changes), subscriber)


def _attach_run(runtime: Runtime, subscriber: Subscriber) -> None:
    """Attach the local run, or ask the worker that has the run to flush it at every poll."""
    conversation = subscriber.conversation
    subscriber.run = runtime.runs.find_run(conversation)
    if not subscriber.run:
        runtime.poller.request_poll()
        if conversation.lease and not conversation.has_remote_subscriber:
            with suppress(DatabaseUnavailableError), runtime.database.write() as db:
                values = {"key": conversation.id, "has_remote_subscriber": True}
                db.execute(queries.UPDATE_BY_ID, values)


def _overlay_run(update: ConversationUpdate, subscriber: Subscriber) -> ConversationUpdate:
    """Replace the stored copy of the running answer by the local run's, which is newer."""
    if not (run := subscriber.run):
        return update
    others = [message for message in update.messages if not update.is_running(message)]
    messages = sorted([*others, run.answer], key=lambda message: message.number)
    return ConversationUpdate(update.conversation, messages)
