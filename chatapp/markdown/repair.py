"""Inline rules for incomplete text: hide an ambiguous suffix, and close likely openers.

They run inside the tokenizer, so they never mistake a code span or an escape for a delimiter.
"""

import re

from markdown_it.common.utils import normalizeReference
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline

from .bare_urls import URL_REMAINDER, URL_START
from .emphasis import LETTER, EmphasisState
from .links import MAX_URL_LENGTH
from .text_state import TextState

# Brackets enclose a link label or literal text. A short label is hidden until that is known.
MAX_HIDDEN_LABEL_LENGTH = 20
MAX_UNCLOSED_LABEL_LENGTH = 300

URL_PREFIX = r"(?<![A-Za-z0-9])(?:h|ht|htt|https?(?::/?)?|w{1,3})\Z"

_TRAILING_DELIMITER = re.compile(r"(?:[*_~]{1,8}|\\|<[bB][rR] ?/?)\Z")
_TRAILING_URL_OR_EMAIL = re.compile(
    rf"""
    (?: < [a-z]+ : [^\s<>]{{0,{MAX_URL_LENGTH}}}
      | (?<=\w) @ [A-Za-z0-9.-]{{0,64}}
      | {URL_PREFIX} | {URL_START} (?= (?s:.){{0,{MAX_URL_LENGTH}}}+ \Z ) {URL_REMAINDER}
        (?: (?<=[?&]) \w{{1,64}}+ )?  # A query key, whose `=` may follow.
    ) \Z""",
    re.VERBOSE,
)
_AMBIGUOUS_SUFFIX = re.compile(
    rf"""
    (?: (?<!\w) !                                        # an image
      | (?<={LETTER}) \* {LETTER} (?:{LETTER}|\*){{0,32}}  # un*believ*able, or a*b
      | \*{{3}} \d{{1,3}}                                # ***30 days***, or ***1234
      | (?<![\w*)]) \* \d [^*\n]{{0,30}}+ \**            # *30 days*, or *67
      | (?<!\w) _ [^\W_] [^_\n]{{0,30}}+ (?:_[*_~]*)?    # _in stock_, or _id
      | & \#? [A-Za-z0-9]{{0,32}}                        # an entity
      | < [!-;=?-~]{{0,64}}                              # a tag, or an autolink
      | (?<![^\n]) \| [^\n]{{0,1000}}+ \n?               # a header row, before its delimiter row
      | (?: \| [^|\n]{{0,80}}+ ){{1,20}}+ \n?
    ) \Z""",
    re.VERBOSE,
)
_PARTIAL_DESTINATION = re.compile(
    r"""
    (?: \( \s*+ (?: < [^<>\n]*+ >? | \S*+ ) \s*+
        (?: " (?: [^"\\] | \\.? )*+ "? | ' (?: [^'\\] | \\.? )*+ '? | \( [^)]*+ \)? )? \s*+
      | \[ [^\[\]]{0,40}
    )? \Z""",
    re.VERBOSE,
)
_REFERENCE = re.compile(r"\[([^\[\]]{0,100})\]")
_SUBSCRIPT = re.compile(r"(?<=[A-Za-z0-9_\]])\[|\[(?:\d+|[A-Z]{1,2})\]\[")
_BACKTICK_RUN = re.compile("`+")


def hide_ambiguous_suffix(state: StateInline, silent: bool) -> bool:
    """Hide a suffix whose meaning more text could change. If truncated, hide only delimiters."""
    if silent or not _is_incomplete(state):
        return False
    source, start = state.src, state.pos
    is_truncated = state.env["text_state"] is TextState.TRUNCATED
    if _TRAILING_DELIMITER.match(source, start):
        return _hide_remainder(state)
    if _TRAILING_URL_OR_EMAIL.match(source, start):
        if is_truncated:  # Display a partial URL as text, because a link to it would be wrong.
            state.push("partial_url", "", 0).content = source[start:]
        return _hide_remainder(state)
    return (
        not is_truncated and bool(_AMBIGUOUS_SUFFIX.match(source, start)) and _hide_remainder(state)
    )


def repair_unclosed_code(state: StateInline, silent: bool) -> bool:
    """Tokenize the text after an unmatched backtick run as a code span."""
    if silent or state.src[state.pos] != "`" or not _is_incomplete(state):
        return False
    backtick_runs = (match[0] for match in _BACKTICK_RUN.finditer(state.src, state.pos))
    opener = next(backtick_runs)
    if opener in backtick_runs:
        return False
    remainder = state.src[state.pos + len(opener) :]
    previous_char = state.src[state.pos - 1 : state.pos]
    if opener == "`" and (
        remainder[:1].isspace()
        or (remainder and previous_char.isascii() and previous_char.isalnum())
    ):
        return False  # A stray backtick, or one used as an apostrophe.
    code = remainder.replace("\n", " ").removeprefix(" ")
    state.push("unclosed", "code", 0).content = code.rstrip("`")
    state.pos = state.posMax
    return _hide_remainder(state) if not code or code.endswith("`") else True


def repair_incomplete_link(state: StateInline, silent: bool) -> bool:
    """Tokenize only the label of a link whose destination or definition has not arrived."""
    source, start = state.src, state.pos
    if silent or not source.startswith(("[", "!["), start):
        return False
    label_start = source.index("[", start) + 1
    label_end = parseLinkLabel(state, label_start - 1)
    remaining_length = len(source) - label_start
    can_continue = (
        _is_incomplete(state) and remaining_length < MAX_UNCLOSED_LABEL_LENGTH + MAX_URL_LENGTH
    )
    is_ambiguous = (
        can_continue
        and label_end in (-1, len(source) - 1)
        and remaining_length <= MAX_HIDDEN_LABEL_LENGTH
    )
    if is_ambiguous and state.env["text_state"] is TextState.STREAMING:
        return _hide_remainder(state)
    if label_end < 0:
        if not can_continue or remaining_length > MAX_UNCLOSED_LABEL_LENGTH:
            return False
        state.push("unclosed", "span", 0)
        state.pos = label_start
        return True

    reference = _REFERENCE.match(source, label_end + 1, state.posMax)
    label = reference[1] if reference and reference[1] else source[label_start:label_end]
    state.env["unresolved_labels"].add(normalizeReference(label))
    if source.startswith("[", label_end + 1) and _SUBSCRIPT.match(source, start):
        return False
    is_literal = is_ambiguous and source[start] == "["  # For example, truncated after `[sold out]`.
    if can_continue and not is_literal and _PARTIAL_DESTINATION.match(source, label_end + 1):
        _push_label(state, label_start, label_end)
        return _hide_remainder(state)
    if reference and state.env["expects_definitions"]:
        state.env["has_speculative_link"] = True
        _push_label(state, label_start, label_end)
        state.pos = reference.end()
        return True
    return False


def repair_unclosed_emphasis(state: EmphasisState) -> None:
    """Convert the likely openers that delimiter pairing left unmatched to `unclosed` tokens."""
    depth, next_opener = 0, None
    for index in reversed(range(len(state.tokens))):
        token = state.tokens[index]
        depth += token.nesting
        if depth or index not in state.opener_indexes or token.type != "text" or not token.content:
            next_opener = None
        elif next_opener and next_opener.markup == token.content != "~~":
            next_opener.tag, next_opener, token.content = "strong", None, ""
        else:
            token.type, token.tag = "unclosed", "s" if token.content == "~~" else "em"
            token.markup, token.content, next_opener = token.content, "", token


def _is_incomplete(state: StateInline) -> bool:
    # The same rules also tokenize link labels and image descriptions, which are complete.
    return state.env["incomplete_source"] is state.src and state.posMax == len(state.src)


def _hide_remainder(state: StateInline) -> bool:
    state.push("hidden", "", 0)
    state.pos = state.posMax
    return True


def _push_label(state: StateInline, start: int, end: int) -> None:
    outer_end, state.pos, state.posMax = state.posMax, start, end
    state.push("label_open", "span", 1)
    state.md.inline.tokenize(state)
    state.push("label_close", "span", -1)
    state.posMax = outer_end
