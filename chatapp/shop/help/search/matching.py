"""Decides whether a ranked passage is relevant to a query.

BM25 always has a top result, even for a question about the weather. A passage is a strong match
only if it contains enough of the query's keywords, allowing for inflection and typos.
"""

from collections.abc import Collection, Sequence

from chatapp.shop.help.search.tokenizer import UNSPACED, generate_ngrams

# A strong match needs either this fraction or this number of the keywords.
MIN_MATCH_RATIO = 0.4
MIN_MATCH_COUNT = 4


def extract_keywords(words: Sequence[str], stop_words: Collection[str]) -> list[str]:
    """Return the unique `words` that are not `stop_words`. Unspaced text yields its bigrams."""
    keywords = []
    for word in words:
        if UNSPACED.match(word):
            for segment in _split_on_stop_words(word, stop_words):
                keywords += generate_ngrams(segment, 2)
        elif word not in stop_words:
            keywords.append(word)
    return list(dict.fromkeys(keywords))


def find_matches(keywords: Sequence[str], passage_words: Sequence[str]) -> frozenset[str]:
    """Return the `keywords` that occur in `passage_words`, exactly or approximately."""
    text, unique_words = " ".join(passage_words), set(passage_words)

    def is_match(keyword: str) -> bool:
        if UNSPACED.match(keyword):
            return keyword in text
        return keyword in unique_words or any(_is_similar(keyword, word) for word in unique_words)

    return frozenset(filter(is_match, keywords))


def has_enough_matches(match_count: int, keywords: Sequence[str]) -> bool:
    """Return whether matching `match_count` of the `keywords` makes a strong match."""
    # About half of the bigrams in unspaced text span a word boundary, and are unlikely to match.
    expected_count = sum(0.6 if UNSPACED.match(keyword) else 1 for keyword in keywords)
    return match_count > 0 and match_count >= min(
        expected_count * MIN_MATCH_RATIO, MIN_MATCH_COUNT * len(keywords) / expected_count
    )


def _is_similar(first: str, second: str) -> bool:
    if first[0] != second[0] and first[:4] not in second and second[:4] not in first:
        return False  # Fast path for most pairs.
    shorter, longer = sorted((first, second), key=len)
    if len(shorter) < 3 or shorter[0].isdigit():
        return False
    return _has_same_stem(shorter, longer) or _is_one_edit_apart(shorter, longer)


def _has_same_stem(shorter: str, longer: str) -> bool:
    """Match pairs like pay/paying, delivery/delivered and Kosten/Versandkosten."""
    if len(shorter) == 3:
        return longer.startswith(shorter) and len(longer) <= 7
    if _count_common_prefix(shorter, longer) >= max(4, len(shorter) * 0.65):
        return True
    # Four Latin letters occur inside other words by chance. That is rarer in scripts that omit
    # vowels.
    is_distinctive = len(shorter) > 4 or not shorter.isascii()
    return is_distinctive and shorter[: max(5, len(shorter) - 2)] in longer


def _is_one_edit_apart(shorter: str, longer: str) -> bool:
    """Match one deletion, one transposition, or one substitution in a long word."""
    prefix_length = _count_common_prefix(shorter, longer)
    if not 0 < prefix_length < len(longer) or len(shorter) < 5:
        return False
    suffix, target = shorter[prefix_length:], longer[prefix_length:]
    corrections = [target[0] + suffix, suffix[:2][::-1] + suffix[2:]]
    if len(shorter) > 5:
        corrections.append(target[0] + suffix[1:])
    return any(
        target.startswith(correction) and len(target) - len(correction) <= 1
        for correction in corrections
    )


def _count_common_prefix(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    mismatches = (index for index, (left, right) in pairs if left != right)
    return next(mismatches, min(len(first), len(second)))


def _split_on_stop_words(text: str, stop_words: Collection[str]) -> list[str]:
    """Return the segments of unspaced `text` between its `stop_words`."""
    spaced_text, offset = "", 0
    while offset < len(text):
        length = next((n for n in (3, 2, 1) if text[offset : offset + n] in stop_words), 0)
        spaced_text += " " if length else text[offset]
        offset += length or 1
    return spaced_text.split()
