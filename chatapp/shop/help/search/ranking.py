"""BM25 ranking across several indexes."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from chatapp.shop.help.article import Article
from chatapp.shop.help.search.index import Index
from chatapp.shop.help.search.languages import ENGLISH_STOP_WORDS
from chatapp.shop.help.search.matching import extract_keywords, find_matches, has_enough_matches
from chatapp.shop.help.search.tokenizer import UNSPACED, generate_terms, tokenize_text

MAX_QUERY_LENGTH = 2000
MAX_QUERY_TERMS = 400
MAX_KEYWORDS = 40
MAX_SCORED_POSTINGS = 30_000  # Terms are scored rarest first, until this is exceeded.
MAX_CANDIDATES_PER_INDEX = 50
MAX_TOP_HITS_PER_ARTICLE = 2
STOP_WORD_WEIGHT = 0.5
_EMAIL = re.compile(r"\w@[\w-]+\.\w")

type ArticleKey = tuple[Index, str]  # The string is the article's origin.


@dataclass(frozen=True, slots=True)
class Hit:
    """A passage in the search results."""

    score: float
    index: Index
    article: Article  # Its `markdown` is only the passage.
    heading: str
    is_strong_match: bool = False  # Relevant enough to send to the model without a tool call.
    matched_keywords: frozenset[str] = frozenset()
    keyword_ratio: float = 0  # The fraction of the query's keywords that matched.

    @property
    def article_key(self) -> ArticleKey:
        return self.index, self.article.origin


def is_searchable(indexes: Sequence[Index], question: str) -> bool:
    """Return False if `question` has only stop words, like "Thanks!", or has an email address.

    An email address implies an order lookup. That needs a tool call anyway, and the model can
    search in the same request.
    """
    question = question[:MAX_QUERY_LENGTH]
    if _EMAIL.search(question):
        return False
    return bool(extract_keywords(tokenize_text(question), collect_stop_words(indexes)))


def search_indexes(indexes: Sequence[Index], query: str, limit: int) -> list[Hit]:
    """Return up to `limit` hits, best first, or none if no hit contains a keyword of `query`."""
    query_words = tokenize_text(query[:MAX_QUERY_LENGTH])[:MAX_QUERY_TERMS]
    stop_words = collect_stop_words(indexes)
    keywords = extract_keywords(query_words, stop_words)[:MAX_KEYWORDS]
    words_to_match = keywords or query_words[:MAX_KEYWORDS]
    ranked_hits = _rank_passages(indexes, _compute_term_weights(query_words, stop_words))
    hits = []
    for hit in _diversify_hits(ranked_hits)[:limit]:
        heading_words = tokenize_text(f"{hit.article.title} {hit.heading}")
        passage_words = heading_words + tokenize_text(hit.article.markdown)
        matches = find_matches(words_to_match, passage_words)
        # A match in a heading counts twice.
        match_count = len(matches) + len(find_matches(words_to_match, heading_words))
        is_strong_match = (
            bool(keywords)
            and has_enough_matches(match_count, keywords)
            and hit.score >= ranked_hits[0].score / 2
        )
        hit = replace(
            hit, matched_keywords=matches, keyword_ratio=len(matches) / len(words_to_match)
        )
        hits.append(replace(hit, is_strong_match=is_strong_match))
    return hits if any(hit.matched_keywords for hit in hits) else []


def collect_stop_words(indexes: Sequence[Index]) -> frozenset[str]:
    return ENGLISH_STOP_WORDS.union(*(index.metadata.stop_words for index in indexes))


def _compute_term_weights(query_words: list[str], stop_words: frozenset[str]) -> dict[str, float]:
    """Weight each term so that a long word, which has many terms, does not dominate the query."""
    weights: dict[str, float] = {}
    for word in query_words:
        terms = generate_terms(word)
        weight = 1 if UNSPACED.match(word) else 1 / math.sqrt(len(terms))
        weight *= STOP_WORD_WEIGHT if word in stop_words else 1
        for term in terms[: MAX_QUERY_TERMS - len(weights)]:
            weights[term] = max(weights.get(term, 0), weight)
    return weights


def _rank_passages(indexes: Sequence[Index], term_weights: dict[str, float]) -> list[Hit]:
    passage_count = sum(index.metadata.passage_count for index in indexes)
    postings_by_term = {
        term: [index.get_postings(term) for index in indexes] for term in term_weights
    }
    document_frequencies = {
        term: sum(frequency for frequency, _ in entries)
        for term, entries in postings_by_term.items()
    }
    scores_by_index: list[defaultdict[int, float]] = [defaultdict(float) for _ in indexes]
    remaining_postings = MAX_SCORED_POSTINGS
    for term in sorted(document_frequencies, key=document_frequencies.__getitem__):
        frequency = document_frequencies[term]
        idf = math.log(1 + (passage_count - frequency + 0.5) / (frequency + 0.5))
        weight = term_weights[term] * idf
        for scores, (_, postings) in zip(scores_by_index, postings_by_term[term], strict=True):
            remaining_postings -= len(postings)
            for posting in postings:
                scores[posting >> 8] += weight * (posting & 255)
        if remaining_postings < 0:
            break
    candidates = [
        Hit(scores[passage_id], index, *index.get_passage(passage_id))
        for index, scores in zip(indexes, scores_by_index, strict=True)
        for passage_id in heapq.nlargest(MAX_CANDIDATES_PER_INDEX, scores, key=scores.__getitem__)
    ]
    return sorted(candidates, key=lambda hit: -hit.score)


def _diversify_hits(hits: list[Hit]) -> list[Hit]:
    """Move each article's excess hits to the end, so that one article cannot fill the results."""
    counts_by_origin: Counter[str] = Counter()
    top_hits: list[Hit] = []
    excess_hits: list[Hit] = []
    for hit in hits:
        counts_by_origin[hit.article.origin] += 1
        is_top_hit = counts_by_origin[hit.article.origin] <= MAX_TOP_HITS_PER_ARTICLE
        (top_hits if is_top_hit else excess_hits).append(hit)
    return top_hits + excess_hits
