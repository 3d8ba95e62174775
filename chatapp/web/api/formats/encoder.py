"""Encodes an answer in any format, as server-sent events whose ids are positions in the answer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import json

from chatapp.conversations import events as e
from chatapp.conversations.answer import Answer
from chatapp.conversations.serialization import TranslateReason
from chatapp.errors import RequestError

type SseEvent = tuple[str | None, e.Json | str]  # The name and the data. A string is not encoded.


class Position(NamedTuple):
    """After `offset` characters, or SSE events, of the answer's event at `event_index`."""

    event_index: int
    offset: int


START = Position(0, 0)


class StreamFormat(ABC):
    """`answer` is reduced up to and including the event that is being converted."""

    def __init__(
        self, conversation_id: str, started: e.AnswerStarted, translate: TranslateReason
    ) -> None:
        self.conversation_id, self.answer = conversation_id, Answer([started])
        self._translate = translate

    def get_opening_events(self) -> Iterable[SseEvent]:
        return ()

    @abstractmethod
    def convert_event(self, event: e.Event) -> Iterable[SseEvent]: ...

    @abstractmethod
    def get_closing_events(self) -> Iterable[SseEvent]:
        """For an answer that is done, stopped or paused."""

    @abstractmethod
    def get_error_events(self, reason: e.FinishReason) -> Iterable[SseEvent]:
        """These replace the closing events for an answer that has failed."""

    def describe_error(self, reason: e.FinishReason) -> e.Json:
        return {"message": self._translate(reason), "retryable": reason in e.RETRYABLE_REASONS}


def parse_event_id(event_id: str, answer: Answer) -> Position | None:
    """Return the position of a Last-Event-ID, or None if it is from another attempt."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){3}", event_id):
        raise RequestError("bad_request", "Last-Event-ID is not an id from this API")
    turn, attempt, *position = map(int, event_id.split("."))
    is_same_attempt = (turn, attempt) == (answer.started.turn, answer.started.attempt)
    return Position(*position) if is_same_attempt else None


class StreamEncoder:
    """Replays an answer from its start, and omits what a client at `after` has received."""

    def __init__(self, format: StreamFormat, after: Position | None) -> None:
        self._format, self._replay, self._after = format, format.answer, after or START
        self._id_prefix = f"{self._replay.started.turn}.{self._replay.started.attempt}"
        self._position = Position(0, 1)

    def encode_opening(self) -> str:
        position = max(self._position, self._after)
        return "".join(self._serialize(position, sse) for sse in self._format.get_opening_events())

    def encode_changes(self, answer: Answer) -> str:
        """Encode the events that `answer` has gained since the last call."""
        return "".join(map(self._encode_event, self._iterate_new_events(answer)))

    def encode_closing(self, *, is_interrupted: bool) -> str:
        """These events derive from the final state, so a past pause is never replayed."""
        reason = "interrupted" if is_interrupted else self._replay.finish_reason
        if reason in e.ERROR_REASONS:
            sse_events = self._format.get_error_events(reason)
        else:
            sse_events = self._format.get_closing_events()
        event_index, offset = self._position
        # Never omitted, because a client that has received them still needs its stream to end.
        return "".join(
            self._serialize(
                Position(event_index, offset if is_interrupted else offset + count), sse
            )
            for count, sse in enumerate(sse_events, 1)
        )

    def _iterate_new_events(self, answer: Answer) -> Iterator[e.Event]:
        first = self._position.event_index
        for index, event in enumerate(answer.events[first:], first):
            if isinstance(event, e.TextDelta):
                start = self._position.offset if index == first else 0
                # A resuming client's position may be inside this text.
                split = (
                    max(start, self._after.offset) if index == self._after.event_index else start
                )
                chunks = event.text[start:split], event.text[split:]
                yield from (e.TextDelta(chunk) for chunk in chunks if chunk)
            elif index > first:
                yield event

    def _encode_event(self, event: e.Event) -> str:
        self._replay.apply(event)
        sse_events, index = list(self._format.convert_event(event)), len(self._replay.events) - 1
        if isinstance(event, e.TextDelta):
            start = self._position.offset if index == self._position.event_index else 0
            offsets = [start] * (len(sse_events) - 1) + [start + len(event.text)]
        else:
            offsets = list(range(1, len(sse_events) + 1))
        self._position = Position(index, max(offsets, default=1))
        return "".join(
            self._serialize(position, sse)
            for offset, sse in zip(offsets, sse_events, strict=True)
            if (position := Position(index, offset)) > self._after
        )

    def _serialize(self, position: Position, sse: SseEvent) -> str:
        name, data = sse
        body = data if isinstance(data, str) else json.encode(data).decode()
        if not body.isascii():  # Some clients also split lines at these characters.
            for separator in "\x85\u2028\u2029":
                body = body.replace(separator, f"\\u{ord(separator):04x}")
        name_line = f"event: {name}\n" if name else ""
        id = f"{self._id_prefix}.{position.event_index}.{position.offset}"
        return f"{name_line}id: {id}\ndata: {body}\n\n"
