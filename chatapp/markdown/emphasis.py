"""Flanking rules that decide where `*`, `_` and `~~` are emphasis delimiters."""

import re
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Scanned
from markdown_it.utils import EnvType

from .text_state import TextState

# Latin, Greek, Cyrillic and Hangul: scripts in which intraword emphasis is rare.
LETTER = r"[A-Za-z\u00c0-\u024f\u0370-\u052f\uac00-\ud7af]"

_NON_DELIMITER = re.compile(
    r"""
      (?<=[^\W_]|[)%]) \*\d | (?<=\d["'”’″]) \*\d | (?<=\d) \*[($€£]  # 20cm*30cm, 3*(1+2)
    | (?<=\b[A-Z]) \*[A-Z]\b                                        # L*W*H
    | \*{4,}+[\d-] | (?<=-) \*{4} | (?<=[\d*]-) \*{3}               # ****-****-4242
    | \*{3,}+@ | (?<=[A-Za-z0-9]) \*++ [A-Za-z0-9.*]{0,64}+ @       # j***n@mail.example
    | (?<=["'“‘]) [*_] ["'”’]                                       # marked "*"
    """,
    re.VERBOSE,
)
_NON_OPENER = re.compile(
    rf"""
      (?<={LETTER}) \* {LETTER} [^\s*]{{0,64}}+ (?!\*)              # price*count
    | \*{{3}}- | (?<=-) \*\*-                                       # ***-**-1234
    """,
    re.VERBOSE,
)
_UNLIKELY_OPENER = re.compile(
    rf"""
      (?<={LETTER}|[\d)\]]) (?: \*[^*] | \*\*\d | \*{{3}} )         # (a+b)*c, x**2
    | [*_][.,;:/)] | \*{{4}} | _{{4}} | ~{{3}} | \*{{3}}\d{{4}}     # *.csv, ____, ***1234
    | \*\d | _[^_]                                                  # *67, _id
    """,
    re.VERBOSE,
)
# In truncated text, an asterisk that is still unmatched after a full sentence is a footnote mark.
_FOOTNOTE_ASTERISK = re.compile(r"\*[^*]{1,300}?(?:[.!?](?:\s|\Z)|[。\n])")


class EmphasisState(StateInline):
    """Adjusts CommonMark's flanking rules, and records the openers that expect a closer."""

    def __init__(self, src: str, md: MarkdownIt, env: EnvType) -> None:
        super().__init__(src, md, env, [])
        self.opener_indexes: set[int] = set()  # Indexes into `tokens`.

    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        can_open, can_close, length = super().scanDelims(start, canSplitWord)
        previous_char = self.src[start - 1] if start else " "
        next_char = self.src[start + length] if start + length < self.posMax else " "
        if _NON_DELIMITER.match(self.src, start):
            can_open = can_close = False
        elif canSplitWord and (_is_cjk(previous_char) or _is_cjk(next_char)):
            # CJK scripts have no space between punctuation and the next word.
            can_open, can_close = not next_char.isspace(), not previous_char.isspace()
        elif previous_char == ":" and canSplitWord and length == 2:  # **Order:**1001
            can_close = True
        can_open = can_open and not _NON_OPENER.match(self.src, start)

        if can_open and self._is_closer_expected(start):
            first_index = len(self.tokens) + bool(self.pending)
            token_count = length // 2 if self.src[start] == "~" else length
            self.opener_indexes.update(range(first_index, first_index + token_count))
        return Scanned(can_open, can_close, length)

    def _is_closer_expected(self, start: int) -> bool:
        text_state = self.env["text_state"]
        if text_state is TextState.COMPLETE or _UNLIKELY_OPENER.match(self.src, start):
            return False
        return text_state is TextState.STREAMING or not _FOOTNOTE_ASTERISK.match(self.src, start)


def _is_cjk(character: str) -> bool:
    return east_asian_width(character) in ("W", "F", "H")
