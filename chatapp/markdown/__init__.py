"""An incremental markdown renderer that converts text deltas to DOM patches.

See docs/markdown.md.
"""

from .bidi import direction, plain_html
from .diff import Patch
from .live import LiveMarkdown
from .rendering import render

__all__ = ["LiveMarkdown", "Patch", "direction", "plain_html", "render"]
