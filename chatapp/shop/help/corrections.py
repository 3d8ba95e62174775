"""Ties each staff answer to the article that it corrects, and ranks it accordingly."""

from collections.abc import Sequence
from dataclasses import replace

from chatapp.concurrency import iterate_cooperatively
from chatapp.shop.help.search.index import Index
from chatapp.shop.help.search.ranking import ArticleKey, Hit, search_indexes

MAX_CORRECTIONS_PER_HIT = 3

# The staff answers that correct each article, newest first. Each hit has the answer's whole text.
type Corrections = dict[ArticleKey, list[Hit]]


def find_corrections(source_indexes: Sequence[Index], answer_index: Index) -> Corrections:
    """An answer corrects the article that best matches its question and text, if any is strong."""
    corrections: Corrections = {}
    for answer in iterate_cooperatively(answer_index.list_articles()):
        for hit in search_indexes(source_indexes, f"{answer.title}\n{answer.markdown}", 1):
            if hit.is_strong_match:
                correction = Hit(0, answer_index, answer, heading="")
                corrections.setdefault(hit.article_key, []).append(correction)
    return corrections


def search_with_answers(
    source_indexes: Sequence[Index], answer_index: Index | None, query: str, limit: int
) -> list[Hit]:
    """Search the articles, and add the staff answers without changing the articles' ranking.

    An answer's title is a customer's question, so wording such as "how long" matches other topics.
    It is therefore a weak, last hit unless it has most keywords, or all that the top article has.
    """
    hits = search_indexes(source_indexes, query, limit)
    if not answer_index:
        return hits
    article_keywords = hits[0].matched_keywords if hits else frozenset()
    weak_hits = []
    for rank, hit in enumerate(search_indexes([*source_indexes, answer_index], query, limit)):
        if hit.index is not answer_index:
            continue
        if hit.keyword_ratio <= 0.5 and not hit.matched_keywords >= article_keywords:
            weak_hits.append(replace(hit, is_strong_match=False))
        else:
            hits.insert(rank, hit)
    return (hits + weak_hits)[:limit]


def insert_corrections(hits: list[Hit], corrections: Corrections) -> list[Hit]:
    """Return `hits`, with each article preceded by the staff answers that correct it."""
    ranks = {hit.article_key: rank for rank, hit in enumerate(hits)}
    results: list[Hit] = []
    inserted_keys: set[ArticleKey] = set()
    for hit in hits:
        answers = corrections.get(hit.article_key, [])
        answers = sorted(answers, key=lambda answer: ranks.get(answer.article_key, len(hits)))
        for answer in answers[:MAX_CORRECTIONS_PER_HIT]:
            if all(result.article_key != answer.article_key for result in results):
                results.append(answer)
                inserted_keys.add(answer.article_key)
        if hit.article_key not in inserted_keys:
            results.append(hit)
    return results
