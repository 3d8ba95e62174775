"""Shopify's policies and published pages, as help sources."""

from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.shopify.api import Node, ShopifyApi
from chatapp.shop.help import HtmlPage

MAX_PAGES = 1000
BATCH_SIZE = 50
REQUEST_TIMEOUT_SECONDS = 30  # Longer than a search's, since no customer is waiting.

POLICIES_QUERY = "query Policies { shop { shopPolicies { title url body } } }"
PAGES_QUERY = """
query Pages($first: Int!, $after: String) {
  shop { primaryDomain { url } }
  pages(first: $first, after: $after, query: "published_status:published") {
    pageInfo { hasNextPage endCursor }
    nodes {
      title handle body isPublished publishedAt
      hidden: metafield(namespace: "seo", key: "hidden") { value }
    }
  }
}"""


def fetch_policies(api: ShopifyApi) -> list[HtmlPage]:
    """Return the shop's refund, shipping and other policies, except empty ones."""
    data = api.execute_query(POLICIES_QUERY, Deadline(REQUEST_TIMEOUT_SECONDS))
    return [
        HtmlPage(policy["title"], policy["url"], policy["body"])
        for policy in data["shop"]["shopPolicies"]
        if policy["body"]
    ]


def fetch_pages(api: ShopifyApi) -> Iterator[HtmlPage]:
    """Yield the online store's public pages, up to `MAX_PAGES`."""
    cursor = None
    for _ in range(MAX_PAGES // BATCH_SIZE):
        deadline = Deadline(REQUEST_TIMEOUT_SECONDS)
        data = api.execute_query(PAGES_QUERY, deadline, first=BATCH_SIZE, after=cursor)
        for page in filter(_is_public, data["pages"]["nodes"]):
            url = f"{data['shop']['primaryDomain']['url']}/pages/{quote(page['handle'])}"
            yield HtmlPage(page["title"], url, page["body"])
        if not data["pages"]["pageInfo"]["hasNextPage"]:
            return
        cursor = data["pages"]["pageInfo"]["endCursor"]


def _is_public(page: Node) -> bool:
    published_at = page["publishedAt"]
    is_scheduled = published_at and datetime.fromisoformat(published_at) > datetime.now(UTC)
    is_hidden = page["hidden"] == {"value": "1"}  # `seo.hidden` excludes a page from searches.
    return bool(page["isPublished"] and page["body"].strip() and not (is_scheduled or is_hidden))
