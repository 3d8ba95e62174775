"""Distinguishes a block of a whole site from single pages that have become private.

A firewall denies requests, and a password page or holding page replaces many pages with one.
"""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import urljoin, urlsplit

from chatapp.shop.help.article import Article, DocumentExcludedError, DocumentReadError
from chatapp.shop.help.ingestion import html
from chatapp.shop.help.ingestion.fetcher import (
    AccessDeniedError,
    CrawlStoppedError,
    Fetcher,
    Response,
)

type ContentKey = tuple[str, str]  # (title, text)

_LOGIN_PATH = re.compile(
    r"(/[a-z]{2}(-\w+)?)?(/(my-|customer/)?accounts?|/auth|/users?)?"
    r"/(password|log-?in|sign[-_]?in|wp-login|maintenance|(coming|opening)-?soon)(\.\w+|/)?",
    re.I,
)


def get_content_key(article: Article) -> ContentKey:
    """Return a key that is equal for duplicates, whose links may differ in a session parameter."""
    return article.title, re.sub(r"(\]\([^\s)?;]*)[^\s)]*", r"\1", article.markdown)


class BlockDetector:
    """Records how each request of one crawl ended."""

    def __init__(self, fetcher: Fetcher, previous_articles: Mapping[str, Article]) -> None:
        self.denied_urls: set[str] = set()
        self.content_keys: dict[str, ContentKey] = {}  # By final URL. The crawler adds them.
        self._fetcher = fetcher
        self._previous_articles = previous_articles
        self._previous_titles = {article.title for article in previous_articles.values()}
        self._final_urls: dict[str, str] = {}

    def fetch_page(self, url: str) -> Response:
        """Like `Fetcher.fetch_url`, but a redirect to a login page is an `AccessDeniedError`."""
        try:
            response = self._fetcher.fetch_url(url)
            if _is_other_page(url, response.url) and _is_login_page(response):
                raise AccessDeniedError(f"it redirects to a login or holding page, {response.url}")
        except AccessDeniedError:
            self.denied_urls.add(url)
            raise
        self._final_urls[url] = self._final_urls[response.url] = response.url
        return response

    def find_blocked_urls(self, start_url: str) -> set[str]:
        """If the site is blocked, return the URLs whose responses must be ignored, else none."""
        replaced_urls = self._find_replaced_urls()
        lost_urls = (self.denied_urls | replaced_urls) & self._previous_articles.keys()
        answered_urls = [url for url in self.content_keys if url not in replaced_urls]
        if len(lost_urls) >= 2 * max(len(answered_urls), 1):
            return self.denied_urls | replaced_urls
        # Too few pages are affected to tell, so another page is requested as a control.
        root_url = urljoin(start_url, "/")
        if lost_urls and self.is_denied(answered_urls[0] if answered_urls else root_url):
            return self.denied_urls | replaced_urls
        if len(self._previous_articles) == 1:
            [url] = self._previous_articles
            if self._redirects_like_root(url, root_url):
                return {url, self._final_urls[url]}
        return set()

    def is_denied(self, url: str) -> bool:
        """Request `url`, and return whether it is denied or fails. A 404 is an answer."""
        try:
            self.fetch_page(url)
        except AccessDeniedError, DocumentReadError:
            return True
        except CrawlStoppedError:
            return not self.content_keys
        except DocumentExcludedError:
            pass
        return False

    def _find_replaced_urls(self) -> set[str]:
        """Return the URLs that serve one new page in place of two or more previous articles."""
        pages = {
            url: self.content_keys.get(final_url) or urlsplit(final_url).path
            for url, final_url in self._final_urls.items()
            if self._has_new_title(final_url)
        }
        counts = Counter(pages[url] for url in pages.keys() & self._previous_articles.keys())
        return {url for url, page in pages.items() if counts[page] > 1}

    def _redirects_like_root(self, url: str, root_url: str) -> bool:
        """Return whether `url` and `root_url` both redirect to the same new page."""
        final_url = self._final_urls.get(url, url)
        if not (_is_other_page(url, final_url) and self._has_new_title(final_url)):
            return False
        if self.is_denied(root_url):
            return True
        root_target = self._final_urls.get(root_url, root_url)
        return _is_other_page(root_url, root_target) and not _is_other_page(root_target, final_url)

    def _has_new_title(self, url: str) -> bool:
        """Deleted pages often redirect to a page that was already an article."""
        title, _ = self.content_keys.get(url, (None, None))
        return title not in self._previous_titles


def _is_other_page(url: str, final_url: str) -> bool:
    """Return whether a redirect changed the last path segment, not only a prefix or a slash."""
    return PurePosixPath(urlsplit(url).path).name != PurePosixPath(urlsplit(final_url).path).name


def _is_login_page(response: Response) -> bool:
    if _LOGIN_PATH.fullmatch(urlsplit(response.url).path):
        return True
    if "html" not in response.headers.get("Content-Type", "").lower():
        return False
    _, main = html.extract_main_content(html.parse_html(response.body, response.encoding))
    return main.select_one("input[type=password i]") is not None
