"""A client for Shopify's Admin GraphQL API: access tokens, throttling and errors."""

import threading
import time
from typing import Any

import msgspec

from chatapp.shop.connectors.http import BufferedResponse, Deadline, ShopHttpClient
from chatapp.shop.errors import ShopError

# An object in a response. GraphQL guarantees exactly the queried fields, with their types.
type Node = dict[str, Any]

API_VERSION = "2026-10"
GRAPHQL_PATH = f"/admin/api/{API_VERSION}/graphql.json"
TOKEN_PATH = "/admin/oauth/access_token"
TOKEN_REFRESH_MARGIN_SECONDS = 300
INITIAL_BACKOFF_SECONDS = 0.5

STATUS_HINTS = frozendict(
    {
        401: "The token is wrong, expired or revoked. Check CHAT_SHOPIFY_TOKEN, or reinstall "
        "the app.",
        402: "The shop is frozen. Its owner must pay Shopify's outstanding bill.",
        403: "The app may not use the API. Check that it is installed, and has its scopes.",
        404: "Set CHAT_SHOPIFY_URL to the shop's myshopify.com URL.",
        423: "The shop is locked. Its owner must contact Shopify's support.",
    }
)
TOKEN_STATUS_HINTS = STATUS_HINTS | dict.fromkeys(
    (400, 401),
    "It issued no token. Check CHAT_SHOPIFY_CLIENT_ID and CHAT_SHOPIFY_CLIENT_SECRET, and that the "
    "app is installed on a shop of its own organization.",
)


class _GraphQLErrorDetail(msgspec.Struct):
    message: str = ""
    extensions: dict[str, Any] = {}


class _GraphQLResult(msgspec.Struct):
    data: Node | None = None
    errors: list[_GraphQLErrorDetail] = []


class _TokenGrant(msgspec.Struct):
    access_token: str
    expires_in: float = 86_399


class ShopifyApi:
    """Authenticates with a static `token`, or with `client_credentials` (an id and a secret)."""

    def __init__(
        self, base_url: str, token: str | None, client_credentials: tuple[str, str] | None
    ) -> None:
        self._http = ShopHttpClient("Shopify", base_url)
        self._client_credentials = client_credentials
        self._token, self._refresh_at = token or "", 0.0
        self._token_lock = threading.Lock()

    def execute_query(self, query: str, deadline: Deadline, **variables: Any) -> Node:
        """Return the data of `query`. Back off and retry if throttled, while `deadline` allows.

        Raise `ShopError` if the request fails or the result has any error.
        """
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while True:
            response = self._post_query({"query": query, "variables": variables}, deadline)
            result = self._http.decode_response(response, _GraphQLResult, STATUS_HINTS)
            if not result.errors:
                break
            # Data that comes with errors is partial, and would be misread as "no such order".
            detail = result.errors[0]
            is_throttled = detail.extensions.get("code") == "THROTTLED"
            if not (is_throttled and deadline.try_sleep(backoff_seconds)):
                raise self._handle_query_error(detail)
            backoff_seconds *= 2
        if not result.data or None in result.data.values():
            raise self._http.build_schema_error("`data` or one of its fields is null")
        return result.data

    def _post_query(self, body: dict[str, Any], deadline: Deadline) -> BufferedResponse:
        def post_with_token(token: str) -> BufferedResponse:
            headers = {"X-Shopify-Access-Token": token}
            return self._http.send_request(
                "POST", GRAPHQL_PATH, deadline, json=body, headers=headers
            )

        token = self._get_token(deadline)
        response = post_with_token(token)
        if response.status_code == 401 and self._client_credentials:
            return post_with_token(self._get_token(deadline, rejected_token=token))
        return response

    def _get_token(self, deadline: Deadline, rejected_token: str | None = None) -> str:
        """Return the access token. Refresh it first if it is `rejected_token` or expires soon."""
        if not self._client_credentials:
            return self._token
        with self._token_lock:
            if self._token == rejected_token or time.time() > self._refresh_at:
                client_id, client_secret = self._client_credentials
                form = {
                    "grant_type": "client_credentials",
                    "client_id": client_id,
                    "client_secret": client_secret,
                }
                response = self._http.send_request("POST", TOKEN_PATH, deadline, data=form)
                grant = self._http.decode_response(response, _TokenGrant, TOKEN_STATUS_HINTS)
                self._token = grant.access_token
                self._refresh_at = time.time() + grant.expires_in - TOKEN_REFRESH_MARGIN_SECONDS
            return self._token

    def _handle_query_error(self, detail: _GraphQLErrorDetail) -> ShopError:
        """Return the `ShopError` for `detail`, and expire the token if access was denied."""
        message = detail.message.replace(self._token, "[token]")[:300]
        match detail.extensions.get("code"):
            case "THROTTLED":
                hint = "It is throttling this app. Give the chat an app of its own."
            case "ACCESS_DENIED":
                # A token keeps the scopes that it was issued with, so refresh it before a retry.
                self._refresh_at = 0
                hint = "Give the app the scope or the customer data that it lacks."
            case _:
                hint = "Check Shopify's status, and report this if it persists."
        return self._http.build_error(f"rejected a query: {message!r}. {hint}")


def quote_search_value(value: str) -> str:
    """Quote `value` for Shopify's search syntax, so that no part of it is an operator."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
