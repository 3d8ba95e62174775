"""Front matter and template syntax in the Markdown of static site generators."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml
from markdown_it import MarkdownIt

from chatapp.shop.help.article import DocumentReadError

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.S | re.M)
_LEADING_COMMENTS = re.compile(
    r"(?:[\s\ufeff]*(?:<!--.*?-->|\{/\*.*?\*/\}|\{#.*?#\}|\{\{/\*.*?\*/\}\}))*+", re.S
)
_FIELDS_START = re.compile(r"""\s*(#.*\n\s*)*(["']?[\w-]+["']? *[:=]|\[|\{|\Z)""")
# Authors write `title: Returns: the rules`, which is invalid YAML.
_TITLE_WITH_COLON = re.compile(
    r"""^((?:title|description) *: +)([^"'\s>|].*: .*?) *$""", re.I | re.M
)

_CODE = r"(?P<code>^ *(?P<fence>```|~~~).*?^ *(?P=fence)|`[^`\n]+`)"
# (pattern, replacement) pairs, applied outside code spans and fences.
_TEMPLATE_SYNTAX = [
    (r"\{%-?\s*comment\s*-?%\}.*?\{%-?\s*endcomment\s*-?%\}|\{/\*.*?\*/\}", ""),
    (r"""\{\{[<%]\s*(?:rel)?ref\s+"?(?P<text>[^"\s]+)"?\s*[>%]\}\}""", r"\g<text>"),
    (r"\{%\s*link\s+(?P<text>\S+)\s*%\}", r"/\g<text>"),
    (r"""\{\{\s*["'](?P<text>[^"'\n]*)["']\s*\|[^{}]*\}\}""", r"\g<text>"),
    (r"""(?:\{%|\{\{[<%])[^{}]*?\btitle="(?P<text>[^"]*)"[^{}]*\}\}?""", r"\n\n**\g<text>**\n\n"),
    (r"\{%[^{}]*%\}|\{\{[^{}]*\}\}|\{:[^{}\n]*\}|[ ]\{#[\w-]+\}", ""),
    (r"^ *:::+ *\w*\[?(?P<text>[^\]\n]*)\]?$", r"\n\g<text>\n"),
    (r"(?<=^> )\[![A-Z]+\]\s*?$", ""),
]
_MDX_SYNTAX = [
    (r"""^import\s[^'"]*['"][^'"\n]+['"];?[ ]*$""", ""),
    (r"^export (?:const|default|function|let)\b.*?(?=\n\n|\Z)", ""),
    (r"=\{(?:[^{}]|\{[^{}]*\})*\}", '=""'),
    (r"""^ *<[A-Z][^<>]*?\b(?:label|title)="(?P<text>[^"]*)"[^<>]*>""", r"\n\n**\g<text>**\n\n"),
    (r"^ *</?[A-Z][\w.]*(?:\s[^<>]*)?/?> *$", ""),
]
# Lowercase, without "-" and "_".
_UNPUBLISHED_KEYS = ("draft", "isdraft", "hidden", "unlisted", "private", "internal", "headless")
_PUBLISHED_KEYS = ("published", "publish", "public")
_UNPUBLISHED_STATUSES = (
    "draft",
    "private",
    "hidden",
    "internal",
    "unpublished",
    "pending",
    "trash",
)
_TRUE_VALUES = ("true", "yes", "on", "1", "")
_FALSE_VALUES = ("false", "no", "off", "0", "", "null", "none", "~")
_QUESTION_KEYS = ("question", "title", "q")
_ANSWER_KEYS = ("answer", "content", "text", "body", "a")


def split_front_matter(source: str) -> tuple[dict[str, Any], str]:
    """Return the front matter of `source`, with lowercase keys, and the body.

    Raise `DocumentReadError` if the front matter is unterminated or invalid.
    """
    source = strip_leading_comments(source)
    if re.match(r'\s*\{\s*"', source):  # Hugo also accepts JSON, with no delimiters.
        fields, end = json.JSONDecoder().raw_decode(source := source.lstrip())
        return {key.lower(): value for key, value in fields.items()}, source[end:]
    match = _FRONT_MATTER.match(source)
    if not match or not _FIELDS_START.match(match[2]):
        if re.match(r"\s*(---|\+\+\+)[ \t]*\n[\w-]+ *[:=]", source):
            raise DocumentReadError("its front matter has no closing line")
        return {}, source
    try:
        if match[1] == "+++":
            fields = tomllib.loads(match[2])
        else:
            yaml_text = _TITLE_WITH_COLON.sub(lambda line: f"{line[1]}>-\n  {line[2]}", match[2])
            # BaseLoader keeps every scalar as a string, so that "title: No" is not False.
            fields = yaml.load(yaml_text, yaml.BaseLoader) or {}
    except (tomllib.TOMLDecodeError, yaml.YAMLError) as error:
        detail = getattr(error, "problem", None) or error
        raise DocumentReadError(f"its front matter is not valid: {detail}") from None
    if not isinstance(fields, dict):
        return {}, source
    return {key.lower(): value for key, value in fields.items()}, source[match.end() :]


def strip_leading_comments(source: str) -> str:
    return _LEADING_COMMENTS.sub("", source, count=1)


def normalize_key(key: str) -> str:
    return re.sub("[-_]", "", key.lower())


def find_unpublished_flag(fields: dict[str, Any]) -> str | None:
    """Return the field that marks a document as unpublished, such as "draft: true", or None.

    A flag with an unrecognized value, such as "draft: ture", counts as unpublished.
    """
    for key, raw_value in fields.items():
        name, value = normalize_key(key), str(raw_value).strip().lower()
        if (
            (name in _UNPUBLISHED_KEYS and value not in _FALSE_VALUES)
            or (name in _PUBLISHED_KEYS and value not in _TRUE_VALUES)
            or (name in ("status", "visibility") and value in _UNPUBLISHED_STATUSES)
        ):
            return f"{key.lower()}: {value}"
        if name == "password" and value not in _FALSE_VALUES:
            return "with a password"
    return None


def extract_faq_entries(value: Any) -> Iterator[str]:
    """Yield, as Markdown, the questions and answers that some themes list in front matter."""
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict) and find_unpublished_flag(item):
            continue
        if isinstance(item, dict):
            question = next(filter(None, map(item.get, _QUESTION_KEYS)), None)
            answer = next(filter(None, map(item.get, _ANSWER_KEYS)), None)
            if isinstance(question, str) and isinstance(answer, str):
                yield f"## {question}\n\n{answer}\n\n"
        if isinstance(item, dict | list):
            yield from extract_faq_entries(item)


def render_markdown(markdown: str, is_mdx: bool) -> str:
    """Render `markdown` to HTML, dropping template tags and keeping the text between them."""
    # Docusaurus also parses .md files as MDX.
    is_mdx = is_mdx or bool(re.search(_MDX_SYNTAX[0][0], markdown, re.M))
    for pattern, replacement in _MDX_SYNTAX if is_mdx else []:
        markdown = _replace_outside_code(pattern, replacement, markdown)
    parser = MarkdownIt().enable(["table", "strikethrough"])
    if is_mdx:
        parser.disable("code")
    html: str = parser.render(strip_template_tags(markdown))
    return html


def strip_template_tags(text: str) -> str:
    """Remove the template tags of Liquid, Hugo, GitBook and Docusaurus."""
    for pattern, replacement in _TEMPLATE_SYNTAX:
        text = _replace_outside_code(pattern, replacement, text)
    return text


def _replace_outside_code(pattern: str, replacement: str, markdown: str) -> str:
    code_or_pattern = re.compile(f"{_CODE}|{pattern}", re.S | re.M)
    return code_or_pattern.sub(lambda match: match["code"] or match.expand(replacement), markdown)
