"""Builders for request bodies, and helpers that send them to the fake with the real SDK."""

from base64 import b64encode
from io import BytesIO

import anthropic
from PIL import Image

TIMEOUT_SECONDS = 30


def build_user_message(*content):
    return {"role": "user", "content": list(content)}


def build_assistant_message(*content):
    return {"role": "assistant", "content": list(content)}


def build_text(text="Hi", **fields):
    return {"type": "text", "text": text, **fields}


def build_image(size=(56, 29), format="PNG", **source):
    Image.new("L", size).save(file := BytesIO(), format)
    data = b64encode(file.getvalue()).decode()
    default_source = {"type": "base64", "media_type": f"image/{format.lower()}", "data": data}
    return {"type": "image", "source": default_source | source}


def build_tool_use(id="a", **fields):
    return {"type": "tool_use", "id": id, "name": "stock", "input": {}, **fields}


def build_tool_result(id="a", content="3", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}


def build_tool(name="stock", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


def build_body(*messages):
    return {"messages": list(messages)}


USER_MESSAGE = build_user_message(build_text())
DEFAULT_BODY = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": [USER_MESSAGE]}
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


def create_sdk(claude, **options):
    options = {"api_key": claude.settings["ANTHROPIC_API_KEY"], "max_retries": 0, **options}
    return anthropic.Anthropic(base_url=claude.url, timeout=TIMEOUT_SECONDS, **options)


def fetch_message(sdk, **fields):
    with sdk.messages.stream(**DEFAULT_BODY, extra_body=fields) as stream:
        return stream.get_final_message()


def fetch_text(sdk, **fields):
    return fetch_message(sdk, **fields).content[0].text


def open_stream(sdk):
    return sdk.messages.create(**DEFAULT_BODY, stream=True)


def build_history_message(message):
    """Convert the SDK's response `message` to an assistant message for the next request."""
    return build_assistant_message(*(block.to_dict() for block in message.content))
