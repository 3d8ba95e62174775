"""An HTTP client for one site that enforces robots.txt, a request delay and crawl limits."""

from dataclasses import dataclass
from time import monotonic, sleep

import httpx2
from protego import Protego

from chatapp.shop.help.article import DocumentExcludedError, DocumentReadError
from chatapp.shop.help.ingestion.formats import MAX_DOCUMENT_BYTES

USER_AGENT = "chatapp"
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 30
# Matched as substrings of the Content-Type header.
SUPPORTED_TYPES = ("html", "xml", "gzip", "pdf", "text/plain", "markdown", "octet-stream")


@dataclass(frozen=True)
class CrawlLimits:
    """The limits on one crawl."""

    max_requests: int = 5000
    max_bytes: int = 1_000_000_000
    max_seconds: float = 3600
    delay_seconds: float = 0.2  # Between requests, unless robots.txt has a longer Crawl-delay.


class CrawlStoppedError(BaseException):
    """The crawl must end. A BaseException, so that the per-document handler does not catch it."""


class AccessDeniedError(DocumentExcludedError):
    """The page may exist, but is not served to the crawler."""


class TooManyRedirectsError(DocumentReadError):
    """There were over `MAX_REDIRECTS` consecutive redirects."""


@dataclass(frozen=True)
class Response:
    """A complete response. `url` is the final URL, after redirects."""

    url: str
    headers: httpx2.Headers
    encoding: str | None
    body: bytes


class Fetcher:
    """Fetches from the host of `start_url` only, except when its robots.txt redirects."""

    def __init__(self, client: httpx2.Client, start_url: str, limits: CrawlLimits) -> None:
        self.robots = Protego.parse("")
        self._client = client
        self._start_url = httpx2.URL(start_url)
        self._limits = limits
        self._deadline = monotonic() + limits.max_seconds
        self._request_count = 0
        self._byte_count = 0

    def load_robots_txt(self) -> None:
        """Load robots.txt, before any other request. A missing file allows everything.

        As RFC 9309 specifies, redirects are followed to any host, the rules apply to this one, and
        too many redirects count as a missing file. Raise `DocumentReadError` if the request fails.
        """
        try:
            response = self._follow_redirects(
                str(self._start_url.join("/robots.txt")), is_robots_txt=True
            )
            self.robots = Protego.parse(response.body.decode("utf-8-sig", "replace"))
        except DocumentExcludedError, TooManyRedirectsError:
            pass
        except (DocumentReadError, CrawlStoppedError) as error:
            raise DocumentReadError(f"robots.txt could not be read: {error}") from None

    def is_same_site(self, url: str) -> bool:
        """Return whether `url` has the start URL's host and port, and its scheme or HTTPS."""
        parsed_url, start_url = httpx2.URL(url), self._start_url
        is_same_host = (parsed_url.host, parsed_url.port) == (start_url.host, start_url.port)
        return is_same_host and parsed_url.scheme in ("https", start_url.scheme)

    def fetch_url(self, url: str) -> Response:
        """GET `url`, following redirects.

        Raise `AccessDeniedError` if it is refused or redirects out of reach,
        `DocumentExcludedError` if it is gone, disallowed or on another host, `DocumentReadError`
        if the request fails, and `CrawlStoppedError` at a limit.
        """
        if reason := self._find_exclusion_reason(url):
            raise DocumentExcludedError(reason)
        return self._follow_redirects(url)

    def _find_exclusion_reason(self, url: str) -> str | None:
        if not self.is_same_site(url):
            return f"it leads to another host, {url}"
        return None if self.robots.can_fetch(url, USER_AGENT) else "robots.txt does not allow it"

    def _follow_redirects(self, url: str, is_robots_txt: bool = False) -> Response:
        for _ in range(MAX_REDIRECTS + 1):
            self._throttle_request()
            try:
                with self._client.stream(
                    "GET", url, headers={"User-Agent": USER_AGENT}, timeout=TIMEOUT_SECONDS
                ) as response:
                    if not response.next_request:
                        body = self._read_body(response)
                        return Response(url, response.headers, response.charset_encoding, body)
                    url = str(response.next_request.url.copy_with(fragment=None))
            except httpx2.HTTPError as error:
                detail = error or type(error).__name__
                raise DocumentReadError(f"the request failed ({detail})") from None
            if not is_robots_txt and (reason := self._find_exclusion_reason(url)):
                raise AccessDeniedError(reason)
        raise TooManyRedirectsError("it redirects too many times")

    def _throttle_request(self) -> None:
        """Sleep for the crawl delay. Raise `CrawlStoppedError` if a limit has been reached."""
        limits = self._limits
        crawl_delay = max(limits.delay_seconds, self.robots.crawl_delay(USER_AGENT) or 0)
        delay = crawl_delay if self._request_count else 0
        if self._request_count >= limits.max_requests:
            raise CrawlStoppedError(f"the limit of {limits.max_requests:,} requests was reached")
        if self._byte_count >= limits.max_bytes:
            raise CrawlStoppedError(f"the limit of {limits.max_bytes / 1e6:,.0f} MB was reached")
        if monotonic() + delay >= self._deadline:
            minutes = limits.max_seconds / 60
            raise CrawlStoppedError(f"the limit of {minutes:.0f} minutes was reached")
        self._request_count += 1
        sleep(delay)

    def _read_body(self, response: httpx2.Response) -> bytes:
        status_code = response.status_code
        retry_after = response.headers.get("Retry-After")
        content_type = response.headers.get("Content-Type", "").lower()
        if status_code == 429 or (status_code == 503 and retry_after is not None):
            detail = f", Retry-After={retry_after!r}" if retry_after else ""
            raise CrawlStoppedError(f"the crawl stopped at HTTP {status_code}{detail}")
        if status_code != 200:
            message = f"the site answered HTTP {status_code}"
            if status_code in (404, 410):
                raise DocumentExcludedError(message)
            is_refusal = 400 <= status_code < 500 and status_code != 408
            raise AccessDeniedError(message) if is_refusal else DocumentReadError(message)
        is_supported = not content_type or any(name in content_type for name in SUPPORTED_TYPES)
        if content_type.startswith("image/") or not is_supported:
            raise DocumentExcludedError(f"it is not a page but {content_type}")
        body, deadline = bytearray(), monotonic() + TIMEOUT_SECONDS
        for chunk in response.iter_bytes():
            body += chunk
            self._byte_count += len(chunk)
            if len(body) > MAX_DOCUMENT_BYTES:
                raise DocumentReadError(f"it is over {MAX_DOCUMENT_BYTES // 10**6} MB")
            if monotonic() > deadline:
                raise DocumentReadError(f"it took over {TIMEOUT_SECONDS} seconds to arrive")
        return bytes(body)
