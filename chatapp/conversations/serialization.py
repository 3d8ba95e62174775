"""The `Message` objects of the JSON API and of exports."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from chatapp.conversations.answer import Answer, TextPart, ToolCall
from chatapp.conversations.events import ERROR_REASONS, RETRYABLE_REASONS, FinishReason, Json
from chatapp.conversations.messages import Message, Question, StaffReply

type TranslateReason = Callable[[FinishReason], str]


def serialize_messages(messages: Iterable[Message], translate: TranslateReason) -> Iterator[Json]:
    """Yield an object for each message, except system messages."""
    for message in messages:
        match message:
            case Answer():
                yield _serialize_answer(message.displayed_attempt, translate)
            case Question():
                parts = [{"type": "photo", "id": id} for id in message.photos]
                parts += [{"type": "text", "text": message.text}] if message.text else []
                yield {"id": message.id, "role": "user", "status": "done", "parts": parts}
            case StaffReply():
                yield {
                    "id": message.id,
                    "role": "assistant",
                    "status": "done",
                    "parts": [{"type": "text", "text": message.text}],
                    "staff": {"name": message.staff.name},
                }


def _serialize_answer(answer: Answer, translate: TranslateReason) -> Json:
    parts: list[Json] = []
    for part in answer.parts:
        if isinstance(part, TextPart):
            parts.append({"type": "text", "text": part.text})
        elif isinstance(part, ToolCall):
            call = {"id": part.id, "name": part.request.name, "input": part.request.input}
            output = {"output": part.result.output} if part.result else {}
            parts.append({"type": "tool-call", **call, "state": part.state, **output})
    if (reason := answer.finish_reason) in ERROR_REASONS:
        retryable = reason in RETRYABLE_REASONS
        parts.append({"type": "error", "message": translate(reason), "retryable": retryable})
    rating = {"rating": structs.asdict(answer.rating)} if answer.rating else {}
    return {"id": answer.id, "role": "assistant", "status": answer.status, "parts": parts, **rating}
