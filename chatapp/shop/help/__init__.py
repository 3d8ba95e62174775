"""Retrieval over the shop's own content. See docs/help.md.

1. Each directory or site is one of the `sources`, and has an `indexer` in every worker.
2. When a source is due, a child process (`ingestion`) reads its articles and builds an index.
3. The index is saved in the database (`index_store`), from which every worker loads it.
4. The `knowledge_base` combines those indexes and the `staff_answers` into a `snapshot`.
5. That has the `prompt_section` and the search, which `content` adds to the chat.

The imports are lazy because the child process imports this package, and must not load Flask.
"""

lazy from chatapp.shop.help.article import HtmlPage, Skipped
lazy from chatapp.shop.help.content import Help, help_of
lazy from chatapp.shop.help.staff_answers import StaffAnswer

__all__ = ["Help", "HtmlPage", "Skipped", "StaffAnswer", "help_of"]
