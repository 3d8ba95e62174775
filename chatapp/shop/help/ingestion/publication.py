"""Decides from a file's front matter whether and when it is published. In doubt, it is not."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from chatapp.shop.help.article import DocumentExcludedError, DocumentReadError
from chatapp.shop.help.ingestion import markup

type Field = tuple[str, object]

TEXT_EXTENSIONS = frozenset({".md", ".markdown", ".mdx", ".txt", ".html", ".htm"})
# Lowercase, without "-" and "_". Hugo also accepts a date as the value of `published`.
_START_KEYS = frozenset({"publishdate", "pubdate", "published", "publishat", "publishedat"})
_END_KEYS = frozenset({"expirydate", "unpublishdate", "expirationdate", "expires", "expiresat"})

_CODE_FENCE = re.compile(r"^ *(```|~~~).*?^ *\1", re.S | re.M)
_DELIMITER = re.compile(r"^[ \t]*(?:[-+;=\u2013\u2014]{2,}[ \t]*\w*|[\u2013\u2014])[ \t]*$", re.M)
# A field in any syntax. Its value must be one word or a date, which prose rarely is.
_LOOSE_FIELD = re.compile(
    r"""(?:^|[{,]|<!--|^-{3})[^\S\n]*["']?([\w-]+)["']?[^\S\n]*[:=\uff1a][^\S\n]*["']?"""
    r"""(true|false|yes|no|on|off|[01]|draft|private|\d{4}-\d\d-\d\d(?:[T ]\d[\d:.+Z-]*)?)"""
    r"""["']?[^\S\n]*(?=$|[;}#]|--|,\s*(?:$|["'}]|[\w-]+ *[:=]))""",
    re.I | re.M,
)


class PublicationPeriod(NamedTuple):
    """Unix times. The document is published from `start`, and until just before `end`."""

    start: float = -math.inf
    end: float = math.inf


def parse_publication_period(path: str, data: bytes) -> PublicationPeriod:
    """Return the period in which the text file `data` is published.

    Raise `DocumentExcludedError` if it is marked as unpublished, or if a date is invalid. This
    also applies to a file that cannot be converted, whose previous version would otherwise be kept.
    """
    text = re.sub(r"\r\n?", "\n", re.sub("[\0\ufeff]", "", data.decode(errors="ignore")))
    is_html = path.lower().endswith((".html", ".htm"))
    if is_html and not re.search(r"^\s*(---|\+\+\+)", text[:2000], re.M):
        return PublicationPeriod()
    start_times: list[float] = []
    end_times: list[float] = []
    default_start = -math.inf
    if "/_posts/" in path:  # Jekyll dates a post by its file name.
        default_start = _parse_time(PurePosixPath(path).name[:10]) or default_start
    for key, value in _iter_fields(text):
        normalized_key = markup.normalize_key(key)
        if normalized_key == "published" and (start_time := _parse_time(value)):
            start_times.append(start_time)
        elif flag := markup.find_unpublished_flag({key: value}):
            raise DocumentExcludedError(f"it is marked {flag}")
        elif normalized_key == "date":
            default_start = _parse_time(value) or default_start
        elif normalized_key in (_START_KEYS | _END_KEYS) - {"published"} and value:
            if (field_time := _parse_time(value)) is None:
                raise DocumentExcludedError(f"its {key} {value!r} is not a date like 2030-12-31")
            (start_times if normalized_key in _START_KEYS else end_times).append(field_time)
    return PublicationPeriod(
        max(start_times, default=default_start), min(end_times, default=math.inf)
    )


def _iter_fields(text: str) -> Iterator[Field]:
    """Yield the fields of the front matter, and of whatever may have been meant as front matter."""
    try:
        fields, body = markup.split_front_matter(text)
    except DocumentReadError, ValueError:
        yield from _scan_fields(text)
        return
    if not fields:
        yield from _scan_fields(_extract_header(text))
        return
    yield from fields.items()
    for key in ("params", "extra"):  # Where Hugo and Zola keep custom fields.
        if isinstance(custom_fields := fields.get(key), dict):
            yield from custom_fields.items()
    # YAML overwrites a repeated key, and joins an indented "draft:true" to the previous value.
    header = text[: len(text) - len(body)]
    for line in re.findall(r"^(?:[\w-]+:.*|[ \t]+[\w-]+(?::\S| *=).*)$", header, re.M):
        if match := _LOOSE_FIELD.match(line):
            yield match[1], match[2]
    if _DELIMITER.match(body := body.lstrip()):  # A second block.
        yield from _scan_fields(_extract_header(body))


def _extract_header(text: str) -> str:
    """Return the first paragraph of `text`, or all up to the paragraph of its second delimiter."""
    text = _CODE_FENCE.sub("", text)
    content_start = len(text) - len(markup.strip_leading_comments(text).lstrip())
    delimiter_ends = [match.end() for match in _DELIMITER.finditer(text)][:2]
    paragraph_end = re.compile(r"\n\s*\n").search(text, max([content_start, *delimiter_ends]))
    return text[: paragraph_end.start()] if paragraph_end else text


def _scan_fields(text: str) -> Iterable[Field]:
    return _LOOSE_FIELD.findall(re.sub(r"(?m)^[ \t]*#.*", "", text))


def _parse_time(value: object) -> float | None:
    """Return the Unix time of an ISO 8601 `value`, which defaults to UTC, or None if invalid."""
    with suppress(ValueError, OverflowError):
        parsed = datetime.fromisoformat(re.sub(r" +(?=[+-]\d|Z$)| UTC$", "", str(value).strip()))
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return None
