"""Splits text into normalized words, and words into index terms.

A word is indexed as its character 4-grams, so that inflected forms, or a compound and its parts,
share terms in any language. It is also indexed as the set of its letters, which is unchanged by a
transposed or doubled letter. Scripts without spaces between words are indexed as character
unigrams and bigrams.
"""

import re
import unicodedata

NGRAM_SIZE = 4
MAX_WORD_LENGTH = 40

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul. Korean has spaces, but joins particles to words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
UNSPACED = re.compile(f"[{_UNSPACED}]+")
# The explicit range covers the Indic scripts, whose vowel signs `\w` does not match.
_WORD = re.compile(f"[{_UNSPACED}]+|(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+")
# Accents, Hebrew and Arabic vowel marks, and joining and hyphenation controls.
_IGNORED_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0640\u00ad\u200d]"
)
_LETTER_FOLDING = str.maketrans("øłđıةىیک", "oldiهييك")
# The "e" of a transliterated umlaut ("Rueckgabe"), and the Arabic definite article prefix.
_SPELLING_VARIANTS = re.compile(r"(?<=[aou])e(?=\w\w)|\b(?:[وبكف]?ال|لل)(?=\w{3})")
_LINK_TARGET = re.compile(r"\]\([^\s)]*\)")


def tokenize_text(text: str) -> list[str]:
    """Return the words of Markdown `text`, without case or accents. An unspaced run is one word."""
    decomposed = unicodedata.normalize("NFKD", _LINK_TARGET.sub(" ", text)).casefold()
    normalized = unicodedata.normalize("NFC", _IGNORED_MARKS.sub("", decomposed))
    return _WORD.findall(_SPELLING_VARIANTS.sub("", normalized.translate(_LETTER_FOLDING)))


def generate_terms(word: str) -> list[str]:
    """Return the terms under which `word` is indexed and queried."""
    if UNSPACED.match(word):
        return [*word, *generate_ngrams(word, 2)]
    letters = "".join(sorted(set(word))) if word.isalpha() else word[:MAX_WORD_LENGTH]
    return [*generate_ngrams(f" {word[:MAX_WORD_LENGTH]} ", NGRAM_SIZE), f"={letters}"]


def generate_ngrams(text: str, size: int) -> list[str]:
    """Return every substring of `size` characters, or `text` itself if it is shorter."""
    return [text[start : start + size] for start in range(max(1, len(text) - size + 1))]
