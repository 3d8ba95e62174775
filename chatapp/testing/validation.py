"""Request validation: the conditions for which the real API responds with HTTP 400."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise

import msgspec

from .cache import MAX_BREAKPOINTS, count_breakpoints
from .images import find_image_errors
from .request import THINKING_TYPES, Json, Request, filter_blocks, to_blocks
from .request_schema import RequestBody
from .signatures import Signer, normalize_block
from .tool_schemas import find_schema_errors

PROGRESS_UPDATES_BETA = "thinking-display-updates-2026-08-18"


def find_request_errors(request: Request, pause_turn_blocks: Container[Json]) -> Iterator[str]:
    """Yield an error message for each rule that `request` violates.

    `pause_turn_blocks` contains the last block of each response that stopped with `pause_turn`.
    """
    body = request.body
    try:
        msgspec.convert(body, RequestBody)
    except msgspec.ValidationError as error:
        yield str(error).replace(r"`str` matching regex '\\S'", "text that is not blank")
        return
    if not body.get("stream"):
        yield "stream: FakeClaude supports only streaming requests"
    display = body.get("thinking", {}).get("display")
    if display == "updates" and PROGRESS_UPDATES_BETA not in request.betas:
        yield f'thinking.display: "updates" requires the beta {PROGRESS_UPDATES_BETA}'
    yield from _find_tool_errors(body.get("tools", []))
    yield from _find_role_errors(body["messages"], pause_turn_blocks)
    yield from _find_tool_pairing_errors(body["messages"])
    yield from _find_tool_result_errors(body["messages"])
    yield from find_image_errors(body["messages"])
    yield from _find_signature_errors(body)
    if count_breakpoints(body) > MAX_BREAKPOINTS:
        yield f"cache_control: a request may have at most {MAX_BREAKPOINTS} breakpoints"


def _find_tool_errors(tools: list[Json]) -> Iterator[str]:
    for name in _find_duplicates(tool["name"] for tool in tools):
        yield f"tools: the name {name} is used twice"
    for index, tool in enumerate(tools):
        if tool["input_schema"].get("type") != "object":
            yield f"tools.{index}: input_schema must have the type object"
        for error in find_schema_errors(tool["input_schema"]):
            yield f"tools.{index}: input_schema has {error}"


def _find_role_errors(messages: list[Json], pause_turn_blocks: Container[Json]) -> Iterator[str]:
    first_message, last_message = messages[0], messages[-1]
    if first_message["role"] != "user":
        yield "messages: the first message must be from the user"
    if (
        last_message["role"] != "user"
        and normalize_block(to_blocks(last_message["content"])[-1]) not in pause_turn_blocks
    ):
        yield "messages: the last message must be from the user, except after pause_turn"


def _find_tool_pairing_errors(messages: list[Json]) -> Iterator[str]:
    contents: list[str | list[Json]] = [message["content"] for message in messages]
    calls = [call for content in contents for call in filter_blocks("tool_use", content)]
    for call_id in _find_duplicates(call["id"] for call in calls):
        yield f"messages: the tool_use id {call_id} is used twice"
    for index, (previous_content, content) in enumerate(pairwise([[], *contents, []])):
        call_ids = [call["id"] for call in filter_blocks("tool_use", previous_content)]
        result_ids = [result["tool_use_id"] for result in filter_blocks("tool_result", content)]
        for call_id in sorted({*call_ids} - {*result_ids}):
            yield f"messages.{index - 1}: tool_use {call_id} has no tool_result in the next message"
        for call_id in sorted({*result_ids} - {*call_ids}):
            yield f"messages.{index}: tool_result {call_id} has no tool_use in the previous message"
        for call_id in _find_duplicates(result_ids):
            yield f"messages.{index}: tool_use {call_id} has more than one tool_result"


def _find_tool_result_errors(messages: list[Json]) -> Iterator[str]:
    for index, message in enumerate(messages):
        results = filter_blocks("tool_result", message["content"])
        if results != to_blocks(message["content"])[: len(results)]:
            yield f"messages.{index}: tool results must come before any other content"
        if any(result.get("is_error") and not result.get("content") for result in results):
            yield f"messages.{index}: a tool_result with is_error must have content"


def _find_signature_errors(body: Json) -> Iterator[str]:
    signer = Signer(body)
    for index, message in enumerate(body["messages"]):
        for block in to_blocks(message["content"]):
            if block["type"] in THINKING_TYPES and not signer.verify_block(block):
                yield (
                    f"messages.{index}: invalid signature: a thinking block, or the content "
                    "before it, was changed"
                )
            signer.add_block(message["role"], block)


def _find_duplicates(values: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]
