"""One version of the help content, as the model reads it: in the system prompt and by search."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from chatapp.agent.agents import HelpSection
from chatapp.concurrency import iterate_cooperatively
from chatapp.shop.help import links
from chatapp.shop.help.corrections import find_corrections, insert_corrections, search_with_answers
from chatapp.shop.help.prompt_section import Candidate, Group, build_section
from chatapp.shop.help.search import ranking
from chatapp.shop.help.search.index import ArticleSummary, Index, select_main_languages
from chatapp.shop.help.search.ranking import ArticleKey, Hit
from chatapp.shop.help.search.small_talk import is_small_talk

# The keys are the article's `title` and `url`, and the passage's `heading` and `text`. A staff
# answer also has `author`, and may have `corrects`.
Passage = dict[str, str]

MAX_RETRIEVED_PASSAGES = 3  # Sent to the model along with a question.
MAX_SEARCH_RESULTS = 5


class HelpSnapshot:
    """Immutable. `base_paths` maps each index to the URL path of its hosted articles."""

    def __init__(
        self,
        base_paths: dict[Index, str],
        answer_index: Index | None,
        max_prompt_tokens: int,
        has_sources: bool,
    ) -> None:
        self.base_paths = base_paths
        self._indexes, self._answer_index = list(base_paths), answer_index
        source_indexes = [index for index in base_paths if index is not answer_index]
        self._corrections = find_corrections(source_indexes, answer_index) if answer_index else {}
        candidates = {
            candidate.key: candidate
            for index in base_paths
            for summary in iterate_cooperatively(index.list_summaries())
            for candidate in [self._create_candidate(index, summary)]
        }
        self._corrected_urls = {
            answer.article_key: candidates[key].url
            for key, answers in self._corrections.items()
            for answer in answers
        }
        self.section, self._prompt_keys = HelpSection(), set[ArticleKey]()
        if base_paths or has_sources:
            self.section, self._prompt_keys = build_section(
                self._group_candidates(candidates),
                max_prompt_tokens,
                format_languages(base_paths),
                has_search_tool=has_sources,
            )

    def search_passages(self, query: str) -> list[Passage]:
        """Return the top passages of all articles for `query`, including weak matches."""
        return self._build_passages(self._search_indexes(query))

    def retrieve_passages(self, question: str) -> list[Passage] | None:
        """Return the strong matches for `question` that are not in the system prompt.

        An empty list means that nothing matches, which flags the question for staff. The result is
        None if there is nothing to send or to flag.
        """
        if not (self.section.text and ranking.is_searchable(self._indexes, question)):
            return None
        if not (hits := [hit for hit in self._search_indexes(question) if hit.is_strong_match]):
            stop_words = ranking.collect_stop_words(self._indexes)
            return None if is_small_talk(question, stop_words) else []
        hits = [hit for hit in hits if hit.article_key not in self._prompt_keys]
        return self._build_passages(hits[:MAX_RETRIEVED_PASSAGES]) or None

    def _search_indexes(self, query: str) -> list[Hit]:
        source_indexes = [index for index in self._indexes if index is not self._answer_index]
        return search_with_answers(source_indexes, self._answer_index, query, MAX_SEARCH_RESULTS)

    def _build_passages(self, hits: list[Hit]) -> list[Passage]:
        return [
            {
                "title": hit.article.title,
                "url": links.build_article_url(
                    hit.article.slug, hit.article.url, self.base_paths[hit.index]
                ),
                "heading": hit.heading,
                **self._build_body(hit.article_key, hit.article.markdown),
            }
            for hit in insert_corrections(hits, self._corrections)
        ]

    def _build_body(self, key: ArticleKey, markdown: str) -> dict[str, str]:
        """Return `text` with its links resolved, and the fields that mark a staff answer."""
        index, _ = key
        body = {"author": "staff"} if index is self._answer_index else {}
        if corrected_url := self._corrected_urls.get(key):
            body["corrects"] = corrected_url
        text = links.resolve_links(markdown, index.find_by_basename, self.base_paths[index])
        return body | {"text": text}

    def _create_candidate(self, index: Index, summary: ArticleSummary) -> Candidate:
        url = links.build_article_url(summary.slug, summary.url, self.base_paths[index])
        key, is_staff_answer = (index, summary.origin), index is self._answer_index
        load_entry = partial(self._load_entry, index, summary, url)
        return Candidate(key, summary.title, url, summary.byte_count, is_staff_answer, load_entry)

    def _load_entry(self, index: Index, summary: ArticleSummary, url: str) -> dict[str, str]:
        body = self._build_body((index, summary.origin), index.get_markdown(summary.id))
        return {"title": summary.title, "url": url, **body}

    def _group_candidates(self, candidates: dict[ArticleKey, Candidate]) -> list[Group]:
        return [
            [candidate, *(candidates[hit.article_key] for hit in self._corrections.get(key, []))]
            for key, candidate in candidates.items()
        ]


def format_languages(indexes: Iterable[Index]) -> str:
    """Return the main languages of `indexes`, like "English and German"."""
    counts = sum((Counter(index.metadata.language_counts) for index in indexes), Counter[str]())
    return " and ".join(language.title() for language in select_main_languages(counts))
