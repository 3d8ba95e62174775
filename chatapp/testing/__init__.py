"""A strict, scriptable fake of the streaming Messages API, for use with the real SDK."""

from .cache import PromptCache
from .fake import FakeClaude, Script
from .items import (
    Drop,
    Fail,
    Finish,
    Item,
    ProgressUpdate,
    RedactedThinking,
    Text,
    Thinking,
    ToolCall,
    Wait,
)
from .request import Request

__all__ = [
    "Drop",
    "Fail",
    "FakeClaude",
    "Finish",
    "Item",
    "ProgressUpdate",
    "PromptCache",
    "RedactedThinking",
    "Request",
    "Script",
    "Text",
    "Thinking",
    "ToolCall",
    "Wait",
]
