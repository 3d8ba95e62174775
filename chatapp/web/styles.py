"""Scopes our stylesheets, so that they do not restyle a host's page that contains the chat."""

import re

# The class is on <html> and <body> in our own pages, and on the chat's element in a host's layout.
_SCOPE = ":where(.chatapp,.chatapp *)"
_SCOPE_ROOT = ":where(.chatapp:not(.chatapp *))"

_COMMENTS_AND_WHITESPACE = re.compile(r"/\*.*?\*/\s*|(?<=[{};])\s+", re.S)
_RULE_PRELUDE = re.compile(r"(^|[{}])([^{}]+)(?={)")
_AT_RULE_OR_KEYFRAME = re.compile(r"@|(from|to)\b|\d")


def scope_css(css: str) -> str:
    """Restrict unnested rules to the chat's elements, without changing their specificity.

    `:root` then matches the chat's outermost element.
    """
    return _RULE_PRELUDE.sub(_scope_rule, _COMMENTS_AND_WHITESPACE.sub("", css))


def _scope_rule(match: re.Match[str]) -> str:
    brace, prelude = match[1], match[2].strip()
    if _AT_RULE_OR_KEYFRAME.match(prelude):
        return brace + prelude
    return brace + ",".join(map(_scope_selector, _split_selectors(prelude)))


def _scope_selector(selector: str) -> str:
    element, colons, pseudo_element = selector.strip().partition("::")
    return f"{element.replace(':root', _SCOPE_ROOT)}{_SCOPE}{colons}{pseudo_element}"


def _split_selectors(selector_list: str) -> list[str]:
    """Split at the commas that are outside parentheses."""
    selectors: list[str] = []
    for fragment in selector_list.split(","):
        if selectors and selectors[-1].count("(") > selectors[-1].count(")"):
            selectors[-1] += f",{fragment}"
        else:
            selectors.append(fragment)
    return selectors
