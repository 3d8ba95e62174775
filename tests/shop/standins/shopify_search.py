"""Shopify's search syntax: terms, quoted values, OR, and negation. Values match loosely."""

import re

TERM = re.compile(r"""\s*(-|NOT\s+)?(?:(\w+):)?(?:"((?:\\.|[^"\\])*)"|([^\s"\\():]+))(?=\s|$)""")


def parse_search(query):
    """Parse `query` into an OR of AND-groups of `(is_negated, field, value)` terms."""
    groups, offset = [[]], 0
    while query[offset:].strip():
        term = TERM.match(query, offset)
        assert term, f"Cannot parse {query!r} at offset {offset}"
        negated, field, phrase, word = term.groups()
        offset = term.end()
        if (field, word) == (None, "OR"):
            groups.append([])
        elif (field, word) != (None, "AND"):
            value = word.removesuffix("*") if word else re.sub(r"\\(.)", r"\1", phrase)
            groups[-1].append((bool(negated), field, value.lower()))
    return groups


def is_match(query, fields):
    """Test `query` against `fields`, which maps filter names to text. Bare words use key None."""
    return any(
        all((value in (fields[field] or "").lower()) != negated for negated, field, value in group)
        for group in parse_search(query or "")
    )
