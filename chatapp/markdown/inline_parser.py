"""Inline parsing for one document, with its budget, cache and link definitions."""

import re
from typing import NamedTuple

from . import bidi
from .budget import STEPS_PER_BRACKET, Budget
from .definitions import Definitions, ReferenceTable, parse_leading_definitions
from .inline_tree import InlineResult, build_inline_tree
from .text_state import TextState
from .tokenizer import INLINE_RULE_START
from .tree import Children, escape_html, extend_children

COST_PER_STEP = 16  # One parse step costs about as much as this many plain characters.

_LAST_WORD = re.compile(r".+([ \n，。、][^\s，。、]+)\s*\Z", re.DOTALL)


class _StablePrefix(NamedTuple):
    """A prefix of a streaming text, whose tree no appended text can change."""

    text: str
    children: Children


class ParseCache:
    """Parse results that a document shares with its snapshots, so that no frame repeats a parse."""

    def __init__(self) -> None:
        self.complete_results: dict[tuple[str, bool, bool], InlineResult] = {}
        self.stable_prefix = _StablePrefix("", [])


class InlineParser:
    """Parses a document's paragraphs, headings and cells, and tracks their link references.

    The first pass cannot resolve references, because a definition may follow its use. If that
    affects the output, `create_second_pass_parser` returns a parser that has the definitions.
    """

    def __init__(self, references: ReferenceTable | None = None) -> None:
        self.budget = Budget()
        self.cache = ParseCache()
        self.has_rtl = False  # The document so far contains a right-to-left letter.
        self.ends_in_text = False  # Plain text can be appended to the last text node.
        self.parse_cost = 0  # The approximate cost of the streaming text, in characters parsed.

        self._references = references or ReferenceTable({}, is_complete=False)
        self._referenced_labels = frozenset(self._references.definitions)
        self._definitions: Definitions = {}
        self._has_speculative_link = False

    def copy(self) -> InlineParser:
        clone = object.__new__(InlineParser)
        clone.__dict__ = {**self.__dict__, "budget": self.budget.copy()}
        return clone

    def create_second_pass_parser(self, text_state: TextState) -> InlineParser | None:
        """Return a parser with the referenced definitions, or None if the output would be equal."""
        used_definitions = {
            label: link
            for label, link in self._definitions.items()
            if label in self._referenced_labels
        }
        references = ReferenceTable(used_definitions, is_complete=text_state is TextState.COMPLETE)
        if used_definitions or (self._has_speculative_link and references.is_complete):
            return InlineParser(references)
        return None

    def extract_definitions(self, text: str, text_state: TextState) -> str:
        """Record the leading definitions in `text`, and return it without the referenced ones.

        Unreferenced definitions remain, as visible text.
        """
        output, offset = "", 0
        for label, link, start, end in parse_leading_definitions(text):
            is_complete = text_state is TextState.COMPLETE or text[end - 1] == "\n"
            is_new = is_complete and label not in self._definitions
            if is_new and self.budget.try_consume_steps(STEPS_PER_BRACKET):
                self._definitions = {**self._definitions, label: link}
            is_used = is_new and label in self._definitions and label in self._referenced_labels
            # Escape the bracket, or the definition would count as a reference to itself.
            output += text[offset:start] + ("" if is_used else "\\" + text[start:end])
            offset = end
        return output + text[offset:]

    def parse_text(self, text: str, text_state: TextState, *, in_cell: bool = False) -> Children:
        """Return the tree of `text`. The caller may mutate it only if `text` is `STREAMING`."""
        if text_state is TextState.STREAMING:
            return self._parse_streaming_text(text, in_cell)
        if text_state is TextState.COMPLETE:
            text = text.rstrip(" \t\n")
        return self._parse_within_budget(text, text_state, in_cell).children

    def _parse_streaming_text(self, text: str, in_cell: bool) -> Children:
        """Parse only the part of `text` after the stable prefix, and then extend that prefix."""
        visible_text = bidi.strip_trailing_number(text) if self.has_rtl else text
        prefix = self.cache.stable_prefix
        if not visible_text.startswith(prefix.text):
            prefix = _StablePrefix("", [])
        suffix = visible_text[len(prefix.text) :]
        steps_before = self.budget.steps_used
        result = self._parse_within_budget(suffix, TextState.STREAMING, in_cell)
        children = prefix.children.copy()
        extend_children(children, result.children)

        self.ends_in_text = result.ends_in_text and len(visible_text) == len(text)
        step_count = self.budget.steps_used - steps_before
        self.parse_cost = len(suffix) + COST_PER_STEP * step_count + len(children) + len(text) // 64
        if self.ends_in_text and result.is_stable and not in_cell:
            word = _LAST_WORD.match(suffix)
            if word and isinstance(last_text := children[-1], str) and last_text.endswith(word[1]):
                prefix_children = children[:-1]
                extend_children(prefix_children, [last_text.removesuffix(word[1])])
                prefix_text = text[: len(prefix.text) + word.start(1)]
                self.cache.stable_prefix = _StablePrefix(prefix_text, prefix_children)
        return children

    def _parse_within_budget(self, text: str, text_state: TextState, in_cell: bool) -> InlineResult:
        """Parse `text`, or treat it as plain text if it has no markup or exceeds the budget."""
        step_count = len(INLINE_RULE_START.findall(text))
        if not step_count or not self.budget.try_consume_steps(
            step_count + STEPS_PER_BRACKET * text.count("[")
        ):
            return self._build_plain_result(text)

        cache_key = (text, in_cell, self.has_rtl)
        is_cacheable = text_state is TextState.COMPLETE
        result = self.cache.complete_results.get(cache_key) if is_cacheable else None
        if not result:
            result = build_inline_tree(
                text, text_state, self._references, in_cell=in_cell, has_rtl=self.has_rtl
            )
            if is_cacheable:
                self.cache.complete_results[cache_key] = result
        # Charge for the output, because many references can repeat one long definition.
        if not self.budget.try_consume_steps(result.link_attribute_length // 16):
            return self._build_plain_result(text)
        if result.unresolved_labels:
            self._referenced_labels |= result.unresolved_labels
            self._has_speculative_link |= result.has_speculative_link
        return result

    def _build_plain_result(self, text: str) -> InlineResult:
        text = text.rstrip(" \t\n")
        if not text:
            return InlineResult([], False)
        return InlineResult(bidi.isolate_numbers(text) if self.has_rtl else [escape_html(text)])
