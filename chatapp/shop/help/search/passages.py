"""Splits an article into the passages that are indexed and sent to the model."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from chatapp.shop.help.article import MAX_TITLE_LENGTH, Article

MAX_PASSAGE_LENGTH = 1200
_SEPARATORS = ("\n\n", "\n", ". ", "。", " ")  # In order of preference.
_TRAILING_TABLE_HEADER = re.compile(r"^\|.{,300}\n\|[-:| ]{,300}\n(?=(?:\|.*\n?)+\Z)", re.M)


def split_passages(article: Article) -> Iterator[tuple[str, str]]:
    """Yield `(heading, text)` for each passage. The heading is empty directly under the title."""
    pending_headings: list[str] = []  # A heading with no text is joined to the next one.
    for heading, section in _split_sections(article.markdown):
        if heading and heading != article.title:
            pending_headings.append(heading)
        if chunks := split_markdown(section, MAX_PASSAGE_LENGTH):
            yield from ((" › ".join(pending_headings[-3:]), chunk) for chunk in chunks)
            pending_headings = []
    if pending_headings:
        yield "", "\n".join(pending_headings)[:MAX_PASSAGE_LENGTH]


def split_markdown(text: str, max_length: int) -> list[str]:
    """Split `text` into chunks of up to `max_length`, at paragraphs, lines, sentences or words."""
    chunks, start, table_header = [], 0, ""
    while start < len(text):
        end = limit = start + max_length - len(table_header)
        if limit < len(text):
            min_end = start + max_length // 3
            boundaries = (text.rfind(separator, min_end, limit) + 1 for separator in _SEPARATORS)
            end = next(filter(None, boundaries), limit)
        chunks.append(chunk := table_header + text[start:end].strip())
        # Repeat the header of a table that continues, because its rows are meaningless without it.
        match = _TRAILING_TABLE_HEADER.search(chunk) if text.startswith("|", end) else None
        start, table_header = end, match[0] if match else ""
    return [chunk for chunk in chunks if chunk]


def _split_sections(markdown: str) -> Iterator[tuple[str, str]]:
    """Yield `(heading, text)` for each section, starting with the text before any heading."""
    lines, tokens = markdown.split("\n"), MarkdownIt().parse(markdown)
    heading, start = "", 0
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield heading, "\n".join(lines[start : token.map[0]])
            heading_text = "".join(child.content for child in tokens[index + 1].children or [])
            heading, start = heading_text[:MAX_TITLE_LENGTH], token.map[1]
    yield heading, "\n".join(lines[start:])
