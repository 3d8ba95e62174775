"""Terminal output of text that a customer, the model or another server may have written."""

import click

from chatapp.conversations.text import sanitize_for_display


def echo_untrusted(text: str) -> None:
    """Print `text` without any character that could drive the terminal or reorder a line."""
    click.echo(sanitize_for_display(text))
