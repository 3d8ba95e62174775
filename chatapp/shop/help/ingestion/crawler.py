"""Crawls a site from a page or a sitemap.

From a page, every link under its path is followed. A page elsewhere on the host is fetched only
if the main content of an in-scope page links to it, as a FAQ links to the refund policy. From a
sitemap, the listed pages are fetched and no link is followed.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urljoin, urlparse, urlsplit

import httpx2
from bs4 import BeautifulSoup
from msgspec.structs import replace

from chatapp.shop.help.article import Article, DocumentExcludedError, DocumentReadError
from chatapp.shop.help.ingestion import formats, html, text_formats
from chatapp.shop.help.ingestion.blocking import BlockDetector, ContentKey, get_content_key
from chatapp.shop.help.ingestion.fetcher import (
    USER_AGENT,
    AccessDeniedError,
    CrawlLimits,
    CrawlStoppedError,
    Fetcher,
    Response,
)
from chatapp.shop.help.ingestion.publication import parse_publication_period
from chatapp.shop.help.ingestion.result import IngestionResult
from chatapp.shop.help.ingestion.sitemaps import SITEMAP_EXTENSIONS, parse_sitemap

MAX_URLS = 100_000
_ASSET_PATH = re.compile(r"\.(jpe?g|png|gif|webp|avif|svg|ico|css|js|mp[34]|zip|atom|rss)$", re.I)
# The "googlebot:" that addresses the rest of an X-Robots-Tag. Some directives also have a colon.
_AGENT_PREFIX = re.compile(r"(?:^|,)\s*(?!max-|unavailable_after)([a-z*][\w./*-]*)\s*:", re.I)
_NOFOLLOW = re.compile(r"\bnofollow\b|(^|,)\s*none\b", re.I)
_HELP_PATH = re.compile("help|faq|support|polic|pages|ship|deliver|return|terms|contact", re.I)


def crawl_site(start_url: str, result: IngestionResult, limits: CrawlLimits) -> None:
    """Add each page to `result`.

    Raise `DocumentReadError` if `start_url` or robots.txt fails, or if the site blocks the crawl.
    `result.list_unread_origins` then returns the previous articles to keep.
    """
    with httpx2.Client() as client:
        fetcher = Fetcher(client, start_url, limits)
        fetcher.load_robots_txt()
        _Crawler(fetcher, result, limits.max_requests).run(
            str(httpx2.URL(start_url).copy_with(fragment=None))
        )


class _Crawler:
    """The state of one crawl."""

    def __init__(self, fetcher: Fetcher, result: IngestionResult, max_articles: int) -> None:
        self._fetcher = fetcher
        self._max_articles = max_articles
        self._detector = BlockDetector(fetcher, result.previous_articles)
        self._result = result
        self._queue: list[tuple[bool, bool, int, str]] = []  # A heap of (*priority, url).
        self._discovered_urls: set[str] = set()
        self._visited_urls: set[str] = set()
        self._seen_contents: set[ContentKey] = set()
        self._scope: str | None = None  # The path under which links are followed.

    def run(self, start_url: str) -> None:
        result, start_error = self._result, None
        try:
            self._visit_start_url(start_url)
        except CrawlStoppedError as error:
            raise DocumentReadError(str(error)) from None
        except DocumentExcludedError as error:
            if not self._fetcher.robots.can_fetch(start_url, USER_AGENT):
                result.add_skipped(start_url, str(error))
                return
            start_error = DocumentReadError(str(error))
            is_denied = isinstance(error, AccessDeniedError)
            if is_denied and self._detector.is_denied(urljoin(start_url, "/")):
                raise start_error from None
            result.excluded_origins.add(start_url)
            self._visited_urls.add(start_url)
            self._enqueue_urls(result.previous_articles, start_url)
        is_complete = self._visit_remaining_urls(start_url)
        if blocked_urls := self._detector.find_blocked_urls(start_url):
            result.excluded_origins -= blocked_urls
            for url in blocked_urls:
                result.articles.pop(url, None)
            blocked_count = len(blocked_urls & result.previous_articles.keys())
            raise DocumentReadError(
                f"the site denies or replaces {blocked_count:,} of its"
                f" {len(result.previous_articles):,} pages, as a firewall or a password page does"
            )
        if start_error:
            raise start_error
        if not is_complete:
            self._keep_unread_articles()

    def _visit_remaining_urls(self, start_url: str) -> bool:
        """Return False if a limit or the site stopped the crawl."""
        result = self._result
        try:
            # What the last crawl missed comes first, or a deleted page might never be requested.
            expiry_times = result.previous_expiry_times
            stale_urls = sorted(expiry_times.keys() & result.previous_articles.keys())
            for url in sorted(stale_urls, key=expiry_times.__getitem__):
                self._visit_url(url)
            while self._queue:
                self._visit_url(heapq.heappop(self._queue)[-1])
            has_shrunk = 2 * len(result.articles) <= len(result.previous_articles)
            if has_shrunk or self._detector.denied_urls:
                self._probe_unlinked_pages()
        except CrawlStoppedError as error:
            result.add_skipped(start_url, f"{len(self._queue) + 1:,} addresses were left: {error}")
            return False
        return True

    def _probe_unlinked_pages(self) -> None:
        """Request the previous pages that are no longer linked, since a block also hides links."""
        linked_articles = dict(self._result.articles)
        for url in self._result.list_unread_origins():
            self._visit_url(url)
        self._result.articles = linked_articles

    def _keep_unread_articles(self) -> None:
        """Keep the previous articles that the crawl did not reach, unless they have a new URL."""
        result = self._result
        new_pages = Counter(
            _get_page_key(article)
            for origin, article in result.articles.items()
            if origin not in result.previous_articles
        )
        for origin in result.list_unread_origins():
            article = result.previous_articles[origin]
            is_duplicate = get_content_key(article) in self._seen_contents
            if new_pages[_get_page_key(article)] > 0:
                new_pages[_get_page_key(article)] -= 1
            elif not is_duplicate and len(result.articles) < self._max_articles:
                result.keep_previous_article(origin)

    def _visit_start_url(self, start_url: str) -> None:
        response = self._fetch_page(start_url)
        self._discovered_urls |= {start_url, response.url}
        if parse_sitemap(response.body) is None:
            if urlsplit(start_url).path.endswith((".xml", ".gz")):
                raise DocumentReadError("it is not a sitemap")
            path = min(urlsplit(start_url).path, urlsplit(response.url).path, key=len)
            self._scope = re.sub(r"/([^/]*\.\w+)?$", "", path) + "/"
        if self._scope == "/":
            self._enqueue_urls(self._fetcher.robots.sitemaps, start_url, report_external=True)
        with self._guard_page(response.url):
            self._process_response(response)

    def _visit_url(self, url: str) -> None:
        if url in self._visited_urls:
            return
        with self._guard_page(url):
            response = self._fetch_page(url)
            if response.url not in self._visited_urls:
                self._process_response(response)
        self._visited_urls.add(url)

    def _fetch_page(self, url: str) -> Response:
        response = self._detector.fetch_page(url)
        if response.url != url:
            self._result.excluded_origins.add(url)
        return response

    @contextmanager
    def _guard_page(self, url: str) -> Iterator[None]:
        """If the block fails, enqueue all previous pages: some may be linked only from `url`."""
        with self._result.guard_document(url):
            try:
                yield
            except Exception as error:
                is_sitemap = urlsplit(url).path.endswith(SITEMAP_EXTENSIONS)
                is_denied_sitemap = is_sitemap and isinstance(error, AccessDeniedError)
                if is_denied_sitemap or not isinstance(error, DocumentExcludedError):
                    self._enqueue_urls(self._result.previous_articles, url)
                raise

    def _process_response(self, response: Response) -> None:
        url, content_type = response.url, response.headers.get("Content-Type", "").lower()
        self._visited_urls.add(url)
        if (sitemap_urls := parse_sitemap(response.body)) is not None:
            self._enqueue_urls(sitemap_urls, url, report_external=True)
            return
        directives = ",".join(map(_select_directives, response.headers.get_list("X-Robots-Tag")))
        if response.body.startswith(b"%PDF"):
            article = formats.convert_pdf(url, response.body, partial(urljoin, url))
        elif "wordprocessingml" in content_type or urlsplit(url).path.lower().endswith(".docx"):
            article = formats.convert_word(url, response.body, partial(urljoin, url))
        elif "html" in content_type or not content_type:
            article = self._process_html(response, directives)
        elif content_type.startswith(("text/plain", "text/markdown")):
            body = html.decode_text(response.body, response.encoding).encode()
            self._result.apply_publication_period(url, parse_publication_period(url, body))
            converter = (
                text_formats.convert_text
                if "plain" in content_type
                else text_formats.convert_markdown
            )
            article = converter(url, body, partial(urljoin, url))
        else:
            raise DocumentExcludedError(f"it is not a page but {content_type}")
        if formats.NOINDEX.search(directives):
            raise DocumentExcludedError("it is marked noindex")
        self._detector.content_keys[url] = content_key = get_content_key(article)
        if content_key in self._seen_contents:
            raise DocumentExcludedError("it has the same text as another page")
        self._seen_contents.add(content_key)
        self._result.add_article(replace(article, url=url))

    def _process_html(self, response: Response, directives: str) -> Article:
        """Convert an HTML page, and enqueue its links if the robots `directives` allow it."""
        page = html.parse_html(response.body, response.encoding)
        base_tag = page.select_one("base[href]")
        base_url = urljoin(response.url, str(base_tag["href"])) if base_tag else response.url
        directives += f",{html.get_robots_directives(page)}"
        can_follow = self._is_in_scope(response.url) and not _NOFOLLOW.search(directives)
        followable_hrefs = _extract_followable_hrefs(page)
        if can_follow:
            self._enqueue_urls(followable_hrefs, base_url, only_in_scope=True)
        content_hrefs: list[str] = []

        def rewrite_link(href: str) -> str:
            content_hrefs.append(href)
            return urljoin(base_url, href)

        article = formats.convert_web_page(response.url, page, rewrite_link)
        if can_follow:
            allowed_hrefs = set(followable_hrefs)
            self._enqueue_urls((href for href in content_hrefs if href in allowed_hrefs), base_url)
        return article

    def _is_in_scope(self, url: str) -> bool:
        return self._scope is not None and f"{urlsplit(url).path}/".startswith(self._scope)

    def _enqueue_urls(
        self,
        hrefs: Iterable[str],
        base_url: str,
        only_in_scope: bool = False,
        report_external: bool = False,
    ) -> None:
        """Enqueue new `hrefs`. With `report_external`, one on another host is listed as skipped."""
        for href in hrefs:
            try:
                parsed_url = httpx2.URL(base_url).join(href).copy_with(fragment=None)
            except httpx2.InvalidURL, ValueError:
                continue
            url = str(parsed_url)
            if url in self._discovered_urls or len(self._discovered_urls) >= MAX_URLS:
                continue
            if not (report_external or self._fetcher.is_same_site(url)):
                continue
            if _ASSET_PATH.search(parsed_url.path):
                continue
            if self._is_in_scope(url) or not only_in_scope:
                self._discovered_urls.add(url)
                # Policy pages come first, so that a crawl limit cuts off filters and products.
                priority = bool(parsed_url.query), not _HELP_PATH.search(parsed_url.path)
                heapq.heappush(self._queue, (*priority, len(self._discovered_urls), url))


def _extract_followable_hrefs(page: BeautifulSoup) -> list[str]:
    return [str(link["href"]).strip() for link in page.select("a[href]:not([rel~=nofollow])")]


def _select_directives(header: str) -> str:
    """Return the directives in an X-Robots-Tag `header` that apply to this crawler."""
    directives, *parts = _AGENT_PREFIX.split(header)
    for agent, agent_directives in zip(parts[::2], parts[1::2], strict=True):
        if agent.lower() in (USER_AGENT, "*", "robots"):
            directives += f",{agent_directives}"
    return directives


def _get_page_key(article: Article) -> tuple[str, str]:
    """Return a key that is equal for one page under URLs that differ in their parameters."""
    return urlparse(article.origin).path, article.title
