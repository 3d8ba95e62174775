"""The extent of a bare URL in prose of any script."""

import re
import unicodedata

URL_START = r"(?<![A-Za-z0-9])(?:https?://|www\.)"

# Catalan's middle dot, Hebrew's geresh and gershayim, the zero-width non-joiner and the katakana
# middle dot occur inside words.
_WORD_JOINERS = "\u00b7\u05f3\u05f4\u200c\u30fb"
_NON_ASCII_PUNCTUATION = "".join(
    character
    for character in map(chr, range(0x80, 0x2000))
    if unicodedata.category(character).startswith(("P", "S", "Cf", "No"))
    and character not in _WORD_JOINERS
)
# U+2000 and above are dashes, curly quotes, emoji and CJK.
_EXCLUDED = rf'\s<>\[\]`"{_NON_ASCII_PUNCTUATION}\u0e00-\u0eff\u2000-\u200b\u200d-\U0010ffff'
# Thai, Lao, kana, Han and Hangul, whose prose can follow a URL without a space.
_UNSPACED_LETTER = (
    r"[\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u3005\u3041-\u3096\u30a1-\u30fc\u3400-\u9fff"
    r"\uac00-\ud7a3\U00020000-\U0003ffff]"
)

# A verbose pattern for the text after `URL_START`.
URL_REMAINDER = rf"""
    [^{_EXCLUDED}/?\#,;!]*+                                   # the host
    (?: (?=[/?\#])
        (?: [^{_EXCLUDED}]++
          # An unspaced word that starts a segment or a value, unless it is a particle.
          | (?: (?<=[/=\#_+-]) (?! [でにへ에] | から ) | (?<=[?&]) (?=\w{{1,64}}+=) )
            (?: (?!を) {_UNSPACED_LETTER} | (?!{URL_START}) [A-Za-z0-9] )++
          # Elsewhere it is prose, unless more URL syntax follows.
          | (?<=\w) {_UNSPACED_LETTER}{{1,64}}+
            (?= \d*+ (?: \.(?:html?|php|aspx?|pdf) | /(?!{_UNSPACED_LETTER}) | \?\w{{1,64}}= ) )
        )*+
    )?"""

_BARE_URL = re.compile(rf"{URL_START} (?=[^\W_{_EXCLUDED}]) {URL_REMAINDER}", re.VERBOSE)
_TRAILING_ENTITY = re.compile(r"&[A-Za-z0-9]+;\Z")
_TRAILING_PUNCTUATION = f"?!.,:;*_~'{_WORD_JOINERS}"


def match_bare_url(text: str, start: int, end: int) -> str | None:
    """Return the URL at the start of `text[start:end]`, without trailing punctuation."""
    match = _BARE_URL.match(text, start, end)
    return _strip_trailing_punctuation(match[0]) if match else None


def _strip_trailing_punctuation(url: str) -> str:
    url = _TRAILING_ENTITY.sub("", url)
    end, unmatched_parentheses = len(url), url.count(")") - url.count("(")
    while url[end - 1] in _TRAILING_PUNCTUATION or (
        url[end - 1] == ")" and unmatched_parentheses > 0
    ):
        end -= 1
        unmatched_parentheses -= url[end] == ")"
    return url[:end]
