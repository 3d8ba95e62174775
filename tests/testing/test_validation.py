"""Request validation: the fake rejects the requests that the real API rejects."""

import http.client

import anthropic
import httpx2
import pytest

from chatapp.testing import Finish
from tests.testing.helpers import (
    CACHE_CONTROL,
    USER_MESSAGE,
    build_assistant_message,
    build_body,
    build_history_message,
    build_image,
    build_text,
    build_tool,
    build_tool_result,
    build_tool_use,
    build_user_message,
    create_sdk,
    fetch_message,
    fetch_text,
)

pytestmark = pytest.mark.allow_rejections


def test_wrong_api_key_is_rejected(claude):
    claude.reply("Never")
    with pytest.raises(anthropic.AuthenticationError):
        fetch_message(create_sdk(claude, api_key="another"))
    assert len(claude.requests) == len(claude.rejections) == 1


@pytest.mark.parametrize(
    ("path", "body", "expected_status"),
    [("/v1/messages", b"{", 400), ("/v1/messages", b"[1]", 400), ("/v1/other", b"{}", 404)],
)
def test_malformed_body_or_unknown_path_is_rejected(claude, path, body, expected_status):
    connection = http.client.HTTPConnection("127.0.0.1", httpx2.URL(claude.url).port)
    connection.request("POST", path, body, {"x-api-key": claude.settings["ANTHROPIC_API_KEY"]})
    assert connection.getresponse().status == expected_status
    connection.close()


def build_tool_result_body(*content):
    return build_body(
        USER_MESSAGE, build_assistant_message(build_tool_use()), build_user_message(*content)
    )


def build_schema_body(schema):
    return {"tools": [build_tool(properties={"nullable": {"anyOf": [schema]}})]}


def build_image_body(*images):
    return build_body(build_user_message(*images, build_text()))


def build_property_name_body(name):
    return build_schema_body({"properties": {name: {}}})


TRUNCATED_JPEG = build_image((500, 500), "JPEG")["source"]["data"][:1000]
WIDE_IMAGE = build_image((2001, 1))

# Each case: the expected error, an invalid body, and a similar valid body.
CASES = [
    ("field `model`", {"model": anthropic.omit}, {}),
    ("field `max_tokens`", {"max_tokens": anthropic.omit}, {}),
    ("$.max_tokens", {"max_tokens": 0}, {"max_tokens": 1}),
    (
        "field `temperature`",
        {"temperature": 0},
        {"output_config": {"effort": "low"}, **CACHE_CONTROL},
    ),
    ("only streaming", {"stream": False}, {"stream": True}),
    ("length >= 1 - at `$.messages`", build_body(), build_body(USER_MESSAGE)),
    (
        "length >= 1 - at `$.messages[1]",
        build_body(USER_MESSAGE, build_assistant_message(), USER_MESSAGE),
        build_body(USER_MESSAGE, USER_MESSAGE),
    ),
    (
        "not blank",
        build_body({**USER_MESSAGE, "content": ""}),
        build_body({**USER_MESSAGE, "content": "Hi"}),
    ),
    (
        "not blank",
        build_body(USER_MESSAGE, build_assistant_message(build_text(" \n")), USER_MESSAGE),
        build_body(USER_MESSAGE, build_assistant_message(build_text(" .\n")), USER_MESSAGE),
    ),
    ("not blank", {"system": [build_text("")]}, {"system": [build_text()]}),
    (
        "not blank",
        build_tool_result_body(build_tool_result(content=[build_text("")])),
        build_tool_result_body(build_tool_result(content=[build_text()])),
    ),
    (
        "first message",
        build_body(build_assistant_message(build_text()), USER_MESSAGE),
        build_body(USER_MESSAGE, build_assistant_message(build_text()), USER_MESSAGE),
    ),
    (
        "last message",
        build_body(USER_MESSAGE, build_assistant_message(build_text())),
        build_body(USER_MESSAGE, build_assistant_message(build_text()), USER_MESSAGE),
    ),
    (
        "field `parsed`",
        build_body(build_user_message(build_text(parsed=None))),
        build_body(build_user_message(build_text(citations=None, **CACHE_CONTROL))),
    ),
    (
        "field `name`",
        build_tool_result_body(build_tool_result(name="stock")),
        build_tool_result_body(build_tool_result()),
    ),
    (
        "value 'tool_use'",
        build_body(build_user_message(build_tool_use()), build_user_message(build_tool_result())),
        build_tool_result_body(build_tool_result()),
    ),
    (
        "a has no tool_result",
        build_tool_result_body(build_text()),
        build_tool_result_body(build_tool_result()),
    ),
    (
        "b has no tool_result",
        build_body(
            USER_MESSAGE,
            build_assistant_message(build_tool_use("a"), build_tool_use("b")),
            build_user_message(build_tool_result("a")),
            build_user_message(build_tool_result("b")),
        ),
        build_body(
            USER_MESSAGE,
            build_assistant_message(build_tool_use("a"), build_tool_use("b")),
            build_user_message(build_tool_result("b"), build_tool_result("a")),
        ),
    ),
    (
        "b has no tool_use",
        build_tool_result_body(build_tool_result("a"), build_tool_result("b")),
        build_tool_result_body(build_tool_result("a")),
    ),
    (
        "a has no tool_use",
        build_body(build_user_message(build_tool_result())),
        build_tool_result_body(build_tool_result()),
    ),
    (
        "more than one",
        build_tool_result_body(build_tool_result(), build_tool_result()),
        build_tool_result_body(build_tool_result()),
    ),
    (
        "must come before",
        build_tool_result_body(build_text(), build_tool_result()),
        build_tool_result_body(build_tool_result(), build_text()),
    ),
    (
        "id a is used twice",
        build_body(
            USER_MESSAGE,
            build_assistant_message(build_tool_use()),
            build_user_message(build_tool_result()),
            build_assistant_message(build_tool_use("a")),
            build_user_message(build_tool_result("a")),
        ),
        build_body(
            USER_MESSAGE,
            build_assistant_message(build_tool_use()),
            build_user_message(build_tool_result()),
            build_assistant_message(build_tool_use("b")),
            build_user_message(build_tool_result("b")),
        ),
    ),
    (
        "is_error",
        build_tool_result_body(build_tool_result(content="", is_error=True)),
        build_tool_result_body(build_tool_result(content="")),
    ),
    (
        "is_error",
        build_tool_result_body(build_tool_result(content=[], is_error=True)),
        build_tool_result_body(build_tool_result(is_error=True)),
    ),
    ("tools[0].name", {"tools": [build_tool("a b")]}, {"tools": [build_tool("a-b_1")]}),
    ("tools[0].name", {"tools": [build_tool("a" * 65)]}, {"tools": [build_tool("a" * 64)]}),
    (
        "name a is used twice",
        {"tools": [build_tool("a"), build_tool("a")]},
        {"tools": [build_tool("a"), build_tool("b")]},
    ),
    ("type object", {"tools": [build_tool(type="string")]}, {"tools": [build_tool()]}),
    (
        "keyword nullable",
        build_schema_body({"nullable": True}),
        build_schema_body({"default": {"x": 1}}),
    ),
    ("keyword gt", build_schema_body({"gt": 0}), build_schema_body({"exclusiveMinimum": 0})),
    ("property name 'größe'", build_property_name_body("größe"), build_property_name_body("gt")),
    (
        "property name 'aaa",
        build_property_name_body("a" * 65),
        build_property_name_body("a.-_" * 16),
    ),
    (
        "one of image/jpeg",
        build_image_body(build_image(format="BMP")),
        build_image_body(build_image(format="WEBP")),
    ),
    (
        "not image/gif",
        build_image_body(build_image(media_type="image/gif")),
        build_image_body(build_image(format="GIF")),
    ),
    (
        "could not process",
        build_image_body(build_image(data="data:image/png;base64,AA")),
        build_image_body(build_image()),
    ),
    (
        "could not process",
        build_image_body(build_image(data="")),
        build_image_body(build_image(format="JPEG")),
    ),
    (
        "could not process",
        build_image_body(build_image(format="JPEG", data=TRUNCATED_JPEG)),
        build_image_body(build_image()),
    ),
    (
        "exceeds 10485760 bytes",
        build_image_body(build_image(data="A" * 10_485_764)),
        build_image_body(build_image()),
    ),
    (
        "8000 pixels",
        build_image_body(build_image((1, 8001))),
        build_image_body(build_image((1, 8000))),
    ),
    ("2000 pixels", build_image_body(*[WIDE_IMAGE] * 21), build_image_body(*[WIDE_IMAGE] * 20)),
    (
        "100 images",
        build_image_body(*[build_image()] * 101),
        build_image_body(*[build_image()] * 100),
    ),
    (
        "messages.2.content.0.content.0.image",
        build_tool_result_body(build_tool_result(content=[build_image(data="AAAA")])),
        build_tool_result_body(build_tool_result(content=[build_image()])),
    ),
    (
        "value 'image'",
        build_body(USER_MESSAGE, build_assistant_message(build_image()), USER_MESSAGE),
        build_image_body(build_image()),
    ),
    (
        "4 breakpoints",
        {"system": [build_text(**CACHE_CONTROL)] * 4, **CACHE_CONTROL},
        {"system": [build_text(**CACHE_CONTROL)] * 3, **CACHE_CONTROL},
    ),
]


@pytest.mark.parametrize(
    ("expected_error", "invalid_body", "valid_body"), CASES, ids=[case[0] for case in CASES]
)
def test_invalid_body_is_rejected_and_valid_body_is_accepted(
    claude, sdk, expected_error, invalid_body, valid_body
):
    claude.reply("Fine")
    with pytest.raises(anthropic.BadRequestError):
        fetch_message(sdk, **invalid_body)
    assert fetch_text(sdk, **valid_body) == "Fine"
    [rejection] = claude.rejections
    assert expected_error in rejection


def test_trailing_assistant_message_requires_pause_turn(claude, sdk):
    claude.reply("Ended")
    claude.reply("Paused", Finish("pause_turn"))
    claude.reply("Continued")
    ended_message = build_history_message(fetch_message(sdk))
    paused_message = build_history_message(fetch_message(sdk))
    with pytest.raises(anthropic.BadRequestError, match="last message"):
        fetch_message(sdk, messages=[USER_MESSAGE, ended_message])
    assert fetch_text(sdk, messages=[USER_MESSAGE, paused_message]) == "Continued"
