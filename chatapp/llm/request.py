"""Builds the body of a Messages API request."""

from base64 import b64encode

from chatapp.conversations.events import Json
from chatapp.llm.models import find_model_info
from chatapp.llm.progress_updates import THINKING_OPTION
from chatapp.llm.prompt import (
    PHOTO_BLOCK_TYPE,
    THINKING_BLOCK_TYPES,
    UNAVAILABLE_PHOTO_BLOCK,
    Prompt,
    get_photo_ids,
)
from chatapp.settings import Settings

CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
# An hour costs less than five minutes at 20 and at 400 chats a day. See `python -m bench.cost`.
SHARED_CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def build_request_body(
    settings: Settings,
    prompt: Prompt,
    max_tokens: int,
    is_last_step: bool,
    *,
    requests_updates: bool = False,
) -> Json:
    """Build the body, with cache breakpoints after the shared system prompt and at the end."""
    body: Json = {"model": settings.model, "max_tokens": max_tokens, "stream": True}
    model = find_model_info(settings.model)
    effort = settings.effort or ("low" if model and model.supports_effort else "none")
    if effort != "none":
        body["output_config"] = {"effort": effort}
    if requests_updates:
        body["thinking"] = THINKING_OPTION
    if prompt.tools:
        body["tools"] = prompt.tools
        if is_last_step:
            body["tool_choice"] = {"type": "none"}
    # On Bedrock, older models have no one-hour cache.
    shared_breakpoint = SHARED_CACHE_BREAKPOINT if model else CACHE_BREAKPOINT
    system_blocks: list[Json] = [
        {"type": "text", "text": prompt.system, **shared_breakpoint},
        {"type": "text", "text": prompt.dynamic_system},
    ]
    if system_blocks := [block for block in system_blocks if block["text"].strip()]:
        body["system"] = system_blocks
    messages = prompt.messages
    if get_photo_ids(messages):
        messages = [_embed_photos(message, prompt.photos) for message in messages]
    body["messages"] = [*messages[:-1], _add_cache_breakpoint(messages[-1])]
    return body


def _add_cache_breakpoint(message: Json) -> Json:
    """Return a copy of `message` with a breakpoint on its last block that can carry one."""
    blocks = list(message["content"])
    last_index = max(
        index for index, block in enumerate(blocks) if block["type"] not in THINKING_BLOCK_TYPES
    )
    blocks[last_index] = blocks[last_index] | CACHE_BREAKPOINT
    return message | {"content": blocks}


def _embed_photos(message: Json, photos: dict[str, bytes]) -> Json:
    """Return a copy of `message` with each photo reference replaced by its image in `photos`."""
    blocks = [
        _build_image_block(photos.get(block["id"])) if block["type"] == PHOTO_BLOCK_TYPE else block
        for block in message["content"]
    ]
    return message | {"content": blocks}


def _build_image_block(jpeg: bytes | None) -> Json:
    if jpeg is None:  # The conversation was deleted concurrently.
        return UNAVAILABLE_PHOTO_BLOCK
    source = {"type": "base64", "media_type": "image/jpeg", "data": b64encode(jpeg).decode()}
    return {"type": "image", "source": source}
