"""The schema of a request body. Unknown fields, including `temperature`, are rejected."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .request import Json

NON_EMPTY = Meta(min_length=1)
type NonBlankString = Annotated[str, Meta(pattern=r"\S")]
type ToolUseId = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]+\Z")]
type ToolName = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]{1,64}\Z")]


class StrictStruct(Struct, forbid_unknown_fields=True):
    pass


class CacheControl(StrictStruct):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"


class Cacheable(StrictStruct, kw_only=True):
    cache_control: CacheControl | None = None


class TextBlock(Cacheable, tag="text"):
    text: NonBlankString
    citations: list[Json] | None = None


class Base64Source(StrictStruct, tag="base64"):
    media_type: str
    data: str


class UrlSource(StrictStruct, tag="url"):
    url: str


class FileSource(StrictStruct, tag="file"):
    file_id: str


class ImageBlock(Cacheable, tag="image"):
    source: Base64Source | UrlSource | FileSource
    transformations: Json | None = None


class ThinkingBlock(StrictStruct, tag="thinking"):
    thinking: str
    signature: str


class RedactedThinkingBlock(StrictStruct, tag="redacted_thinking"):
    data: str


class ToolUseBlock(Cacheable, tag="tool_use"):
    id: ToolUseId
    name: Annotated[str, NON_EMPTY]
    input: Json
    caller: Json = {}
    toolset_name: str | None = None


class ToolResultBlock(Cacheable, tag="tool_result"):
    tool_use_id: ToolUseId
    content: str | list[TextBlock | ImageBlock] = ""
    is_error: bool = False
    status: Literal["running", "completed", "failed"] = "completed"
    toolset_name: str | None = None


class UserMessage(StrictStruct, tag_field="role", tag="user"):
    content: NonBlankString | Annotated[list[TextBlock | ImageBlock | ToolResultBlock], NON_EMPTY]


class AssistantMessage(StrictStruct, tag_field="role", tag="assistant"):
    content: (
        NonBlankString
        | Annotated[
            list[TextBlock | ThinkingBlock | RedactedThinkingBlock | ToolUseBlock], NON_EMPTY
        ]
    )


class Tool(Cacheable):
    name: ToolName
    input_schema: Json
    description: str = ""
    type: Literal["custom"] | None = None
    strict: bool = False
    defer_loading: bool = False
    eager_input_streaming: bool | None = None
    input_examples: list[Json] = []
    allowed_callers: list[str] = []


class RequestBody(Cacheable):
    model: NonBlankString
    max_tokens: Annotated[int, Meta(ge=1)]
    messages: Annotated[list[UserMessage | AssistantMessage], NON_EMPTY]
    stream: bool = False
    system: str | list[TextBlock] = ""
    tools: list[Tool] = []
    tool_choice: Json = {}
    thinking: Json = {}
    output_config: Json = {}
    metadata: Json = {}
    stop_sequences: list[str] = []
    container: Any = None
    diagnostics: Any = None
    inference_geo: Any = None
    service_tier: Any = None
    speed: Any = None
