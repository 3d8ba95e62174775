"""Keyword-based parsing of the customer's question, for the scripted model."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from chatapp.shop.help.article import Article
from chatapp.shop.help.search.index import Index, build_index
from chatapp.shop.help.search.ranking import search_indexes
from chatapp.testing import Request

NUMBER_PATTERN = re.compile(r"\b\d{3,}\b")
EMAIL_PATTERN = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
PASSAGES_PREFIX = "[Looked up for the next question."

# Each pattern matches at the start of an English or German word. The first match wins.
TOPIC_PATTERNS = frozendict(
    {
        "person": r"(person|human|someone|staff)\b|mensch|mitarbeiter|jemand",
        "policy": r"polic|how long|warrant|wie lange|garantie|rückgaberecht",
        "return": r"return|exchang|send .*back|zurück|rückgabe|rücksend|umtausch",
        "cancel": r"cancel|stornier",
        "cart": r"cart\b|basket|warenkorb",
        "orders": r"my orders|bestellungen",
        "order": r"my (order|parcel|package|delivery)|track|order #?\d|meine? (bestellung|paket)"
        r"|bestellung #?\d|where is it",
        "help": r"deliver|ship|repair|refund|liefer|versand|repar|erstatt",
        "product": r"(tents?|boots?|(back)?packs?|(is|have|about) this)\b|product|sell|stock|size"
        r"|zelt|stiefel|rucks|produkt|verkauf|größe|lager",
        "thanks": r"thank|bye\b|goodbye|danke|tschüss",
    }
)
PRODUCT_PATTERNS = frozendict(
    {
        "tent": r"tent|zelt",
        "boots": r"boot|stiefel",
        "pack": r"(back)?pack|rucks",
        "this": r"this\b|it\b|dies|das\b|es\b",
    }
)


@dataclass(frozen=True)
class Question:
    """The customer's latest question. `topic` and `product` are keys of the tables above."""

    text: str
    topic: str | None
    number: str | None
    email: str | None
    product: str | None
    has_photos: bool
    passages: list[dict[str, str]]  # Matching help content that came with the request.


def parse_question(request: Request) -> Question:
    """Parse the latest question. A bare order number or email inherits the previous topic."""
    *previous_messages, blocks = _get_user_blocks(request)
    # A question comes last in its message, after its passages and then its photos.
    text = blocks.pop()["text"] if blocks[-1]["type"] == "text" else ""
    has_photos = False
    while blocks and blocks[-1]["type"] == "image":
        has_photos = bool(blocks.pop())

    texts = [block.get("text", "") for message in (*previous_messages, blocks) for block in message]
    previous_texts = [entry for entry in texts if entry and not entry.startswith("[")]
    combined_text = topic_text = text
    while previous_texts and _has_only_order_details(topic_text):
        topic_text = previous_texts.pop()
        combined_text += f"\n{topic_text}"
    topic = _match_first(TOPIC_PATTERNS, EMAIL_PATTERN.sub("", topic_text))
    if _has_only_order_details(text) and topic not in ("return", "cancel"):
        topic = "order"
    number = NUMBER_PATTERN.search(EMAIL_PATTERN.sub("", combined_text))
    email = EMAIL_PATTERN.search(combined_text)
    return Question(
        text,
        topic,
        number and number[0],
        email and email[0],
        _match_first(PRODUCT_PATTERNS, text),
        has_photos,
        (_parse_passages(blocks[-1]) if blocks else []) + _search_prompt(request.system, text),
    )


def _get_user_blocks(request: Request) -> list[list[dict[str, Any]]]:
    """Return the blocks of each user message, without tool results."""
    contents = (message["content"] for message in request.messages if message["role"] == "user")
    filtered = (
        [block for block in blocks if block["type"] != "tool_result"] for blocks in contents
    )
    return [blocks for blocks in filtered if blocks]


def _match_first(patterns: Mapping[str, str], text: str) -> str | None:
    matches = (
        name for name, pattern in patterns.items() if re.search(rf"\b({pattern})", text, re.I)
    )
    return next(matches, None)


def _has_only_order_details(text: str) -> bool:
    """Return whether `text` has an order number or an email, and no new topic."""
    remainder = re.sub(r"(?i)\b(order|bestellung)\b", "", EMAIL_PATTERN.sub("", text))
    has_details = bool(NUMBER_PATTERN.search(text) or EMAIL_PATTERN.search(text))
    return has_details and _match_first(TOPIC_PATTERNS, remainder) in ("thanks", None)


def _search_prompt(system: str, question: str) -> list[dict[str, str]]:
    """Stand in for a model that reads the articles in the system prompt."""
    lines = tuple(line for line in system.split("\n") if line.startswith('{"title"'))
    return [
        {"title": hit.article.title, "url": hit.article.origin, "text": hit.article.markdown}
        for hit in search_indexes([_index_articles(lines)], question, 5)
        if hit.is_strong_match and not EMAIL_PATTERN.search(question)
    ]


@lru_cache(maxsize=1)
def _index_articles(lines: tuple[str, ...]) -> Index:
    articles = [
        Article(item["url"], item["title"], item["text"]) for item in map(json.loads, lines)
    ]
    return Index([build_index(articles)])


def _parse_passages(block: dict[str, Any]) -> list[dict[str, str]]:
    label, _, data = block.get("text", "").partition("\n")
    with suppress(ValueError):
        return list(json.loads(data)) if label.startswith(PASSAGES_PREFIX) else []
    return []
