"""Computes the DOM patches that transform one tree into another."""

from typing import NamedTuple

from .tree import Children, Node, render_html


class Patch(NamedTuple):
    """A CSS selector, an htmx swap style, and the HTML to swap in."""

    target: str
    swap: str
    html: str


def diff_trees(selector: str, old: Node, new: Node) -> list[Patch]:
    """Return the patches that transform `old`, the element at `selector`, into `new`.

    Patches are in document order, and their selectors index from the last child, so that no patch
    invalidates the selector of a later one.
    """
    if old.tag != new.tag or old.attributes != new.attributes:
        return [Patch(selector, "outerHTML", render_html([new]))]

    old_children, new_children = old.children[new.pruned_count - old.pruned_count :], new.children
    start = len(old_children) - 2  # Nearly every change is in the last two children.
    if start < 0 or old_children[:start] != new_children[:start]:
        start = 0
    patches = []
    for index in range(start, len(old_children)):
        old_child = old_children[index]
        new_child = new_children[index] if index < len(new_children) else None
        if old_child == new_child:
            continue
        if isinstance(old_child, Node) and isinstance(new_child, Node):
            child_selector = _build_child_selector(selector, old_children, index)
            patches += diff_trees(child_selector, old_child, new_child)
            continue

        removed, added = old_children[index:], new_children[index:]
        if (
            isinstance(old_child, str)
            and isinstance(new_child, str)
            and new_child.startswith(old_child)
        ):
            removed, added = removed[1:], [new_child[len(old_child) :], *added[1:]]
        if any(isinstance(child, str) for child in removed):  # A text node has no selector.
            html = "".join(new.pruned_html) + render_html(new_children)
            return [Patch(selector, "innerHTML", html)]
        for removed_index in range(len(old_children) - len(removed), len(old_children)):
            child_selector = _build_child_selector(selector, old_children, removed_index)
            patches.append(Patch(child_selector, "delete", ""))
        break
    else:
        added = new_children[len(old_children) :]
    if added:
        patches.append(Patch(selector, "beforeend", render_html(added)))
    return patches


def find_last_element(selector: str, children: Children) -> tuple[str, Children]:
    """Descend through last children, and return the innermost element's selector and children."""
    while children and isinstance(last_child := children[-1], Node):
        selector, children = f"{selector}>{last_child.tag}:last-child", last_child.children
    return selector, children


def restore_pruned_children(node: Node, full_node: Node) -> Node:
    """Return `node` with its pruned descendants restored from the unpruned `full_node`."""
    children = full_node.children[: node.pruned_count] + node.children
    for index, (child, full_child) in enumerate(zip(children, full_node.children, strict=False)):
        if index >= node.pruned_count and isinstance(child, Node) and isinstance(full_child, Node):
            children[index] = restore_pruned_children(child, full_child)
    return Node(node.tag, node.attributes, children)


def _build_child_selector(parent_selector: str, siblings: Children, index: int) -> str:
    element, *following = [child for child in siblings[index:] if isinstance(child, Node)]
    pseudo_class = f"nth-last-child({len(following) + 1})" if following else "last-child"
    return f"{parent_selector}>{element.tag}:{pseudo_class}"
