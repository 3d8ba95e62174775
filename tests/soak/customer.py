"""A simulated customer, who sends each request to a random server and records the responses."""

import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import httpx2

from tests.support.api_client import ApiClient, ApiError, get_pending_call_id, http_client

STEP_TIMEOUT_SECONDS = 45
MAX_FOLLOW_UPS = 6
TAKEOVER_MESSAGE_ID = "the question that staff took over"


@dataclass
class ConversationRecord:
    """What the customer observed, and what the server had stored at the end."""

    # Maps each acknowledged question to its streamed answer text and the last turn that was read.
    answers: dict = field(default_factory=dict)
    approved_call_ids: set = field(default_factory=set)
    action_counts: Counter = field(default_factory=Counter)
    timed_out: bool = False
    unexpected_error: str = ""
    stored_messages: list = field(default_factory=list)  # Up to the takeover, if there was one.
    acknowledged_takeover_texts: list = field(default_factory=list)
    stored_takeover_messages: list = field(default_factory=list)

    @property
    def has_running_answer(self):
        return any(
            message["status"] in ("submitted", "thinking", "streaming")
            for message in [*self.stored_messages, *self.stored_takeover_messages]
        )


class StepTimeoutError(Exception):
    """A step of the conversation took longer than `STEP_TIMEOUT_SECONDS`."""


class SimulatedCustomer:
    """One conversation, whose random choices are seeded by `name`.

    `get_outage_end` returns the monotonic time at which the last database outage ended, or
    infinity during one.
    """

    def __init__(self, name, servers, get_outage_end):
        self.name, self.record, self.client = name, ConversationRecord(), None
        self._servers, self._get_outage_end = servers, get_outage_end
        self._rng = random.Random(name)

    def run_conversation(self):
        try:
            self._reset_deadline()
            self.client = self._send_with_retries(ApiClient)
            for index in range(self._rng.randint(1, 3)):
                self._ask_question(f"{self.name}.{index}")
            if self._should_happen(0.1):
                self._run_takeover()
        except StepTimeoutError:
            self.record.timed_out = True
        except Exception as error:
            self.record.unexpected_error = repr(error)

    def load_stored_messages(self, server):
        """Record the stored messages, once no answer is running.

        An answer may run again after the conversation, when an abandoned client tool times out.
        """
        self._reset_deadline()
        while True:
            messages = self.client.get_messages(server)
            message_ids = [*(message["id"] for message in messages), TAKEOVER_MESSAGE_ID]
            takeover_index = message_ids.index(TAKEOVER_MESSAGE_ID)
            self.record.stored_messages = messages[:takeover_index]
            self.record.stored_takeover_messages = messages[takeover_index:]
            if not self.record.has_running_answer or time.monotonic() > self._deadline:
                return
            time.sleep(0.2)

    def _run_takeover(self):
        """Take over a running answer as staff, write from both sides, and hand back."""
        send, send_message = self._send_with_retries, self.client.send_message
        self._reset_deadline()
        send(send_message, f"{self.name}.last", message_id=TAKEOVER_MESSAGE_ID).close()
        send(self._post_staff_form, "take-over")
        self.record.action_counts["takeovers"] += 1
        for _ in range(2):  # A resubmitted form must store only one reply.
            send(self._post_staff_form, "reply", id="form", text="From the staff")
        self.record.acknowledged_takeover_texts.append("From the staff")
        send(send_message, "To the staff", message_id="to staff").close()
        self.record.acknowledged_takeover_texts.append("To the staff")
        send(self._post_staff_form, "hand-back")

    def _post_staff_form(self, server, action, **form):
        url = f"{server.url}/staff/c/{self.client.conversation_id}/{action}"
        status = http_client.post(url, data=form, headers={"X-Staff": "Ann"}).status_code
        if status == 503:
            raise httpx2.NetworkError(f"{action} returned 503")  # So that the caller retries.
        # A retried hand-back conflicts if the first committed just before its worker was killed.
        assert status == 303 or (action, status) == ("hand-back", 409), (action, status)

    def _ask_question(self, question):
        resumable = self._should_happen(0.8)
        self._reset_deadline()
        stream = self._send_with_retries(
            self.client.send_message, question, message_id=question, resumable=resumable
        )
        self.record.action_counts["questions"] += 1
        self.record.answers[question] = "", None
        self._answer_text = self._last_event_id = ""
        for follow_up_count in range(MAX_FOLLOW_UPS + 1):
            turn = self._read_answer(stream)
            self.record.answers[question] = self._answer_text, turn
            if follow_up_count == MAX_FOLLOW_UPS or (stream := self._send_follow_up(turn)) is False:
                return

    def _send_follow_up(self, turn):
        """Approve, decline, send tool results or retry, at random.

        Return the new stream, None if the request failed, or False if none was sent.
        """
        resume_answer = self.client.resume_answer
        if turn.awaiting and self._should_happen(0.15):
            return False
        if turn.pending_approval and self._should_happen(0.75):
            self.record.approved_call_ids.add(call_id := get_pending_call_id(turn))
            stream = self._send_once("approvals", resume_answer, approved=[call_id])
            if self._should_happen(0.3) and (
                duplicate := self._send_once("second approvals", resume_answer, approved=[call_id])
            ):
                duplicate.close()
            return stream
        if turn.pending_approval:
            return self._send_once("declines", resume_answer, rejected=[get_pending_call_id(turn)])
        if turn.awaiting:
            results = [{"toolCallId": call["id"]} for call in turn.pending_client_tools]
            return self._send_once("client results", resume_answer, clientToolResults=results)
        if self._should_happen(0.8 if turn.error else 0.1):
            self._answer_text = self._last_event_id = ""
            return self._send_once("retries", self.client.retry_answer)
        return False

    def _read_answer(self, stream):
        """Read until the answer ends or pauses, reconnecting as needed. Return the last turn."""
        self._reset_deadline()
        while True:
            stream = stream or self._send_with_retries(self.client.subscribe, self._last_event_id)
            with suppress(httpx2.TransportError):
                self._read_random_events(stream)
            turn, stream = stream.close(), None
            self._answer_text += turn.assistant_text
            self._last_event_id = turn.last_event_id or self._last_event_id
            if turn.done or turn.error:
                self.record.action_counts["interruptions"] += "interrupted" in str(turn.error)
                return turn
            self.record.action_counts["reconnects"] += 1

    def _read_random_events(self, stream):
        # Never disconnect among the closing events, which are the only report of pending calls.
        turn = stream.turn
        while turn.pending_approvals or turn.pending_client_tools or self._should_happen(0.9):
            if not stream.read_event():
                return
            if self._should_happen(0.015):
                self._send_once("stops", self.client.stop_answer)

    def _send_once(self, counter_name, send_request, **options):
        self.record.action_counts[counter_name] += 1
        try:
            return send_request(self._rng.choice(self._servers), **options)
        except httpx2.TransportError:
            time.sleep(0.5)  # A killed worker's last commit may still be in flight.
        except ApiError as error:
            if error.status != 409:
                self._wait_for_outage_end(error)
        return None

    def _send_with_retries(self, send_request, *arguments, **options):
        while time.monotonic() < self._deadline:
            try:
                return send_request(self._rng.choice(self._servers), *arguments, **options)
            except httpx2.TransportError:
                time.sleep(0.1)
            except ApiError as error:
                self._wait_for_outage_end(error)
        raise StepTimeoutError

    def _wait_for_outage_end(self, error):
        """Wait for the database outage that caused `error`. Raise `error` if none did."""
        if error.code != "unavailable" or time.monotonic() > self._get_outage_end() + 5:
            raise error
        self.record.action_counts["503s during an outage"] += 1
        while time.monotonic() < self._get_outage_end() + 0.5:  # A commit may still be in flight.
            time.sleep(0.1)

    def _reset_deadline(self):
        self._deadline = time.monotonic() + STEP_TIMEOUT_SECONDS

    def _should_happen(self, probability):
        return self._rng.random() < probability
