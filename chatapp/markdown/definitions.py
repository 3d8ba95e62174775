"""Link reference definitions (`[label]: url`), and footnotes, which have similar syntax."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it.common.utils import normalizeReference, unescapeAll
from markdown_it.rules_inline import StateInline

from .links import normalize_url

# Maps each label to its `href` and `title`, in the format of markdown-it's `env["references"]`.
type Definitions = dict[str, dict[str, str]]

_DEFINITION = re.compile(
    r"""
    \[ (?! \^ | \s*\] ) (?P<label> (?: [^\[\]\\] | \\. ){1,999}+ ) \]: \s*+
    (?: < (?P<bracketed> [^<>\n]*+ ) > | (?P<bare> [^\s<] \S*+ ) )
    (?: \s++ (?P<title> " (?: [^"\\] | \\. )*+ " | ' (?: [^'\\] | \\. )*+ ' | \( [^()]*+ \) ) )?
    [ \t]*+ (?: \n | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)
# Excludes `[Tracking]: 1Z999` and `[Due]: 12/05/2027`, whose values are not URLs.
_URL_LIKE = re.compile(
    r"[a-z]+:|\.{0,2}/|#[^\W\d]|www\.|[\w./-]+\.(?:md|html?|pdf|jpg|png)\b", re.I
)
FOOTNOTE_DEFINITION = re.compile(r"\[\^([\w-]{1,30})\]:")
_FOOTNOTE = re.compile(rf"{FOOTNOTE_DEFINITION.pattern}?")


class ReferenceTable(NamedTuple):
    """The definitions that links resolve against. More may follow unless `is_complete`."""

    definitions: Definitions
    is_complete: bool


class Definition(NamedTuple):
    """One definition, with its `start` and `end` offsets in its paragraph."""

    label: str
    link: dict[str, str]
    start: int
    end: int


def parse_leading_definitions(text: str) -> Iterator[Definition]:
    """Yield the definitions at the start of the paragraph `text` whose value is a URL."""
    end = 0
    while match := _DEFINITION.match(text, end):
        end = match.end()
        url = unescapeAll(match["bare"] or match["bracketed"])
        if not match["bare"] or _URL_LIKE.match(url):
            title = unescapeAll((match["title"] or "")[1:-1])
            link = {"href": normalize_url(url), "title": title}
            yield Definition(normalizeReference(match["label"]), link, match.start(), end)


def parse_footnote(state: StateInline, silent: bool) -> bool:
    """Tokenize `[^1]` as a superscript (an inline rule). The footnote's text is not moved."""
    match = not silent and _FOOTNOTE.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    is_at_line_start = state.src[state.pos - 1 : state.pos] in ("", "\n")
    state.push("footnote", "sup", 0).content = f"[{match[1]}]"
    state.pos = match.end() if is_at_line_start else match.end(1) + 1
    return True
