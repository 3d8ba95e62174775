"""Detects messages that request no information, in the languages of `chatapp.locales`."""

import re
from collections.abc import Collection

from chatapp.shop.help.search.tokenizer import UNSPACED, tokenize_text

MAX_MESSAGE_LENGTH = 300
MAX_OTHER_WORDS = 2  # In a clause with a closing word: "Thanks for sorting that out".
MAX_OTHER_UNSPACED_CHARACTERS = 10

# Thanks and farewells.
_CLOSING_WORD_LIST = """
    thanks thank thankyou thx ty cheers appreciate appreciated bye goodbye danke dank dankeschön
    tschüss tschüs tschau wiedersehen merci revoir bientôt gracias adiós luego grazie ciao
    arrivederci bedankt dankjewel doei ziens obrigado obrigada tchau adeus valeu شكرا السلامة وداعا
    ありがと どうも さようなら 助かり 谢谢 謝謝 感谢 多谢 再见 拜拜
"""
# Greetings, acknowledgements and praise, with the function words of their usual phrases.
_COURTESY_WORD_LIST = """
    alright amazing awesome brilliant care clear cool day else enough evening everything excellent
    fantastic fine good great haha help helped helpful helps later lol lot lovely makes mind morning
    afternoon never nevermind nice night nope nothing oh perfect right see sense sorry sounds super
    sure take understood ve weekend wonderful works wow yeah yep
    alles das die für gut guten hallo hilfe ihre ja klar morgen nein perfekt prima schönen noch tag
    toll verstanden vielen war s abend
    accord au beaucoup bien bon bonjour bonne bonsoir c est journée non oui parfait salut tout très
    buenas bueno buenos de días eso es genial hola muchas noches perfecto sí tardes todo vale
    bene buonasera buongiorno capito mille perfetto salve tutto va
    dag duidelijk fijne goed goedemiddag goedemorgen hoi nee oké top
    boa bom dia entendi muito não noite olá oi ótimo perfeito sim tarde tudo
    مرحبا أهلا السلام عليكم حسنا تمام ممتاز نعم لا جزيلا
    こんにちは こんばんは おはよう はい いいえ わかりました 分かりました 了解 你好 您好
    好的 明白了 知道了
"""
_CLOSING_WORDS = frozenset(tokenize_text(_CLOSING_WORD_LIST))
_COURTESY_WORDS = _CLOSING_WORDS | frozenset(tokenize_text(_COURTESY_WORD_LIST))
_CLAUSE = re.compile(r"([^.,;:!?\n。，、！？،؟]+)([?？؟]?)")
# Marks an English question or request that has no question mark.
_REQUEST = re.compile(r"\b(how|what|when|where|which|why|do you|can|is there|need|want)\b", re.I)


def is_small_talk(message: str, stop_words: Collection[str]) -> bool:
    """Return whether every clause of `message` is a greeting, an acknowledgement or a closing."""
    return len(message) <= MAX_MESSAGE_LENGTH and all(
        _is_courtesy_clause(clause, bool(question_mark or _REQUEST.search(clause)), stop_words)
        for clause, question_mark in _CLAUSE.findall(message)
    )


def _is_courtesy_clause(clause: str, is_request: bool, stop_words: Collection[str]) -> bool:
    words = tokenize_text(clause)
    other_words = [word for word in words if word not in _COURTESY_WORDS and word not in stop_words]
    if is_request or not other_words:
        return not other_words
    has_closing = not _CLOSING_WORDS.isdisjoint(words) or any(map(_is_unspaced_closing, words))
    return has_closing and len(other_words) <= MAX_OTHER_WORDS


def _is_unspaced_closing(word: str) -> bool:
    return bool(UNSPACED.match(word)) and any(
        closing in word and len(word) - len(closing) <= MAX_OTHER_UNSPACED_CHARACTERS
        for closing in _CLOSING_WORDS
    )
