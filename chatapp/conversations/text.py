"""Sanitizing and normalizing untrusted text from a customer, the model or a tool."""

import re
import unicodedata
from collections.abc import Callable

MAX_EMAIL_LENGTH = 254

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_PRINTABLE_ASCII = re.compile(r"[^\t\n -~]")
# Controls, format characters such as bidi overrides, surrogates, and line and paragraph separators.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"  # Persian, the Indic scripts and emoji need these format characters.
# Ordinary text has these: the soft hyphen, zero-width spaces and direction marks.
_DISPLAY_REPLACEMENTS = frozendict(
    dict.fromkeys("\xad\u200b\u2060\ufeff\u061c\u200e\u200f", "")
    | dict.fromkeys("\u2028\u2029", "\n")
)
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_EMAIL = re.compile(rf"(?=\w){_ATOM}(\.{_ATOM})*@[\w-]+(\.[\w-]+)+")


def sanitize_text(text: str) -> str:
    """Return a plain `str` that can be stored: no subclass such as Markup, no lone surrogate."""
    return text.encode(errors="replace").decode()


def replace_control_characters(text: str) -> str:
    """Replace the characters that a terminal would interpret with U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def replace_unsafe_characters(text: str, get_replacement: Callable[[str], str]) -> str:
    """Replace each character that is invisible, or can drive a terminal or reorder a line."""

    def replace_match(match: re.Match[str]) -> str:
        is_unsafe = unicodedata.category(match[0]) in _UNSAFE_CATEGORIES
        return get_replacement(match[0]) if is_unsafe and match[0] not in _JOINERS else match[0]

    return _NOT_PRINTABLE_ASCII.sub(replace_match, text)


def sanitize_for_display(text: str) -> str:
    """Return `text` for a terminal or a plain-text mail, which cannot isolate it as HTML does."""
    return replace_unsafe_characters(text, lambda char: _DISPLAY_REPLACEMENTS.get(char, "\ufffd"))


def truncate_line(text: str, max_length: int) -> str:
    """Return `text` as one printable line of at most `max_length` characters."""
    line = replace_control_characters(" ".join(text.split()))
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def normalize_email(text: str) -> str:
    """Return the form in which email addresses are compared."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def is_email(text: str) -> bool:
    """Return whether all of `text` is one email address."""
    return len(text) <= MAX_EMAIL_LENGTH and bool(_EMAIL.fullmatch(normalize_email(text)))
