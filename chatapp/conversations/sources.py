"""An answer's sources: the help articles that the model was given, and that it links."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from chatapp.conversations.answer import Answer, TextPart, ToolCall
from chatapp.conversations.events import AnswerFinished, Json

SEARCH_CARD = "chatapp/cards/sources.html"  # A tool with this card returns passages.

_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]+`", re.S | re.M)
_LINK_TARGET = re.compile(
    r"\]\( *<?([^\s)>]+)|^ *\[[^\]\n]{1,200}\]: *(\S+)|(https?://[^\s<>()\[\]]+)", re.M
)


class Source(NamedTuple):
    title: str
    url: str


def find_sources(answer: Answer) -> list[Source]:
    """Return each linked article once, in the order of the links."""
    titles_by_url = {
        passage["url"]: passage["title"]
        for passage in _iterate_passages(answer)
        if isinstance(passage.get("url"), str) and passage.get("title")
    }
    for event in answer.events:
        if isinstance(event, AnswerFinished):
            titles_by_url |= event.linked_articles
    articles = select_linked_articles(answer, titles_by_url)
    return [Source(title, url) for url, title in articles.items()]


def select_linked_articles(answer: Answer, titles_by_url: Mapping[str, str]) -> dict[str, str]:
    """Return the items of `titles_by_url` that `answer` links, in the order of the links."""
    if not (links := list(_iterate_links(answer)) if titles_by_url else []):
        return {}
    urls = {_normalize_url(url): url for url in titles_by_url}
    linked_urls = filter(None, (urls.get(_normalize_url(link)) for link in links))
    return {url: titles_by_url[url] for url in linked_urls}


def is_unanswered(answer: Answer) -> bool:
    """Return whether a help lookup was empty, and neither a source nor another tool was used."""
    if answer.finish_reason != "done" or not all(map(_is_search, answer.calls.values())):
        return False
    lookups = [call.result.output for call in answer.calls.values() if call.result]
    lookups += [answer.retrieval.passages] if answer.retrieval else []
    # A search also returns weak matches, so a result counts only if the answer links it.
    return not all(lookups) and not find_sources(answer)


def _is_search(call: ToolCall) -> bool:
    return call.request.card == SEARCH_CARD


def _iterate_passages(answer: Answer) -> Iterator[Json]:
    if answer.retrieval:
        yield from answer.retrieval.passages
    for call in filter(_is_search, answer.calls.values()):
        if call.result and isinstance(call.result.output, list):
            yield from (passage for passage in call.result.output if isinstance(passage, dict))


def _iterate_links(answer: Answer) -> Iterator[str]:
    for part in answer.parts:
        if isinstance(part, TextPart):
            yield from map("".join, _LINK_TARGET.findall(_CODE.sub("", part.text)))


def _normalize_url(url: str) -> str:
    """Drop the fragment, percent-encoding and trailing punctuation, which a model may vary."""
    return unquote(url.partition("#")[0]).rstrip("/.,;:!?*")
