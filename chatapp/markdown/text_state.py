"""Whether a text is complete, and whether an incomplete last line can be rendered."""

import re
from enum import Enum, auto

from .arithmetic import CURRENCY_SYMBOLS

MAX_HIDDEN_LINE_LENGTH = 2000


class TextState(Enum):
    """The state of the source text."""

    COMPLETE = auto()
    TRUNCATED = auto()  # It is incomplete, and no more text will arrive.
    STREAMING = auto()  # More text may arrive.


_CONTAINER_PREFIX = r"(?: [ \t>] | (?: [-+*] | \d{1,9}[.)] ) [ \t] )*+"
# A run of marker characters, such as a thematic break, or a code fence with its info string.
_MARKERS = r"[-+*_=\#~`|: \t]* | `{3,}+ [^`]* | ~{3} .*"

_SYNTAX_ONLY_LINE = re.compile(rf"{_CONTAINER_PREFIX} (?: {_MARKERS} )", re.VERBOSE)
_PARTIAL_FENCE = re.compile(r"[ \t>]*+(?:`*|~*)")
_AMBIGUOUS_LINE = re.compile(
    rf"""
    {_CONTAINER_PREFIX}
    (?: {_MARKERS}
      | \d{{1,9}} [.)]?                                    # a list item's number
      | (?<=[-+*]\ ) [A-Z\d.,{CURRENCY_SYMBOLS}]{{1,12}} \ ? [A-Z]{{0,3}}  # an amount after a sign
      | (?<=>) =? [{CURRENCY_SYMBOLS}]?                    # or after a greater-than sign
      | \[ [ xX] \] [ \t]* | \[ [^\]]{{0,20}} \]?          # a checkbox or a short label
      | \[ (?!\^) [^\]]+ \]: \s*+ \S*+ \s*+ (?: ["'(] .* )?  # a link definition
    )""",
    re.VERBOSE,
)


def is_last_line_hidden(line: str, text_state: TextState, *, in_code: bool) -> bool:
    """Return whether the unterminated `line` must be omitted from the output.

    A streaming line is hidden while its block type is ambiguous, and a truncated line if it
    contains only syntax.
    """
    if text_state is TextState.COMPLETE or len(line) > MAX_HIDDEN_LINE_LENGTH:
        return False
    if text_state is TextState.STREAMING:
        return bool(_AMBIGUOUS_LINE.fullmatch(line))
    return bool((_PARTIAL_FENCE if in_code else _SYNTAX_ONLY_LINE).fullmatch(line))
