"""The Anthropic SDK client: its creation or validation, and requests through our transport."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import anthropic
import httpx2
import msgspec

from chatapp.conversations.events import Json
from chatapp.errors import SettingsError
from chatapp.llm.cancellation import CancellationToken, current_cancellation
from chatapp.llm.errors import convert_status_error
from chatapp.llm.progress_updates import BETA_NAME
from chatapp.llm.transports import create_transport
from chatapp.settings import Settings

CONNECT_TIMEOUT_SECONDS = 5

# The SDK's other synchronous clients, such as AnthropicFoundry, subclass `Anthropic`.
# This is a plain union because `isinstance` rejects a `type` alias.
SdkClient = (
    anthropic.Anthropic
    | anthropic.AnthropicVertex
    | anthropic.AnthropicBedrock
    | anthropic.AnthropicBedrockMantle
)


class SdkAdapter:
    """Posts to the Messages API. The SDK supplies the URL, credentials and error parsing."""

    def __init__(self, settings: Settings, host_client: object | None) -> None:
        self._is_host_client = host_client is not None
        client = _create_client(settings) if host_client is None else _validate_client(host_client)
        # The SDK has no public accessor for its HTTP client.
        transport = create_transport(client.base_url, client._client)
        self._http_client = httpx2.Client(
            transport=transport, headers={"Accept-Encoding": "identity"}, follow_redirects=True
        )
        self._original_client = client
        self._client = client.with_options(http_client=self._http_client, max_retries=0)
        # A request's `anthropic-beta` header replaces the client's, so it must repeat those betas.
        client_betas = [
            value
            for name, value in (*client._client.headers.items(), *client.default_headers.items())
            if name.lower() == "anthropic-beta" and isinstance(value, str)
        ]
        self._beta_header = ",".join([*client_betas, BETA_NAME])

    def send_request(
        self, body: Json, cancellation: CancellationToken, timeout_seconds: float
    ) -> httpx2.Response:
        """Post `body`, and wait up to `timeout_seconds` for the response headers.

        Raise `ModelError` for an error status, and the SDK's exceptions for other failures.
        """
        timeout = httpx2.Timeout(
            timeout_seconds, connect=min(timeout_seconds, CONNECT_TIMEOUT_SECONDS)
        )
        post: Callable[..., httpx2.Response] = partial(
            self._client.post, "/v1/messages", cast_to=httpx2.Response, stream=True
        )
        headers = {"anthropic-beta": self._beta_header} if "thinking" in body else {}
        current_cancellation.set(cancellation)
        try:
            if self._is_host_client:  # Cloud clients rewrite the body, and middleware may read it.
                return post(body=body, options={"timeout": timeout, "headers": headers})
            # Passing bytes skips the SDK's traversal of every value in the history.
            content = [msgspec.json.encode(body)]
            headers["Content-Length"] = str(len(content[0]))
            response = post(content=content, options={"timeout": timeout, "headers": headers})
            # Free the request's memory: the response references it for as long as it streams.
            content.clear()
            response.request.headers = httpx2.Headers()
            return response
        except anthropic.APIStatusError as status_error:
            error = convert_status_error(status_error, is_host_client=self._is_host_client)
            # After a 401 the SDK discards a refreshable token, so a retry may succeed.
            can_refresh = isinstance(self._client, anthropic.Anthropic) and self._client.credentials
            error.is_transient |= status_error.status_code == 401 and bool(can_refresh)
            raise error from None

    def close(self) -> None:
        """Close our connections. A host's client stays open."""
        self._http_client.close()
        if not self._is_host_client:
            self._original_client.close()


def _create_client(settings: Settings) -> anthropic.Anthropic:
    if not settings.api_key:
        raise SettingsError(
            "Set ANTHROPIC_API_KEY to your Anthropic key, or try `chatapp demo` without one."
        )
    return anthropic.Anthropic(api_key=settings.api_key, base_url=settings.base_url)


def _validate_client(client: object) -> SdkClient:
    """Return `client`, or raise `SettingsError` if it cannot send requests."""
    if not isinstance(client, SdkClient):
        actual_type = (
            f"the class {client.__name__}" if isinstance(client, type) else type(client).__name__
        )
        raise SettingsError(
            "`client` must be a synchronous client from the anthropic package, such as "
            f"Anthropic(), AnthropicVertex() or AnthropicBedrock(), not {actual_type}."
        )
    if client.is_closed():
        raise SettingsError("`client` is closed. Pass an open client.")
    if type(client) is anthropic.Anthropic and not _has_credentials(client):
        raise SettingsError("`client` has no credentials. Set its `api_key`.")
    if isinstance(client, anthropic.AnthropicVertex) and not client.project_id:
        raise SettingsError("`client` has no project. Set its `project_id`.")
    if _is_boto_required(client) and not find_spec("boto3"):
        raise SettingsError("`client` requires boto3: `pip install 'anthropic[bedrock]'`.")
    return client


def _is_boto_required(client: SdkClient) -> bool:
    """Return whether `client` needs boto, to parse Bedrock's frames or to sign requests."""
    if isinstance(client, anthropic.AnthropicBedrockMantle):
        return not (client.api_key or client.skip_auth)
    return isinstance(client, anthropic.AnthropicBedrock)


def _has_credentials(client: anthropic.Anthropic) -> bool:
    header_names = {name.lower() for name in client.default_headers}
    return bool(client.credentials or header_names & {"authorization", "x-api-key"})
