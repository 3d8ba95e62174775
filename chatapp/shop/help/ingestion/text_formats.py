"""Converters for the formats that can have front matter. They raise as those in `formats` do."""

import io
import re

from chatapp.shop.help.article import Article
from chatapp.shop.help.ingestion import html, markup
from chatapp.shop.help.ingestion.formats import (
    build_article,
    convert_web_page,
    get_text_field,
    get_url,
    parse_paragraphs,
)
from chatapp.shop.help.ingestion.html import LinkRewriter


def convert_markdown(origin: str, data: bytes, rewrite_link: LinkRewriter) -> Article:
    """Convert Markdown or MDX, with optional front matter."""
    fields, body = _parse_document(data)
    body = body if body.strip() else "".join(markup.extract_faq_entries(fields))
    page = html.parse_html(markup.render_markdown(body, is_mdx=origin.lower().endswith(".mdx")))
    heading = page.find(re.compile("^h[1-6]$"))
    title = get_text_field(fields, "title") or (heading.get_text() if heading else "")
    return build_article(origin, title, page, rewrite_link, get_url(fields))


def convert_html(origin: str, data: bytes, rewrite_link: LinkRewriter) -> Article:
    """Convert an HTML file, with optional front matter as in Jekyll and Hugo."""
    text = markup.strip_leading_comments(data.decode("utf-8-sig", "replace"))
    if not text.lstrip().startswith(("---", "+++")):
        return convert_web_page(origin, html.parse_html(data), rewrite_link)
    fields, body = _parse_document(data)
    page_title, main = html.extract_main_content(html.parse_html(markup.strip_template_tags(body)))
    title = get_text_field(fields, "title") or page_title
    return build_article(origin, title, main, rewrite_link, get_url(fields))


def convert_text(origin: str, data: bytes, rewrite_link: LinkRewriter) -> Article:
    """Convert plain text, preserving its line breaks."""
    fields, body = _parse_document(data)
    title = get_text_field(fields, "title")
    return build_article(origin, title, parse_paragraphs(body), rewrite_link, get_url(fields))


def _parse_document(data: bytes) -> tuple[dict[str, object], str]:
    """Return the front matter and the body. `publication` decides whether it is published."""
    html.check_markup_size(data)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    if "\0" in text:
        raise UnicodeError  # UTF-16 or binary data.
    return markup.split_front_matter(text)
