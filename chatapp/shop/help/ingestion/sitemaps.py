"""Parses sitemaps in XML or plain text, optionally gzipped."""

import gzip
import io
import re

from bs4 import BeautifulSoup

SITEMAP_EXTENSIONS = (".xml", ".gz", ".txt")
MAX_SITEMAP_BYTES = 50_000_000  # The sitemap protocol's limit, after decompression.
_XML_ROOT = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")
_URL = re.compile(r"https?://\S+", re.I)


def parse_sitemap(body: bytes) -> list[str] | None:
    """Return the URLs in a sitemap or sitemap index, or None if `body` is neither."""
    if body.startswith(b"\x1f\x8b"):
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_SITEMAP_BYTES)
    if _XML_ROOT.search(body[:2000]):
        entries = BeautifulSoup(body, "xml").find_all(["url", "sitemap"])
        return [loc.get_text().strip() for entry in entries if (loc := entry.find("loc"))]
    lines = map(str.strip, body.decode("utf-8-sig", "replace").splitlines())
    urls = [line for line in lines if line and not line.startswith("#")]
    return urls if urls and all(map(_URL.fullmatch, urls)) else None
