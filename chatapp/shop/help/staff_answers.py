"""Answers written by staff, which are indexed and searched like articles."""

import secrets
import threading
from collections.abc import Callable

import msgspec

from chatapp.concurrency import iterate_cooperatively
from chatapp.db.blobs import BlobStore
from chatapp.shop.help.article import MAX_TITLE_LENGTH, Article
from chatapp.shop.help.search.index import Index, build_index

STORAGE_KEY = "help/answers"
SLUG_PREFIX = "staff-answers/"
MAX_ANSWER_LENGTH = 4000
MAX_ANSWERS = 1000


class StaffAnswer(msgspec.Struct, frozen=True):
    """`question` is the article's title, so customers can see it. `text` is Markdown."""

    id: str
    question: str
    text: str


class StaffAnswerStore:
    """The answers, stored as one JSON list. Each worker rebuilds `index` when the list changes."""

    def __init__(self, blobs: BlobStore) -> None:
        self.index: Index | None = None  # None while there are no answers.
        self.loaded = threading.Event()
        self._blobs = blobs
        self._loaded_version = 0
        self._load_lock = threading.Lock()

    def all(self) -> list[StaffAnswer]:
        """Return every answer, newest first."""
        return _decode_answers(self._blobs.get(STORAGE_KEY))

    def get(self, id: str) -> StaffAnswer | None:
        """Return the answer with this `id`, or None if there is none."""
        return next((answer for answer in self.all() if answer.id == id), None)

    def add(self, question: str, text: str) -> StaffAnswer:
        """Store and return a new answer.

        Raise ValueError, with a message for staff, if the input is invalid or the list is full.
        """
        new_answer = _create_answer(secrets.token_hex(8), question, text)

        def prepend_answer(answers: list[StaffAnswer]) -> list[StaffAnswer]:
            if len(answers) >= MAX_ANSWERS:
                raise ValueError(f"There are {MAX_ANSWERS:,} answers already. Remove one first.")
            return [new_answer, *answers]

        self._update_answers(prepend_answer)
        return new_answer

    def edit(self, id: str, question: str, text: str) -> StaffAnswer:
        """Replace an answer. Raise ValueError for invalid input, KeyError for an unknown `id`."""
        new_answer = _create_answer(id, question, text)

        def replace_answer(answers: list[StaffAnswer]) -> list[StaffAnswer]:
            if all(answer.id != id for answer in answers):
                raise KeyError(id)
            return [new_answer if answer.id == id else answer for answer in answers]

        self._update_answers(replace_answer)
        return new_answer

    def remove(self, id: str) -> None:
        """Delete the answer with this `id`, if it exists."""
        self._update_answers(lambda answers: [answer for answer in answers if answer.id != id])

    def refresh_index(self) -> None:
        """Rebuild `index` if any worker has changed the stored list."""
        with self._load_lock:
            if (version := self._blobs.get_version(STORAGE_KEY)) != self._loaded_version:
                articles = [_convert_to_article(answer) for answer in self.all()]
                self.index = (
                    Index([build_index(articles, iterate_cooperatively)]) if articles else None
                )
                self._loaded_version = version
        self.loaded.set()

    def _update_answers(self, transform: Callable[[list[StaffAnswer]], list[StaffAnswer]]) -> None:
        self._blobs.update(
            STORAGE_KEY, lambda data: msgspec.json.encode(transform(_decode_answers(data)))
        )
        self.refresh_index()


def _decode_answers(data: bytes | None) -> list[StaffAnswer]:
    return msgspec.json.decode(data or b"[]", type=list[StaffAnswer])


def _convert_to_article(answer: StaffAnswer) -> Article:
    slug = SLUG_PREFIX + answer.id
    return Article(slug, answer.question, answer.text, slug=slug)


def _create_answer(id: str, question: str, text: str) -> StaffAnswer:
    """Normalize whitespace. Raise ValueError if `question` or `text` is empty or too long."""
    question, text = " ".join(question.split()), "\n".join(text.strip().splitlines())
    if not (question and text):
        raise ValueError("Write both a question and its answer.")
    if len(question) > MAX_TITLE_LENGTH:
        raise ValueError(f"Shorten the question to {MAX_TITLE_LENGTH} characters.")
    if len(text) > MAX_ANSWER_LENGTH:
        raise ValueError(f"Shorten the answer to {MAX_ANSWER_LENGTH:,} characters.")
    return StaffAnswer(id, question, text)
