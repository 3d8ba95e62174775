"""Main-content extraction, and conversion of HTML to plain Markdown."""

import re
from collections.abc import Callable
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter
from w3lib.encoding import html_to_unicode

from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion.html_inline import move_edge_spaces, rewrite_raised_text
from chatapp.shop.help.ingestion.html_overlays import (
    find_title_heading,
    is_anchored_section,
    normalize_text,
    remove_overlays,
)
from chatapp.shop.help.ingestion.html_tables import flatten_table
from chatapp.shop.help.ingestion.html_widgets import (
    SCREEN_READER_SELECTOR,
    create_tag,
    expand_widgets,
    extract_faq_entries,
    get_names,
)
from chatapp.shop.help.links import quote_url

# Maps an `href` to the target to store, or to None to drop the link.
type LinkRewriter = Callable[[str], str | None]

MAX_MARKUP_BYTES = 20_000_000
_NON_TEXT_SELECTOR = (
    "script, style, template, noscript, svg, canvas, iframe, object, video, audio, select"
)
_BOILERPLATE_SELECTOR = (
    "nav, dialog, textarea, [role=navigation], [role=banner], [role=contentinfo], [role=search],"
    " [role=dialog], [role=menu], [role=complementary], .headerlink, .hash-link,"
    f" {SCREEN_READER_SELECTOR}"
)
# The classes and ids that themes give to boilerplate, for pages without semantic markup.
_BOILERPLATE_NAME = re.compile(
    r"((site|main|top|page)[-_]?)?(nav|navbar|navigation|breadcrumbs?|sidebar|toc|skip-link)"
    r"|cookies?[-_]?(banner|bar|notice|consent|popup)|comments|share|social|newsletter",
    re.I,
)
# These indicate boilerplate only in a page that has no main element.
_LAYOUT_NAME = re.compile(r"(.*[-_])?(header|footer|menu|masthead|topbar|announcement-bar)", re.I)
_MAIN_NAME = re.compile(r"^(main([-_]?content)?|((page|site)[-_]?)?content)$", re.I)
_DELIMITERS_BY_ALIGNMENT = frozendict(center=":-:", right="--:")
_SAFE_URL = re.compile(r"(https?|mailto|tel|article):|/", re.I)


def parse_html(html: str | bytes, encoding: str | None = None) -> BeautifulSoup:
    """Parse `html`. Bytes are decoded as in a browser, with `encoding` as the HTTP charset."""
    check_markup_size(html)
    return BeautifulSoup(decode_text(html, encoding) if isinstance(html, bytes) else html, "lxml")


def decode_text(data: bytes, encoding: str | None) -> str:
    """Decode `data` as a browser does, with `encoding` as the HTTP charset."""
    return html_to_unicode(encoding and f"text/html; charset={encoding}", data)[1]


def check_markup_size(markup: str | bytes) -> None:
    """Raise `DocumentReadError` if `markup` is longer than `MAX_MARKUP_BYTES`."""
    if len(markup) > MAX_MARKUP_BYTES:
        raise DocumentReadError(f"it is over {MAX_MARKUP_BYTES // 10**6} MB")


def get_robots_directives(page: BeautifulSoup) -> str:
    """Return the content of the robots meta tags, such as "noindex, follow"."""
    tags = page.select("meta[name=robots i], meta[name=chatapp i]")
    return ",".join(str(tag.get("content", "")) for tag in tags)


def extract_main_content(page: BeautifulSoup) -> tuple[str, Tag]:
    """Return the title and the main element, with the boilerplate removed. Mutates `page`."""
    document_title = page.title.get_text() if page.title else ""
    faq_entries = extract_faq_entries(page)
    remove_overlays(page, document_title)
    explicit_main = _find_main_element(page)
    main = explicit_main or page.body or page.new_tag("div")
    expand_widgets(main)
    for tag in main.select(f"{_NON_TEXT_SELECTOR}, {_BOILERPLATE_SELECTOR}"):
        tag.decompose()
    is_inside_main, page_length = explicit_main is not None, len(main.get_text())
    for tag in main.find_all(True):
        if not tag.decomposed and _is_boilerplate(tag, is_inside_main, page_length):
            tag.decompose()
    _append_faq_entries(main, faq_entries)
    heading = find_title_heading(main, document_title) or main.find("h1")
    return " ".join(((heading and heading.get_text()) or document_title).split()), main


def _find_main_element(page: BeautifulSoup) -> Tag | None:
    if main := page.select_one("main, [role=main]"):
        return main
    if len(articles := page.select("article")) == 1:
        return articles[0]
    # Themes name many blocks "content", so it must have the heading and nearly all of the prose.
    for tag in page.find_all(id=_MAIN_NAME):
        is_content = tag.h1 and not tag.find(["header", "footer"])
        if is_content and _measure_prose(tag) > 0.8 * _measure_prose(page):
            return tag
    return None


def _measure_prose(root: Tag) -> int:
    return sum(len(tag.get_text()) for tag in root.select("p:not(footer p), td, dd"))


def _append_faq_entries(main: Tag, entries: list[tuple[str, Tag]]) -> None:
    """Append the `entries` whose question and answer are not both in the text of `main`."""
    text = normalize_text(main.get_text()) if entries else ""
    for question, answer in entries:
        if not all(normalize_text(part) in text for part in (question, answer.get_text())):
            main.extend([create_tag("h3", question), answer])


def _is_boilerplate(tag: Tag, is_inside_main: bool, page_length: int) -> bool:
    names = get_names(tag)
    is_container = tag.name in ("div", "section", "aside", "ul")
    if is_container and any(map(_BOILERPLATE_NAME.fullmatch, names)):
        return not (tag.find("h1") or (tag.name == "section" and is_anchored_section(tag)))
    if is_inside_main:
        return tag.name == "footer" or (tag.name == "aside" and _has_high_link_density(tag))
    if tag.name in ("header", "footer", "aside") or any(map(_LAYOUT_NAME.fullmatch, names)):
        # An accordion's headers have no links, and a whole page's wrapper may be "has-menu".
        is_footer = "footer" in f"{tag.name} {names}".lower()
        is_wrapper = tag.find("h1") and tag.find("p") and len(tag.get_text()) > page_length / 2
        return not is_wrapper and (is_footer or tag.select_one("a:not([href^='#'])") is not None)
    is_block = tag.name in ("div", "ul", "td") and not tag.find(["h1", "p"])
    return is_block and len(tag.find_all("a", limit=2)) > 1 and _has_high_link_density(tag)


def _has_high_link_density(tag: Tag) -> bool:
    link_text_length = sum(len(link.get_text(strip=True)) for link in tag.find_all("a"))
    return link_text_length > len(tag.get_text(strip=True)) * 0.8


def convert_to_markdown(element: Tag, rewrite_link: LinkRewriter, title: str = "") -> str:
    """Convert `element`, dropping images and a first heading that equals `title`. Mutates it."""
    expand_widgets(element)
    for tag in element.select(f"{_NON_TEXT_SELECTOR}, img"):
        tag.decompose()
    rewrite_raised_text(element)
    move_edge_spaces(element)
    for table in element.find_all("table"):
        flatten_table(table)
    for button in element.find_all("button"):
        button.insert_after(" ")
    heading = element.find(["h1", "h2", "h3"])
    if heading and heading.get_text().split() == title.split():
        heading.decompose()
    for link in element.find_all("a"):
        link.attrs = _build_link_attributes(str(link.get("href", "")).strip(), rewrite_link)
    for question in element.find_all(["summary", "dt"]):
        question.name = "div" if question.find(["h2", "h3", "h4"]) else "h3"
    for answer in element.find_all("dd"):
        answer.name = "div"
    markdown = _Converter(
        heading_style="ATX",
        bullets="-",
        autolinks=False,
        table_infer_header=True,
        wrap_width=None,
        wrap=True,
    ).convert_soup(element)
    return re.sub(r"(?:  )?\n(?:[ \xa0]*\n)+", "\n\n", markdown).strip()


def _build_link_attributes(href: str, rewrite_link: LinkRewriter) -> Any:
    try:
        url = rewrite_link(href) if href else None
    except ValueError:  # A malformed URL.
        return {}
    if not (url and _SAFE_URL.match(url)):
        return {}
    return {"href": quote_url(url)}


class _Converter(MarkdownConverter):
    def convert_table(self, table: Tag, text: str, parent_tags: set[str]) -> str:
        """Preserve column alignment, which markdownify drops."""
        styles = (str(cell.get("style", "")) for cell in table.select("thead th"))
        alignments = (style.removeprefix("text-align:") for style in styles)
        delimiters = (_DELIMITERS_BY_ALIGNMENT.get(alignment, "---") for alignment in alignments)
        markdown = re.sub(r"(?<=\| )---(?= \|)", lambda _: next(delimiters, "---"), text.strip())
        return f"\n\n{markdown}\n\n"

    def convert_a(self, link: Tag, text: str, parent_tags: set[str]) -> str:
        """Preserve the spaces around a link without a target, which markdownify strips."""
        if not link.get("href"):
            return text
        return str(super().convert_a(link, text, parent_tags))  # type: ignore[misc]

    def escape(self, text: str, parent_tags: set[str]) -> str:
        """Escape Markdown syntax with as few backslashes as possible, since the model reads it."""
        text = re.sub(r"[\\*`\[\]]|(?<!\w)_|_(?!\w)|~(?=~)", r"\\\g<0>", text)
        text = re.sub(r"^(\s*)(#+ |[>+-] )", r"\1\\\2", text)
        return text.replace("|", r"\|") if parent_tags & {"td", "th"} else text
