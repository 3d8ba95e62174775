"""The JSON API's streamed responses."""

from contextlib import suppress
from functools import partial

from flask import Response, request

from chatapp.agent import answers
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.lifecycle import read_conversation
from chatapp.conversations.messages import StaffReply, find_last_answer
from chatapp.conversations.participants import Principal
from chatapp.desk.replies import confirm_receipt
from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.runtime import Runtime, get_runtime
from chatapp.web.api.formats import StreamEncoder, StreamFormat
from chatapp.web.api.formats.encoder import Position
from chatapp.web.api.staff_relay import StaffRelay
from chatapp.web.headers import get_translator
from chatapp.web.schemas import ResumeBody
from chatapp.web.sse import create_stream_response

MAX_RELAYED_MESSAGES = 100


def stream_reply(
    principal: Principal, format: type[StreamFormat], update: ConversationUpdate
) -> Response:
    """Stream the answer to the message in `update` or, if it has none, staff's replies."""
    conversation = update.conversation
    if find_last_answer(update.messages):
        # Staff may have replied and handed back since the client's last request.
        missed = _read_missed_replies(principal, conversation)
        preface = _create_relay(principal, format, missed).write_preface(missed) if missed else ""
        return stream_answer(principal, format, update, preface=preface)
    runtime = get_runtime()
    recent = read_conversation(
        runtime.database, principal, conversation.id, limit=MAX_RELAYED_MESSAGES
    )
    if recent.conversation.status == "assigned":  # The stream will wait for the reply.
        runtime.subscribers.check_subscription(principal, conversation.id, is_sender=True)
    relay = _create_relay(principal, format, recent, question_number=update.messages[0].number)
    return create_stream_response(principal, recent, relay)


def stream_missed_replies(
    principal: Principal, format: type[StreamFormat], update: ConversationUpdate
) -> Response | None:
    """Stream the staff replies that have no receipt. Return None if there are none."""
    conversation = update.conversation
    if conversation.answer_number or not (missed := _read_missed_replies(principal, conversation)):
        return None
    return create_stream_response(principal, missed, _create_relay(principal, format, missed))


def confirm_staff_replies(principal: Principal, update: ConversationUpdate) -> None:
    """Record a receipt for the replies in `update`, which the client is about to get."""
    if (number := _get_last_reply_number(update)) > update.conversation.received_number:
        confirm_receipt(get_runtime().database, principal, update.conversation.id, number)


def stream_answer(
    principal: Principal,
    format: type[StreamFormat],
    update: ConversationUpdate,
    after: Position | None = None,
    *,
    send_opening: bool = True,
    preface: str = "",
) -> Response:
    """Stream the last answer in `update`, from its start or `after`, to its pause or finish."""
    runtime, id = get_runtime(), update.conversation.id
    answer, is_sender = find_last_answer(update.messages), request.method == "POST"
    assert answer
    if update.is_running(answer):
        runtime.subscribers.check_subscription(principal, id, is_sender=is_sender)
    encoder = StreamEncoder(format(id, answer.started, get_translator()), after)
    opening = (encoder.encode_opening() if send_opening else "") + preface
    on_disconnect = None
    if is_sender and request.args.get("resumable") != "1":
        on_disconnect = partial(_stop_attempt, runtime, principal, id, answer.attempt_key)
    writer = AnswerWriter(encoder, answer.attempt_key, opening)
    return create_stream_response(principal, update, writer, on_disconnect=on_disconnect)


def resume_and_stream(
    principal: Principal, format: type[StreamFormat], id: str, body: ResumeBody
) -> Response:
    """Resume a paused answer, and stream the events after the pause."""
    results = [result.to_event() for result in body.client_tool_results]
    update, event_count = answers.resume_answer(
        get_runtime(), principal, id, body.approved, body.rejected, results
    )
    return stream_answer(principal, format, update, Position(event_count - 1, 1))


class AnswerWriter:
    """A `StreamWriter` for one attempt at an answer."""

    ping_event = ": ping\n\n"
    ping_interval = 15.0

    def __init__(self, encoder: StreamEncoder, attempt_key: str, opening: str) -> None:
        self.is_finished = False
        self._encoder, self._attempt_key, self._opening = encoder, attempt_key, opening

    def write_update(self, update: ConversationUpdate) -> str:
        text, self._opening = self._opening, ""
        for message in update.messages:
            if isinstance(message, Answer) and message.attempt_key == self._attempt_key:
                text += self._encoder.encode_changes(message)
                if not update.is_running(message):
                    self.is_finished = True
                    text += self._encoder.encode_closing(is_interrupted=False)
        return text

    def write_interruption(self) -> str:
        return self._encoder.encode_closing(is_interrupted=True)


def _read_missed_replies(
    principal: Principal, conversation: Conversation
) -> ConversationUpdate | None:
    """Return the recent messages if they include a staff reply without a receipt."""
    if not conversation.was_escalated:
        return None
    database = get_runtime().database
    recent = read_conversation(database, principal, conversation.id, limit=MAX_RELAYED_MESSAGES)
    return recent if _get_last_reply_number(recent) > recent.conversation.received_number else None


def _create_relay(
    principal: Principal,
    format: type[StreamFormat],
    update: ConversationUpdate,
    question_number: int | None = None,
) -> StaffRelay:
    confirm = partial(confirm_receipt, get_runtime().database, principal, update.conversation.id)
    return StaffRelay(format, update.conversation, get_translator(), confirm, question_number)


def _stop_attempt(runtime: Runtime, principal: Principal, id: str, attempt_key: str) -> None:
    with suppress(RequestError, DatabaseUnavailableError):
        answers.stop_answer(
            runtime, principal, id, lambda answer: answer.attempt_key == attempt_key
        )


def _get_last_reply_number(update: ConversationUpdate) -> int:
    replies = (message for message in update.messages if isinstance(message, StaffReply))
    return max((reply.number for reply in replies), default=0)
