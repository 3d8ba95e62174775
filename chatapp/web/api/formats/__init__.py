"""The JSON API's stream formats. Pure."""

from chatapp.web.api.formats.agent import AgentFormat
from chatapp.web.api.formats.ai_sdk import AiSdkFormat
from chatapp.web.api.formats.chat import ChatFormat
from chatapp.web.api.formats.encoder import StreamEncoder, StreamFormat

FORMATS: frozendict[str, type[StreamFormat]] = frozendict(agent=AgentFormat, chat=ChatFormat)

__all__ = ["FORMATS", "AiSdkFormat", "StreamEncoder", "StreamFormat"]
