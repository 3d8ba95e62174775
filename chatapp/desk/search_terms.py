"""Tokenizes messages and queries for the inbox's search.

A term is a hash of a word. So both databases tokenize alike, no input is query syntax, and the
index holds no text that could outlive a deletion.
"""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import blake2b

from chatapp.conversations.answer import Answer, TextPart
from chatapp.conversations.events import AnswerResumed
from chatapp.conversations.messages import Message, Question, StaffReply, SystemMessage
from chatapp.conversations.text import is_email, normalize_email

WORD_HASH_BYTES = 5
EMAIL_HASH_BYTES = 16  # Conversations are deleted by email, so these hashes must never collide.
# "email" is indexed as an address, and the others are not the customer's text.
_UNTOKENIZED_DETAILS = ("email", "inbox", "language")

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, which are indexed as unigrams and bigrams.
_UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
_DIACRITICS = re.compile("[\u0300-\u036f\u064b-\u065f]")
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963])+|\d+")
_DIGIT = re.compile(r"\d")
_SUFFIX = re.compile(r"(?<=\D{3})(?:ing|ed|en|es|e|(?<!s)s)$")
_EMAIL = re.compile(r"\w[\w.%+'-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+")


def hash_email(email: str) -> str:
    """Return the term of an email address, which matches only as a whole."""
    return _hash_term(normalize_email(email), EMAIL_HASH_BYTES)


def hash_account_email(email: str) -> str:
    """Return the term of a signed-in customer's verified address."""
    return _hash_term(f"account {normalize_email(email)}", EMAIL_HASH_BYTES)


def get_query_terms(query: str) -> set[str]:
    text = normalize_email(query)
    if is_email(text):
        return {hash_email(text)}
    return set(map(hash_email, _find_emails(text))) | get_text_terms(_EMAIL.sub(" ", text))


def get_text_terms(text: str) -> set[str]:
    return {_hash_term(word, WORD_HASH_BYTES) for word in tokenize_text(text)}


def get_message_terms(message: Message) -> set[str]:
    """Of a tool's result, only words with a digit are indexed, such as an order number."""
    texts = [*_get_customer_input(message), *_get_email_fields(message)]
    if isinstance(message, Answer):
        texts += [part.text for part in message.parts if isinstance(part, TextPart)]
        for call in message.calls.values():
            for value in _iterate_scalars(call.result.output if call.result else None):
                texts += filter(_DIGIT.search, value.split())
    elif isinstance(message, StaffReply):
        texts += [message.text, message.staff.name]
    return get_text_terms(" ".join(texts))


def get_email_terms(message: Message) -> list[str]:
    """Return the terms of the message's email addresses, an account's first."""
    account_emails = _get_email_fields(message) if isinstance(message, Answer) else []
    return [*map(hash_account_email, account_emails), *map(hash_email, extract_emails(message))]


def extract_emails(message: Message) -> list[str]:
    """Return the addresses that the customer supplied, and none from an answer or a result."""
    typed = sorted(_find_emails(normalize_email(" ".join(_get_customer_input(message)))))
    return [*_get_email_fields(message), *typed]


def tokenize_text(text: str) -> set[str]:
    """Return the words, without case, diacritics or the most common suffixes."""
    folded = _DIACRITICS.sub("", unicodedata.normalize("NFKD", text).casefold())
    folded = unicodedata.normalize("NFC", folded)
    words = set(_WORD.findall(_UNSPACED_SCRIPT.sub(" ", folded)))
    tokens = {_SUFFIX.sub("", word) for word in words}
    for span in _UNSPACED_SCRIPT.findall(folded):
        tokens.update(span, (span[index : index + 2] for index in range(len(span))))
    return tokens


def _get_customer_input(message: Message) -> list[str]:
    """Return what the customer typed, and the tool input that the model derived from it."""
    match message:
        case Question():
            return [message.text]
        case SystemMessage():
            return [
                text for key, text in message.details.items() if key not in _UNTOKENIZED_DETAILS
            ]
        case Answer():
            inputs = [call.request.input for call in message.calls.values()]
            return [*_iterate_scalars(inputs), message.rating.comment if message.rating else ""]
    return []


def _get_email_fields(message: Message) -> list[str]:
    """Return the account's address, or the one that was entered for a reply."""
    emails: list[str | None] = []
    if isinstance(message, SystemMessage):
        emails = [message.details.get("email")]
    elif isinstance(message, Answer):
        customers = [message.started.metadata.customer]
        customers += [
            event.customer for event in message.events if isinstance(event, AnswerResumed)
        ]
        emails = [customer.email for customer in customers if customer]
    return [normalize_email(email) for email in emails if email]


def _find_emails(text: str) -> set[str]:
    return set(_EMAIL.findall(_UNSPACED_SCRIPT.sub(" ", text))) if "@" in text else set()


def _iterate_scalars(data: object) -> Iterator[str]:
    stack = [data]
    while stack:
        if isinstance(value := stack.pop(), dict):
            stack += value.values()
        elif isinstance(value, list | tuple):
            stack += value
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _hash_term(text: str, size: int) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()
