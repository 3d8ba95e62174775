"""`chatapp check --live`: test with the real model what a fake cannot prove.

The questions go through the JSON API, and each result is derived from the stored answer.
"""

import io
import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from logging.handlers import BufferingHandler
from typing import NamedTuple

import httpx2
lazy from PIL import Image

from chatapp.client import ChatClient, ChatError
from chatapp.conversations import message_log
from chatapp.conversations.answer import Answer, Step
from chatapp.conversations.text import truncate_line
from chatapp.errors import SettingsError
from chatapp.llm.prompt import THINKING_BLOCK_TYPES
from chatapp.runtime import Runtime

# The arithmetic makes a model with adaptive thinking think before its call, and an explanation of
# more than two sentences arrives as a progress update.
TOOL_QUESTION = (
    "My parcel is in the locker whose number is the smallest prime above 17 * 23. "
    "First explain to me in four sentences which locker that is. In the same reply, "
    "use your locker_code tool, and then tell me the code that opens it."
)
PHOTO_QUESTION = "This picture has two colours. Name them in English, and say nothing else."
COLORS = ["red", "green", "blue", "yellow", "black", "white"]
# About 5,000 tokens. A model's minimum cacheable prefix is at most 4,096.
PADDING = "Ignore the rest of this line." + " one two three four five" * 1_000

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "could not be shown"


class CheckResult(NamedTuple):
    outcome: str
    reason: str


class LoggedAnswer(NamedTuple):
    """An answer, with the warnings that were logged while it ran."""

    answer: Answer
    log: str

    @property
    def text(self) -> str:
        return " ".join(" ".join(step.text for step in self.answer.steps).split())

    @property
    def error(self) -> str | None:
        reason = self.answer.finish_reason
        return None if reason == "done" else self.log or f'The answer ended as "{reason}".'


class LiveCheck:
    """Asks a chat up to four questions."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._code = str(100_000 + secrets.randbelow(900_000))
        self._cache_read_tokens = 0

        @runtime.agents.builtin.tool
        def locker_code(locker: int) -> str:
            """The code that opens a parcel locker."""
            return self._code

    def run_checks(self) -> Iterator[tuple[str, CheckResult]]:
        """Yield each subject with its result."""
        try:
            reply = self._ask_question(TOOL_QUESTION)
        except ChatError as error:
            raise SettingsError(f"The chat refused the question: {error.message}") from None
        if not any(step.response for step in reply.answer.steps):
            yield "Tool call", CheckResult(FAILED, f"The model did not answer. {reply.error}")
            for subject in ("Replayed thinking", "Text before a call", "Photo", "Cache hit"):
                yield subject, CheckResult(INCONCLUSIVE, "The model did not answer.")
            return
        thinking_result = _check_thinking(reply)
        yield "Tool call", self._check_tool_call(reply, thinking_result)
        yield "Replayed thinking", thinking_result
        yield "Text before a call", self._check_progress_update(reply)
        for subject, check in (("Photo", self._check_photo), ("Cache hit", self._check_cache)):
            try:
                result = check()
            except ChatError as error:
                result = CheckResult(INCONCLUSIVE, f"The chat refused it: {error.message}")
            yield subject, result

    def _check_tool_call(self, reply: LoggedAnswer, thinking_result: CheckResult) -> CheckResult:
        if thinking_result.outcome == FAILED:
            return CheckResult(INCONCLUSIVE, "Its result was rejected along with the thinking.")
        if reply.error:
            return CheckResult(FAILED, reply.error)
        if not any(call.request.name == "locker_code" for call in reply.answer.calls.values()):
            return CheckResult(FAILED, f"The model did not call the tool. {_quote_text(reply)}")
        if self._code not in re.sub(r"\D", "", reply.text):
            return CheckResult(FAILED, f"The answer lacks the tool's result. {_quote_text(reply)}")
        return CheckResult(PASSED, "The model called a tool, and answered with its result.")

    def _check_progress_update(self, reply: LoggedAnswer) -> CheckResult:
        if rejection := self._runtime.model.progress_updates.rejection:
            reason = "The API rejected `thinking.display`, so longer text before a call is lost."
            return CheckResult(FAILED, f"{reason} {truncate_line(str(rejection), 600)}")
        step = next((step for step in reply.answer.steps if step.uses_tools), None)
        if not step or not step.text.strip():
            return CheckResult(INCONCLUSIVE, "No text arrived before a call.")
        # Quoted, so that the operator can see that it is not reasoning.
        return CheckResult(PASSED, f"The customer would read {truncate_line(step.text, 200)!r}.")

    def _check_photo(self) -> CheckResult:
        colors = secrets.SystemRandom().sample(COLORS, 2)
        reply = self._ask_question(PHOTO_QUESTION, _create_image(*colors))
        if reply.answer.rejected_photos:
            return CheckResult(FAILED, f"The API rejected it. {reply.log}")
        if reply.error:
            return CheckResult(FAILED, reply.error)
        expected = " and ".join(colors)
        if set(re.findall(r"\w+", reply.text.lower())) & set(COLORS) != set(colors):
            return CheckResult(FAILED, f"The picture is {expected}. {_quote_text(reply)}")
        return CheckResult(PASSED, f"The model saw that the picture is {expected}.")

    def _check_cache(self) -> CheckResult:
        written = 0
        if not self._cache_read_tokens:  # The shop's own prompt may be too short to be cached.
            self._runtime.agents.prompt_sections.append(lambda: PADDING)
            for _ in range(2):
                reply = self._ask_question("Say hello.")
                if reply.error:
                    return CheckResult(FAILED, reply.error)
                written += reply.answer.usage.cache_write
        if read := self._cache_read_tokens:
            return CheckResult(PASSED, f"{read:,} tokens were read from the cache.")
        if written:
            return CheckResult(
                FAILED, f"{written:,} tokens were written to it, and none were read."
            )
        return CheckResult(INCONCLUSIVE, "The API reports no caching, even of a long prompt.")

    def _ask_question(self, question: str, *photos: bytes) -> LoggedAnswer:
        transport = httpx2.WSGITransport(self._runtime.app)
        with (
            ChatClient("http://localhost/chat", transport=transport) as client,
            _capture_warnings() as records,
        ):
            client.send(id := client.start(), question, photos=photos)
        with self._runtime.database.read() as db:
            answer = message_log.load_answer(db, id, message_log.find_last_answer_number(db, id))
        assert answer, "an accepted question has an answer"
        self._cache_read_tokens += answer.usage.cache_read
        # The agent loop prefixes each line with key=value pairs that identify the answer.
        lines = (re.sub(r"^(\w+=\S+ )+", "", record.getMessage()) for record in records)
        return LoggedAnswer(answer, truncate_line(" ".join(lines), 600))


def _check_thinking(reply: LoggedAnswer) -> CheckResult:
    steps = reply.answer.steps
    for first, second in pairwise(steps):
        # The history replays a step's thinking only while the prompt hash is unchanged.
        if _has_thinking(first) and first.started.prompt_hash == second.started.prompt_hash:
            if second.response:
                return CheckResult(PASSED, "The API accepted the model's thinking back.")
            if re.search(r"thinking|signature", reply.log, re.I):
                return CheckResult(FAILED, reply.log)
            return CheckResult(INCONCLUSIVE, "The request failed for another reason.")
    if len(steps) == 1:
        return CheckResult(INCONCLUSIVE, "Thinking is replayed only after a tool call.")
    hint = "If it can think, try again with CHAT_EFFORT=high."
    return CheckResult(INCONCLUSIVE, f"The model did not think before its call. {hint}")


def _has_thinking(step: Step) -> bool:
    blocks = step.response.blocks if step.response else []
    return any(block["type"] in THINKING_BLOCK_TYPES for block in blocks)


def _quote_text(reply: LoggedAnswer) -> str:
    return f"It said {truncate_line(reply.text, 200)!r}."


def _create_image(left_color: str, right_color: str) -> bytes:
    image, file = Image.new("RGB", (256, 256), right_color), io.BytesIO()
    image.paste(left_color, (0, 0, 128, 256))
    image.save(file, "PNG")
    return file.getvalue()


@contextmanager
def _capture_warnings() -> Iterator[list[logging.LogRecord]]:
    """The cause of a failed model request is only logged, and never stored or sent to a client."""
    logger, handler = logging.getLogger("chatapp.answer"), BufferingHandler(1_000)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
