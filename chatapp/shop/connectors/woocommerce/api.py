"""A client for WooCommerce's REST API and Store API."""

from typing import NamedTuple

import msgspec
from markupsafe import Markup

from chatapp.shop.connectors.http import Deadline, ShopHttpClient

STATUS_HINTS = frozendict(
    {
        401: "Check CHAT_WOOCOMMERCE_KEY and CHAT_WOOCOMMERCE_SECRET, that the key can read, and "
        "that the web server passes the Authorization header to PHP.",
        403: "The key's user must be a shop manager, and no firewall may block /wp-json/.",
        404: "Check CHAT_WOOCOMMERCE_URL, and that WordPress's permalinks are not set to Plain.",
    }
)
# The Store API is public. Requests to it carry no key, so that it responds as it does to a guest.
STORE_API_PREFIX = "wc/store/v1/"
STORE_API_STATUS_HINTS = frozendict.fromkeys(
    (401, 403, 404), f"Let visitors read /wp-json/{STORE_API_PREFIX}."
)


class Resource(msgspec.Struct):
    """A member of any collection."""

    id: int


class Page[T](NamedTuple):
    """One page of a collection."""

    rows: list[T]
    has_next: bool


class WooCommerceApi:
    """Sends the key in a header, to keep it out of access logs. The methods raise `ShopError`."""

    def __init__(self, base_url: str, key: str, secret: str) -> None:
        self._http, self._auth = ShopHttpClient("WooCommerce", base_url), (key, secret)

    def fetch_resource[T](self, path: str, schema: type[T], deadline: Deadline) -> T:
        """Fetch `path`, which is relative to /wp-json/, and decode it as `schema`."""
        response = self._http.send_request("GET", f"/wp-json/{path}", deadline, auth=self._auth)
        return self._http.decode_response(response, schema, STATUS_HINTS)

    def fetch_page[T](
        self,
        path: str,
        schema: type[T],
        deadline: Deadline,
        *,
        page: int = 1,
        per_page: int = 100,
        **filters: str,
    ) -> Page[T]:
        """Fetch one page of the collection `path`, with only the fields that `schema` declares."""
        fields = ",".join(field.name for field in msgspec.structs.fields(schema))  # type: ignore[arg-type]
        params = {**filters, "page": page, "per_page": per_page, "_fields": fields}
        is_store_api = path.startswith(STORE_API_PREFIX)
        auth, hints = (None, STORE_API_STATUS_HINTS) if is_store_api else (self._auth, STATUS_HINTS)
        response = self._http.send_request(
            "GET", f"/wp-json/{path}", deadline, params=params, auth=auth
        )
        rows = self._http.decode_response(response, list[schema], hints)  # type: ignore[valid-type]
        # Some proxies drop this header. Without it, assume that a full page has a successor.
        page_count = response.headers.get("X-WP-TotalPages", "")
        has_next = page < int(page_count) if page_count.isdecimal() else len(rows) == per_page
        return Page(rows, has_next)


def strip_html(html: str) -> str:
    """Return the text of a name or a description, which WordPress stores as HTML."""
    return Markup(html).striptags()
