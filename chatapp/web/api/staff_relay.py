"""Streams staff replies as a synthetic answer, since API clients understand only answers."""

import time
from collections.abc import Callable
from contextlib import suppress

from chatapp.agent.agents import DEFAULT_AGENT
from chatapp.conversations import events as e
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.messages import StaffReply, SystemMessage
from chatapp.conversations.participants import RequestMetadata
from chatapp.conversations.queries import generate_id
from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.locales import Translator
from chatapp.web.api.formats import StreamEncoder, StreamFormat

REPLY_TIMEOUT_SECONDS = 15.0  # Short, because most clients block input while a stream is open.
RELAYED_SYSTEM_KEYS = ("staff_joined", "staff_left", "handed_back")


class StaffRelay:
    """A `StreamWriter` for the messages without a receipt.

    With `question_number`, it then waits briefly for a reply to that message.
    """

    ping_event = ": ping\n\n"
    ping_interval = 2.0

    def __init__(
        self,
        format: type[StreamFormat],
        conversation: Conversation,
        translator: Translator,
        confirm_receipt: Callable[[int], None],
        question_number: int | None,
    ) -> None:
        self.is_finished = False
        # Real attempts start at 1, so these event ids are never mistaken for a real answer's.
        turn, metadata = conversation.question_count, RequestMetadata("")
        started = e.AnswerStarted(0, generate_id(), turn, 0, DEFAULT_AGENT, metadata, time.time())
        self._answer = Answer([started, e.StepStarted("", 0)])
        self._encoder = StreamEncoder(format(conversation.id, started, translator), None)
        self._opening = self._encoder.encode_opening()
        self._translator, self._confirm_receipt = translator, confirm_receipt
        self._unanswered_number = question_number
        self._relayed_number, self._staff_name = (
            conversation.received_number,
            conversation.staff_name,
        )
        self._deadline = time.monotonic() + REPLY_TIMEOUT_SECONDS

    def write_update(self, update: ConversationUpdate) -> str:
        text, self._opening = self._opening, ""
        self._relay_messages(update)
        self._staff_name = update.conversation.staff_name
        if self._unanswered_number and self._staff_name and time.monotonic() < self._deadline:
            return text + self._encoder.encode_changes(self._answer)
        self.is_finished = True
        return text + self._write_closing()

    def write_preface(self, update: ConversationUpdate) -> str:
        """Return the replies as events for the start of a real answer's stream."""
        self._relay_messages(update)
        self._answer.apply(e.TextDelta("\n\n"), e.ModelResponse([], "end_turn"))
        return self._encoder.encode_changes(self._answer)

    def write_interruption(self) -> str:
        return self._write_closing()  # The customer's message is stored, so this is no error.

    def _relay_messages(self, update: ConversationUpdate) -> None:
        previous_number = self._relayed_number
        for message in (item for item in update.messages if item.number > previous_number):
            if isinstance(message, StaffReply):
                self._append_paragraph(message.text)
                if self._unanswered_number and message.number > self._unanswered_number:
                    self._unanswered_number = None
            elif isinstance(message, SystemMessage) and message.key in RELAYED_SYSTEM_KEYS:
                self._append_paragraph(self._translator(message.key, **message.details))
            else:
                continue
            self._relayed_number = message.number
        if self._relayed_number > previous_number:
            with suppress(RequestError, DatabaseUnavailableError):
                self._confirm_receipt(self._relayed_number)

    def _append_paragraph(self, text: str) -> None:
        self._answer.apply(e.TextDelta(f"\n\n{text}" if self._answer.parts else text))

    def _write_closing(self) -> str:
        if self._unanswered_number and self._staff_name:
            self._append_paragraph(self._translator("staff_has_message", name=self._staff_name))
        self._answer.apply(e.ModelResponse([], "end_turn"), e.AnswerFinished("done"))
        changes = self._encoder.encode_changes(self._answer)
        return changes + self._encoder.encode_closing(is_interrupted=False)
