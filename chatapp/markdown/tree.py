"""The HTML tree, and its serialization."""

from collections.abc import Sequence
from typing import NamedTuple


class Node(NamedTuple):
    """An element. The first `pruned_count` children, which the client has, are kept as HTML."""

    tag: str
    attributes: str
    children: Children
    pruned_count: int = 0
    pruned_html: Sequence[str] = ()


# A string is escaped HTML. Strings are never empty or adjacent, so equal DOMs have equal trees.
type Children = list[Node | str]


def escape_html(text: str) -> str:
    # `&#13;` decodes to a carriage return, which would terminate a line of an SSE stream.
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "\n")


def format_attribute(name: str, value: object) -> str:
    """Return ` name="value"`, with a leading space and with `value` escaped."""
    escaped_value = escape_html(str(value)).replace('"', "&quot;")
    return f' {name}="{escaped_value}"'


def extend_children(children: Children, new_children: Children) -> None:
    """Append `new_children` to `children`, merging adjacent strings and dropping empty ones."""
    for child in new_children:
        if isinstance(child, str) and children and isinstance(children[-1], str):
            children[-1] += child
        elif child:
            children.append(child)


def render_html(children: Children) -> str:
    return "".join(
        [child if isinstance(child, str) else _render_element(child) for child in children]
    )


def _render_element(node: Node) -> str:
    start_tag = f"<{node.tag}{node.attributes}>"
    if node.tag in ("br", "hr", "input"):
        return start_tag
    return f"{start_tag}{''.join(node.pruned_html)}{render_html(node.children)}</{node.tag}>"
