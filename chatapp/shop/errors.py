"""`ShopError`, and its translation for tools and for `chatapp check`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from chatapp.errors import SettingsError, ToolError
from chatapp.tools.context import Context

log = logging.getLogger("chatapp.shop")


class ShopError(Exception):
    """A request to the shop failed. The message is for operators, and contains no secret."""


@contextmanager
def reraise_as_tool_error(ctx: Context) -> Iterator[None]:
    """Log a `ShopError`, and raise a `ToolError` that cannot be mistaken for an empty result."""
    try:
        yield
    except ShopError as error:
        log.error("%s", error)
        raise ToolError(ctx.text("shop_unavailable")) from None


@contextmanager
def reraise_as_settings_error() -> Iterator[None]:
    """Convert a `ShopError` to the `SettingsError` that `chatapp check` reports as a failure."""
    try:
        yield
    except ShopError as error:
        raise SettingsError(str(error)) from None
