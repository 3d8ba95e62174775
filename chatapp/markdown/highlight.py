"""Syntax highlighting. Pygments cannot be interrupted, so its input is limited instead."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from pygments import token
from pygments.lexers import get_lexer_by_alias

from .budget import Budget
from .tree import escape_html

_LANGUAGES = (
    *("bash", "css", "diff", "go", "html", "ini", "java", "javascript", "json", "php"),
    *("python", "ruby", "rust", "sql", "toml", "typescript", "xml", "yaml", "csharp", "c"),
)
_LEXERS = frozendict(
    (alias, lexer)
    for lexer in (get_lexer_by_alias(name, startinline=True) for name in _LANGUAGES)
    for alias in lexer.aliases
)
_LEXERS |= {"yml": _LEXERS["yaml"], "jsx": _LEXERS["js"], "tsx": _LEXERS["ts"]}

_CSS_CLASSES = frozendict(
    {
        token.Comment: "c",
        token.Keyword: "k",
        token.Operator.Word: "k",
        token.Name.Tag: "k",
        token.Generic.Deleted: "k",
        token.String: "s",
        token.Generic.Inserted: "s",
        token.Number: "n",
        token.Name.Attribute: "n",
        token.Name.Builtin: "n",
        token.Name.Class: "f",
        token.Name.Decorator: "f",
        token.Name.Function: "f",
    }
)

# Some lexers are quadratic or cubic in the length of a line, or of a run of whitespace.
_PATHOLOGICAL_INPUT = re.compile(r"^.{400}|\s{80}", re.MULTILINE)
# Others rescan everything after an unclosed comment or string, so long code is lexed in chunks.
# A chunk preferably ends before an unindented paragraph, where a lexer is likely in its root state.
_CHUNK = re.compile(r".{1,2000}\Z|.{500,2000}\n\n(?=\S)|.{1,2000}\n", re.DOTALL)


def highlight_code(code: str, language: str, budget: Budget) -> str | None:
    """Return `code` as highlighted HTML in which no element spans two lines.

    Return None if `language` is unsupported, `code` could be slow to lex or exceeds `budget`, or
    no token has a CSS class.
    """
    language = language.lower()
    if (
        language not in _LEXERS
        or _PATHOLOGICAL_INPUT.search(code)
        or not budget.try_consume_highlighting(code)
    ):
        return None
    html = _highlight(code, language)
    return html if "<" in html else None


@lru_cache(maxsize=64)  # A block is rendered when it closes, and again on page load.
def _highlight(code: str, language: str) -> str:
    return "".join(
        html for chunk in _CHUNK.findall(code) for html in _render_spans(chunk, language)
    )


def _render_spans(code: str, language: str) -> Iterator[str]:
    tokens = list(_LEXERS[language].get_tokens_unprocessed(code))
    if "".join(text for _, _, text in tokens) != code:  # Highlighting must not drop characters.
        yield escape_html(code)
        return
    for css_class, group in groupby(tokens, lambda item: _get_css_class(item[1])):
        lines = escape_html("".join(text for _, _, text in group)).split("\n")
        yield "\n".join(
            f'<span class="{css_class}">{line}</span>' if css_class and line else line
            for line in lines
        )


@cache
def _get_css_class(token_type: token._TokenType) -> str:
    parent = token_type.parent
    return _CSS_CLASSES.get(token_type) or (_get_css_class(parent) if parent else "")
