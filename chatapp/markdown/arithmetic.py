"""Distinguishes arithmetic signs from list and quote markers, which use the same characters."""

import re

CURRENCY_SYMBOLS = r"$£¥¢\u20a0-\u20c0＄￥元円원"

_AMOUNT = rf"""
    (?: [A-Z]{{0,3}} [{CURRENCY_SYMBOLS}] \ ? \d | [A-Z]{{3}} \ \d++ [.,] \d
      | \d [\d.,]{{0,20}}+ \s? (?: [{CURRENCY_SYMBOLS}%] | (?: [A-Z]{{3}} | kr | zł ) \b )
      | \d{{1,12}}+ [.,] \d\d \b )"""
_SIGNED_AMOUNT = re.compile(rf"[-+*] \ + [*_]* (?: {_AMOUNT} | [\d.,]++ \s* \Z )", re.VERBOSE)
_ANY_AMOUNT = re.compile(rf"{_AMOUNT} | (?: ^ | [:=] \ ) [\d.,]++ \s* \Z", re.VERBOSE)
_UNAMBIGUOUS_SIGN = re.compile(rf"\+ +[\d{CURRENCY_SYMBOLS}]|>=?[{CURRENCY_SYMBOLS}]?\d++(?![.)] )")
_GREATER_THAN = re.compile(rf"> [{CURRENCY_SYMBOLS}]?\d++(?![.)] )")
_SIGNED_TERM = re.compile(rf"[-+](?: |[{CURRENCY_SYMBOLS}]\d)")
_DIGIT = re.compile(r"\d")


def has_unambiguous_sign(line: str, *, after_bullet: bool) -> bool:
    """Return whether `line` starts with a sign in any context, as in `+ $5` or `- > 20 kg`."""
    if after_bullet and (_SIGNED_AMOUNT.match(line) or _GREATER_THAN.match(line)):
        return True
    return bool(_UNAMBIGUOUS_SIGN.match(line))


def is_signed_term(line: str) -> bool:
    """Return whether the paragraph line `line` starts with a sign, and so is a term of a sum."""
    return bool(_SIGNED_TERM.match(line))


def is_sum_continuation(line: str, previous_line: str) -> bool:
    """Return whether `line` applies an operator to an amount in the paragraph's `previous_line`."""
    if not line.startswith(("- ", "+ ", "* ")):
        return False
    if is_signed_term(previous_line):
        return True
    ends_in_punctuation = previous_line.rstrip("*_ ").endswith(tuple(":：.。!?"))
    if ends_in_punctuation or not _ANY_AMOUNT.search(previous_line):
        return False  # A sentence or a caption introduces a list.
    return line[0] == "+" or bool(_SIGNED_AMOUNT.match(line))


def is_list_a_sum(line: str, previous_line: str, bullet: str, item_count: int) -> bool:
    """Return whether `line`, after a list, has a different sign, so that `bullet` is a sign too."""
    other_signs = {"-": ("+ ",), "+": ("- ", "= ")}.get(bullet, ())
    is_total = item_count == 1 and bullet in "-*" and line.startswith("= ")
    return (is_total or line.startswith(other_signs)) and bool(_DIGIT.search(previous_line))
