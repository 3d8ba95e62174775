"""Converters from each supported format to an `Article`.

Each raises `DocumentExcludedError` for an unpublished or empty document, and `DocumentReadError`
or a parser's own exception for an invalid one.
"""

import re
from html import escape
from pathlib import PurePosixPath
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag

from chatapp.shop.help.article import (
    MAX_TITLE_LENGTH,
    Article,
    DocumentExcludedError,
    DocumentReadError,
    HtmlPage,
)
from chatapp.shop.help.ingestion import html
from chatapp.shop.help.ingestion.html import LinkRewriter
lazy from chatapp.shop.help.ingestion.pdf.reader import read_pdf
lazy from chatapp.shop.help.ingestion.word import read_word

MAX_DOCUMENT_BYTES = 100_000_000  # An illustrated manual. Markup has a lower limit.
MAX_ARTICLE_LENGTH = 3_000_000
NOINDEX = re.compile(r"\bnoindex\b|(^|,)\s*none\b", re.I)
_ARTICLE_URL = re.compile(r"(https?://[^\s/]|/(?![/\\]))\S*", re.I)


def convert_web_page(origin: str, page: BeautifulSoup, rewrite_link: LinkRewriter) -> Article:
    """Convert the main content of a complete web page."""
    if NOINDEX.search(html.get_robots_directives(page)):
        raise DocumentExcludedError("it is marked noindex")
    title, main = html.extract_main_content(page)
    return build_article(origin, title, main, rewrite_link)


def convert_supplied_page(page: HtmlPage, rewrite_link: LinkRewriter) -> Article:
    """Convert a page returned by a `Help.add_source` callback."""
    body = html.parse_html(page.html)
    return build_article(page.url, page.title, body, rewrite_link, get_url({"url": page.url}))


def convert_pdf(origin: str, data: bytes, rewrite_link: LinkRewriter) -> Article:
    """Convert the text layer of a PDF."""
    title, markup, omissions = read_pdf(data)
    if re.search(r"^(untitled|about:|microsoft word)|\.\w{3,4}$", title, re.I):
        title = ""  # A default that the authoring program generated.
    body = html.parse_html(markup)
    return build_article(origin, _replace_surrogates(title), body, rewrite_link, None, omissions)


def convert_word(origin: str, data: bytes, rewrite_link: LinkRewriter) -> Article:
    """Convert a .docx file, with its tracked changes accepted."""
    markup, omissions = read_word(data)
    body = html.parse_html(markup)
    heading = body.find("h1")
    title = heading.get_text() if heading else ""
    return build_article(origin, title, body, rewrite_link, None, omissions)


def get_text_field(fields: dict[str, object], key: str) -> str:
    value = fields.get(key, "")
    if isinstance(value, dict | list):
        raise DocumentReadError(f"its {key} is not text; put it in quotes")
    return _replace_surrogates(str(value)).strip()


def get_url(fields: dict[str, object]) -> str | None:
    if (url := get_text_field(fields, "url")) and not _ARTICLE_URL.fullmatch(url):
        raise DocumentReadError(f"its url {url!r} is not a link; start it with https:// or /")
    # Jekyll calls it `permalink`. One with a placeholder, such as /:title/, cannot be resolved.
    permalink = get_text_field(fields, "permalink")
    is_resolvable = _ARTICLE_URL.fullmatch(permalink) and "/:" not in permalink
    return url or (permalink if is_resolvable else None)


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which YAML and PDF can contain but UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


def parse_paragraphs(text: str) -> BeautifulSoup:
    blocks = (escape(block.strip()) for block in re.split(r"\n\s*\n", text))
    return html.parse_html("".join(f"<p>{block}</p>" for block in blocks).replace("\n", "<br>"))


def build_article(
    origin: str,
    title: str,
    body: Tag,
    rewrite_link: LinkRewriter,
    url: str | None = None,
    omissions: tuple[str, ...] = (),
) -> Article:
    markdown = html.convert_to_markdown(body, rewrite_link, title)
    if "\ufffd" in markdown:
        markdown = _mask_undecodable_words(markdown)
        omissions += ("some words have invalid characters, and were left out; check its encoding",)
    if not re.search(r"\w", markdown):
        raise DocumentExcludedError("; ".join(["it has no text", *omissions]))
    if len(markdown) > MAX_ARTICLE_LENGTH:
        raise DocumentReadError(f"it has over {MAX_ARTICLE_LENGTH:,} characters; split it")
    title = "" if "\ufffd" in title else title
    title = title.strip() or re.sub("[-_]+", " ", PurePosixPath(unquote(origin)).stem)
    title = " ".join(title.split())[:MAX_TITLE_LENGTH]
    return Article(origin, title, markdown, url, omissions=omissions)


def _mask_undecodable_words(markdown: str) -> str:
    """Replace each word that contains U+FFFD. Raise `DocumentReadError` if over a fifth do."""
    words = re.split(r"([\s|]+|[\u2e80-\u9fff])", markdown)  # CJK text has no spaces.
    if sum("\ufffd" in word for word in words) > len(words[::2]) / 5:
        raise DocumentReadError("much of its text has invalid characters; check its encoding")
    return "".join("(unreadable)" if "\ufffd" in word else word for word in words)
