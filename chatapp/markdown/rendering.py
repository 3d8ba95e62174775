"""Non-streaming rendering."""

from .block_stack import BlockStack
from .document import Document
from .inline_parser import InlineParser
from .line import normalize_text
from .text_state import TextState
from .tree import render_html


def render(text: str, *, cut: bool = False, copy_label: str = "Copy") -> str:
    """Render `text` as the inner HTML of a `.prose` element.

    If `cut` is true, `text` is treated as truncated, and incomplete syntax at its end is repaired.
    `copy_label` is the accessible name of each code block's copy button.
    """
    text = normalize_text(text)
    text_state = TextState.TRUNCATED if cut else TextState.COMPLETE
    document = parse_document(text, text_state, copy_label, InlineParser())
    if second_pass_parser := document.inline_parser.create_second_pass_parser(text_state):
        document = parse_document(text, text_state, copy_label, second_pass_parser)
    return render_html(document.blocks)


def parse_document(
    text: str, text_state: TextState, copy_label: str, inline_parser: InlineParser
) -> Document:
    """Parse the normalized `text` in one pass, and return a document with all blocks closed."""
    *lines, last_line = text.split("\n")
    document = Document(BlockStack(copy_label, inline_parser))
    for line in lines:
        document.add_line(line)
    return document.create_snapshot(last_line, text_state)
