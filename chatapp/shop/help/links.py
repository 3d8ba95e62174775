"""Links between article files.

A link to another file is stored as `article:PATH`, and resolved to a URL only when it is rendered.
An article therefore needs no reconversion when its link target is moved or deleted.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from urllib.parse import quote, unquote, urlsplit

_EXTENSION = re.compile(r"\.(md|markdown|mdx|html?|txt|pdf|docx)\Z", re.I)
_INDEX_PAGE = re.compile(r"/(_?index|readme)\Z", re.I)
_ARTICLE_LINK = re.compile(r"(?:\[((?:\\.|[^\[\]\\])*))?\]\(article:([^\s)]*)\)")


def strip_extension(path: str) -> str:
    """Return `path` without the extension of a supported format."""
    return _EXTENSION.sub("", path)


def get_basename(slug: str) -> str:
    """Return the last segment of `slug`, casefolded. An index page takes its directory's name."""
    return posixpath.basename(_INDEX_PAGE.sub("", slug)).casefold()


def rewrite_file_link(slug: str, href: str) -> str | None:
    """Return the target to store for `href` in the file `slug`, or None to keep only the label."""
    parts = urlsplit(href)
    if parts.scheme or parts.netloc:
        return href
    if href.startswith("/") and not parts.path.endswith((".md", ".mdx")):
        return href  # A page of the store.
    path = posixpath.normpath(posixpath.join("/", posixpath.dirname(slug), unquote(parts.path)))
    return f"article:{quote(strip_extension(path).lstrip('/'))}" if parts.path else None


def resolve_links(
    markdown: str,
    find_by_basename: Callable[[str], Sequence[tuple[str, str | None]]],
    base_path: str,
) -> str:
    """Replace each `article:` link with a URL, or with its label if the target does not exist.

    `find_by_basename` returns the `(slug, url)` of every article with a given basename.
    """

    def resolve_link(match: re.Match[str]) -> str:
        label, target = match[1], unquote(match[2])
        candidates = find_by_basename(get_basename(target))
        exact_matches = [
            (slug, url) for slug, url in candidates if target in (slug, _INDEX_PAGE.sub("", slug))
        ]
        # Site generators also resolve a link to a file in another directory, if its name is unique.
        if label is None or not (exact_matches or len(candidates) == 1):
            return label or ""
        slug, url = (exact_matches or candidates)[0]
        return f"[{label}]({build_article_url(slug, url, base_path)})"

    return _ARTICLE_LINK.sub(resolve_link, markdown)


def build_article_url(slug: str, url: str | None, base_path: str) -> str:
    """Return `url`, or else the hosted page under `base_path`, quoted for a Markdown link."""
    return quote_url(url) if url else base_path + quote(slug)


def quote_url(url: str) -> str:
    """Percent-encode the spaces and brackets that would terminate a Markdown link."""
    return quote(url, safe="/:?#@!$&'+,;=%~")
