"""The message types of the log, and their JSON encoding. Changing that needs a migration."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from msgspec import Struct, json

from chatapp.conversations.answer import Answer
from chatapp.conversations.events import AnswerFinished, AnswerStarted, Event
from chatapp.conversations.participants import Page, RequestMetadata, Staff

REPLACEMENT_CHARACTER = "\ufffd"


class _ImmutableMessage(Struct, frozen=True, omit_defaults=True):
    number: int  # Increases through the conversation, with gaps.
    id: str
    at: float


class Question(_ImmutableMessage, frozen=True, tag="Question"):
    """Any message from the customer."""

    author: ClassVar[str] = "customer"

    text: str
    page: Page | None = None
    photos: tuple[str, ...] = ()


class StaffReply(_ImmutableMessage, frozen=True, tag="StaffReply"):
    author: ClassVar[str] = "staff"

    text: str
    staff: Staff


class SystemMessage(_ImmutableMessage, frozen=True, tag="Note"):
    """A notice, such as that staff have joined. `key` is a locale key, filled from `details`."""

    author: ClassVar[str] = "system"

    key: str
    details: dict[str, str] = {}


type Message = Question | Answer | StaffReply | SystemMessage

_decoder = json.Decoder(Question | StaffReply | SystemMessage | list[Event])


def encode_message(message: Message) -> str:
    """Return the stored form of `message`. An answer is stored as its list of events."""
    return json.encode(message.events if isinstance(message, Answer) else message).decode()


def decode_message(body: str | bytes) -> Message:
    decoded: Question | StaffReply | SystemMessage | list[Event] = _decoder.decode(body)
    return Answer(decoded) if isinstance(decoded, list) else decoded


def create_placeholder(
    author: str, number: int, id: str, attempt: int, at: float
) -> Message | None:
    """Return a substitute for a corrupt message, or None for a system message.

    An answer's placeholder has failed, which offers Retry and allows a new question.
    """
    match author:
        case Question.author:
            return Question(number, id, at, REPLACEMENT_CHARACTER)
        case StaffReply.author:
            staff = Staff("", REPLACEMENT_CHARACTER)
            return StaffReply(number, id, at, REPLACEMENT_CHARACTER, staff)
        case Answer.author:
            turn = max(number // 2, 1)
            started = AnswerStarted(number, id, turn, attempt, "", RequestMetadata(""), at)
            return Answer([started, AnswerFinished("failed")])
    return None


def exclude_replaced(messages: Iterable[Message]) -> list[Message]:
    return [
        message for message in messages if not (isinstance(message, Answer) and message.is_replaced)
    ]


def find_last_answer(messages: Sequence[Message]) -> Answer | None:
    return next((message for message in reversed(messages) if isinstance(message, Answer)), None)


def find_last_page(messages: Sequence[Message]) -> Page | None:
    """Return the last store page that the customer reported."""
    questions = (message for message in reversed(messages) if isinstance(message, Question))
    return next((question.page for question in questions if question.page), None)


def find_last_escalation(messages: Sequence[Message]) -> SystemMessage | None:
    """Return the message of the latest escalation form, which alone has a "note" detail."""
    notices = (message for message in reversed(messages) if isinstance(message, SystemMessage))
    return next((notice for notice in notices if "note" in notice.details), None)
