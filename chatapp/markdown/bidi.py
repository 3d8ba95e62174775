"""Bidirectional text: direction detection, and isolation of numbers in right-to-left text."""

import re
from functools import lru_cache
from typing import Literal

from .arithmetic import CURRENCY_SYMBOLS
from .tree import Children, Node, escape_html, extend_children, render_html

# Hebrew, Arabic and adjacent Unicode blocks, excluding the Arabic and Persian digits.
RTL_LETTERS = r"\u05d0-\u05f2\u0620-\u065f\u066e-\u06d5\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
RTL_LETTER = re.compile(f"[{RTL_LETTERS}]")

_LETTER = re.compile(r"[^\W\d_]")
# Code, URLs, emails and part numbers are the same in every language, so detection ignores them.
_NOT_PROSE = re.compile(r"`[^`\n]{1,200}`|\]\([^\s)]{0,2000}|(?<![!-~])(?=[!-~]*?[\d@/])[!-~]++")
_WORD = re.compile(r"[^\W\d_]\S*")

SIGNS = r"+\u00b1\u2212\u2013\-"
# After most characters, a hyphen is no minus: it joins a range, a code or a Hebrew prefix.
_MINUS = rf"""
    (?: (?<! [^\s(\[«"“:،=~\u0640\u061c\u200e\u200f] ) | (?<=\b\u0648) )
    [{SIGNS}] (?<!\+) [{CURRENCY_SYMBOLS}]?"""
_SEPARATORS = r".,:/\u066b\u066c"
_SPACES = r" \u00a0\u202f"
_GROUP = rf"(?: [A-Z\d]++ (?: [{_SEPARATORS}] \d++ )*+ (?![a-z]) | \( \d++ \) )"
_DEGREES = rf"[{_SPACES}]? (?: °[CF] (?![a-z]) | [℃℉] )"
_UNIT = rf"""
    (?: {_DEGREES} (?: [/\u2013-] [{SIGNS}]? [\d.,]++ {_DEGREES} )?
      | [%\u066a] | °(?!\w) )"""
_NEGATIVE_QUANTITY = rf"{_MINUS} \d [\d{_SEPARATORS}]*+ (?<=\d) [a-z] [A-Za-z]{{0,3}}+ (?!\w)"
# The lookahead rejects most positions in one step.
_NUMBER_START = rf"(?=[{SIGNS}\#(A-Z\d])"
_GROUPED_NUMBER = re.compile(
    rf"""{_NUMBER_START}
    (?: (?: (?<![A-Za-z\d]) [+#]? | {_MINUS} (?=\d) )
        {_GROUP} (?: [{_SPACES}\u2011\u2013-]? {_GROUP} )*+ {_UNIT}?
      | {_NEGATIVE_QUANTITY} )""",
    re.VERBOSE,
)
_DIGIT = re.compile(r"\d")
_RANGE = re.compile(r"\d{1,3}[\u2013-]\d{1,3}[%\u066a°]?")
_SINGLE_GROUP = re.compile(rf"[#(]?[A-Z\d{_SEPARATORS}]+\)?[%\u066a°]?")
_TRAILING_NUMBER = re.compile(
    rf"""{_NUMBER_START}
    (?: (?: (?<![A-Za-z\d]) [+#(A-Z\d] | {_MINUS} (?!\ ) )
        [A-Z\d(){_SEPARATORS}{_SPACES}{SIGNS}\u2011%\u066a°℃℉]*+
      | {_NEGATIVE_QUANTITY} \s*+
    ) \Z""",
    re.VERBOSE,
)
_MAX_NUMBER_LENGTH = 48


def direction(text: str) -> Literal["ltr", "rtl"]:
    """Return the direction of the majority of the words in `text`, or "ltr" if it has none."""
    if not RTL_LETTER.search(text):
        return "ltr"
    words = _WORD.findall(_NOT_PROSE.sub(" ", text))
    rtl_word_count = sum(1 for word in words if RTL_LETTER.search(word))
    # A tie is "rtl", because Arabic quotes Latin names far more often than the reverse.
    return "rtl" if 2 * rtl_word_count >= len(words) else "ltr"


def plain_html(text: str) -> str:
    """Escape `text` as HTML. If it has right-to-left letters, isolate its numbers."""
    return render_html(isolate_numbers(text)) if RTL_LETTER.search(text) else escape_html(text)


@lru_cache(maxsize=16)  # A streaming block passes the same `text` in many frames.
def format_dir_attribute(text: str) -> str:
    """Return a block's `dir` attribute: `auto` if `text` starts with, and is mostly, LTR words."""
    if direction(text) == "rtl":
        return ' dir="rtl"'
    first_letter = _LETTER.search(text)
    return ' dir="ltr"' if first_letter and RTL_LETTER.match(first_letter[0]) else ' dir="auto"'


def isolate_numbers(text: str) -> Children:
    """Escape `text`, and wrap each grouped or signed number, or temperature, in a `<bdo>`."""
    children: Children = []
    end = 0
    for match in _GROUPED_NUMBER.finditer(text):
        number = match[0]
        # A range such as 3-5 is read in the direction of its sentence.
        if _DIGIT.search(number) and not (
            _SINGLE_GROUP.fullmatch(number) or _RANGE.fullmatch(number)
        ):
            # In a <bdi>, groups of Arabic digits would still be ordered right to left.
            isolated_number = Node("bdo", ' dir="ltr"', [number])
            extend_children(children, [escape_html(text[end : match.start()]), isolated_number])
            end = match.end()
    extend_children(children, [escape_html(text[end:])])
    return children


def strip_trailing_number(text: str) -> str:
    """Return `text` without a trailing number, to which the next delta could add a group."""
    match = _TRAILING_NUMBER.search(text, max(len(text) - _MAX_NUMBER_LENGTH, 0))
    return text[: match.start()] if match else text
