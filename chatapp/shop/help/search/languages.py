"""Language detection and stop words."""

import unicodedata
from collections import Counter
from functools import cache

lazy from stop_words import AVAILABLE_LANGUAGES, safe_get_stop_words

from chatapp.shop.help.search.tokenizer import tokenize_text

# The library's English list includes "order", "open", "free" and "back", which matter in a shop.
_ENGLISH_WORD_LIST = """
    a about after again all also am an and any anyone anything are as at be been before being but
    by can cannot could d did didn do does doesn don for from get give got had has have he hello
    her here hey hi him his how i if in into is isn it its just know let like ll m many may me
    might more much must my need no not now of ok okay on one or our please re s she should so
    some something still t tell than thank thanks that the their them then there these they this
    those to today too us ve very want was we were what when where whether which who why will with
    wondering would yes you your
"""
ENGLISH_STOP_WORDS = frozenset(tokenize_text(_ENGLISH_WORD_LIST))
# The order matters, because Japanese also uses Chinese characters.
_LANGUAGES_BY_SCRIPT = frozendict(
    {
        "HIRAGANA": "japanese",
        "HANGUL": "korean",
        "CJK": "chinese",
        "GREEK": "greek",
        "HEBREW": "hebrew",
        "THAI": "thai",
        "BENGALI": "bengali",
        "TAMIL": "tamil",
        "GEORGIAN": "georgian",
        "ARMENIAN": "armenian",
    }
)
SAMPLE_LENGTH = 2000
MIN_EVIDENCE_RATIO = 0.15  # Of the characters in a script, or of the words in a stop word list.
MIN_DISTINCTIVE_WORDS = 3


def detect_language(text: str) -> str | None:
    """Return the lowercase English name of the language, by its script or stop words, or None."""
    words = tokenize_text(text[:SAMPLE_LENGTH])
    script_counts = Counter(
        unicodedata.name(character, "?").split()[0] for character in "".join(words)[:300]
    )
    for script, language in _LANGUAGES_BY_SCRIPT.items():
        if script_counts[script] > script_counts.total() * MIN_EVIDENCE_RATIO:
            return language
    # A word that several languages share is weaker evidence for each of them.
    scores: dict[str, float] = {}
    unique_words = set(words)
    for word in unique_words:
        languages = _get_languages_by_stop_word().get(word, [])
        for language in languages:
            scores[language] = scores.get(language, 0) + min(len(word), 3) / len(languages)
    candidates = sorted(
        language for language in scores if _has_distinctive_words(language, unique_words)
    )
    if not candidates:
        return None
    best_language = max(candidates, key=scores.__getitem__)
    stop_word_count = sum(word in get_stop_words(best_language) for word in words)
    return best_language if stop_word_count > len(words) * MIN_EVIDENCE_RATIO else None


def _has_distinctive_words(language: str, words: set[str]) -> bool:
    """Rule out chance matches among the many Latin-script lists: "ten" is a Czech stop word."""
    matches = words & get_stop_words(language)
    if language != "english":
        matches -= ENGLISH_STOP_WORDS
    return len(matches) >= MIN_DISTINCTIVE_WORDS or not all(word.isascii() for word in matches)


@cache
def get_stop_words(language: str) -> frozenset[str]:
    """Return the normalized stop words of `language`, or an empty set if it has no list."""
    if language == "english":
        return ENGLISH_STOP_WORDS
    return frozenset(tokenize_text(" ".join(safe_get_stop_words(language))))


@cache
def _get_languages_by_stop_word() -> dict[str, list[str]]:
    languages_by_word: dict[str, list[str]] = {}
    for language in AVAILABLE_LANGUAGES:
        for word in get_stop_words(language):
            languages_by_word.setdefault(word, []).append(language)
    return languages_by_word
