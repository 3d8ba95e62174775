"""markdown-it's inline tokenizer, configured with this package's rules."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from . import definitions, links, repair
from .budget import MAX_NESTING_DEPTH

# Matches at every position where an inline rule could start. Text with no match is plain text.
# The pattern starts with a character class, which `re` searches far faster than an alternation.
INLINE_RULE_START = re.compile(
    r"""
    [\n\\`*_~\[\]<&|@!hw] (?<![A-Za-z0-9][hw])
    (?: (?<![hw]) | ttps?:// | ww\. | [tpsw:/]{0,6}\Z )  # An h or a w must start a URL.
    """,
    re.VERBOSE,
)

_BR_TAG = re.compile(r"<br ?/?>", re.IGNORECASE)


class _Tokenizer(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        # `links.build_link` validates `url` later. Rejecting it here would display the raw syntax.
        return True

    def normalizeLink(self, url: str) -> str:
        return links.normalize_url(url)

    def normalizeLinkText(self, link: str) -> str:
        return link


def _parse_cell_break(state: StateInline, silent: bool) -> bool:
    """Tokenize `<br>` in a table cell as a hard break (an inline rule)."""
    match = state.env["in_cell"] and _BR_TAG.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = match.end()
    return True


tokenizer = _Tokenizer("commonmark", {"html": False, "maxNesting": MAX_NESTING_DEPTH})
tokenizer.enable("strikethrough").disable(["html_inline", "fragments_join"])
tokenizer.inline.terminator_re = INLINE_RULE_START
tokenizer.inline.ruler.after("text", "ambiguous_suffix", repair.hide_ambiguous_suffix)
tokenizer.inline.ruler.before("backticks", "unclosed_code", repair.repair_unclosed_code)
tokenizer.inline.ruler.after("image", "footnote", definitions.parse_footnote)
tokenizer.inline.ruler.after("footnote", "incomplete_link", repair.repair_incomplete_link)
tokenizer.inline.ruler.push("bare_url", links.parse_bare_url)
tokenizer.inline.ruler.push("cell_break", _parse_cell_break)
