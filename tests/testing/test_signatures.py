"""Which changes to a conversation invalidate its thinking signatures."""

import anthropic
import pytest

from chatapp.testing import FakeClaude, RedactedThinking, Thinking, ToolCall
from tests.testing.helpers import (
    CACHE_CONTROL,
    USER_MESSAGE,
    build_assistant_message,
    build_history_message,
    build_text,
    build_tool,
    build_tool_result,
    build_user_message,
    create_sdk,
    fetch_message,
    fetch_text,
)


@pytest.fixture
def signed_body():
    """Return a body with three tool rounds, whose thinking another FakeClaude signed."""
    body = {
        "system": "Be kind",
        "tools": [build_tool()],
        "messages": [build_user_message(build_text())],
    }
    with FakeClaude() as claude, create_sdk(claude) as sdk:
        for call_id in "abc":
            claude.reply(
                Thinking(), "Looking", Thinking(call_id), ToolCall("stock", {"n": 1}, call_id)
            )
            body["messages"] += [
                build_history_message(fetch_message(sdk, **body)),
                build_user_message(build_tool_result(call_id)),
            ]
    return body


def get_block(body, message_index, block_index):
    return body["messages"][message_index]["content"][block_index]


def remove_thinking(body, *message_indexes):
    for message in (body["messages"][index] for index in message_indexes):
        message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


VALID_CHANGES = {
    "nothing": lambda body: None,
    "first thinking removed": lambda body: remove_thinking(body, 1),
    "first block removed": lambda body: body["messages"][1]["content"].pop(0),
    "all thinking removed": lambda body: (
        remove_thinking(body, 1, 3, 5) or body.update(system="Other")
    ),
    "message cached": lambda body: get_block(body, 0, 0).update(CACHE_CONTROL),
    "system cached": lambda body: body.update(system=[build_text("Be kind", **CACHE_CONTROL)]),
    "tool cached": lambda body: body["tools"][0].update(CACHE_CONTROL),
    "short form": lambda body: body["messages"][0].update(content="Hi"),
    "later result": lambda body: get_block(body, 6, 0).update(content="4"),
}
INVALIDATING_CHANGES = {
    "thinking": lambda body: get_block(body, 5, 2).update(thinking="other"),
    "signature": lambda body: get_block(body, 1, 0).update(signature=""),
    "system": lambda body: body.update(system="Other"),
    "tools": lambda body: body["tools"].append(build_tool("other")),
    "question": lambda body: get_block(body, 0, 0).update(text="Other"),
    "earlier result": lambda body: get_block(body, 4, 0).update(content="4"),
    "earlier input": lambda body: get_block(body, 1, 3).update(input={"n": 2}),
    "text in the same message": lambda body: get_block(body, 5, 1).update(text="Other"),
    "middle thinking removed": lambda body: remove_thinking(body, 3),
    "middle empty block removed": lambda body: body["messages"][3]["content"].pop(0),
}


@pytest.mark.parametrize("change", VALID_CHANGES)
def test_signature_stays_valid_after_unsigned_change(claude, sdk, signed_body, change):
    claude.reply("Fine")
    VALID_CHANGES[change](signed_body)
    assert fetch_text(sdk, **signed_body) == "Fine"


@pytest.mark.allow_rejections
@pytest.mark.parametrize("change", INVALIDATING_CHANGES)
def test_signature_is_invalid_after_signed_content_changes(claude, sdk, signed_body, change):
    claude.reply("Fine")
    INVALIDATING_CHANGES[change](signed_body)
    with pytest.raises(anthropic.BadRequestError, match="a thinking block"):
        fetch_message(sdk, **signed_body)


@pytest.mark.allow_rejections
def test_modified_redacted_thinking_is_rejected(claude, sdk):
    claude.reply(RedactedThinking(), Thinking("hm"), "Hello")
    claude.reply("Again")
    answer = build_history_message(fetch_message(sdk))
    redacted, *other_blocks = answer["content"]
    modified_answer = build_assistant_message(redacted | {"data": "x"}, *other_blocks)
    with pytest.raises(anthropic.BadRequestError, match="was changed"):
        fetch_message(sdk, messages=[USER_MESSAGE, modified_answer, USER_MESSAGE])
    assert fetch_text(sdk, messages=[USER_MESSAGE, answer, USER_MESSAGE]) == "Again"
