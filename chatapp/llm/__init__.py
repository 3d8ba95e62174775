"""The model client. Only this package imports the Anthropic SDK.

`client` builds a `request` and posts it through the `sdk`, over one of the `transports`.
`stream_parser` decodes the API's events, and `accumulator` converts them to conversation events.
`errors` classifies failures, and `cancellation` lets Stop close the socket.

The imports are lazy, so that `prompt` can be used without loading the SDK.
"""

lazy from chatapp.llm.cancellation import CancellationToken, RequestCancelledError
lazy from chatapp.llm.client import ModelClient
lazy from chatapp.llm.errors import ModelError

__all__ = ["CancellationToken", "ModelClient", "ModelError", "RequestCancelledError"]
