"""The exceptions that cross package boundaries."""

lazy from pydantic import ValidationError


class SettingsError(ValueError):
    """The chat cannot start. The message is one line that says what to do."""


class RequestError(Exception):
    """A request was rejected, and changed nothing.

    `code` selects the HTTP status and the translated message, into which `detail` is interpolated.
    """

    def __init__(
        self, code: str, detail: str | int = "", *, retry_after: float | None = None
    ) -> None:
        super().__init__(code, detail)
        self.code, self.detail, self.retry_after = code, detail, retry_after


class DatabaseUnavailableError(Exception):
    """The database is locked, full or unreachable. The message is for the log."""


class ToolError(Exception):
    """A tool failure whose message the model and the customer may read."""


class Undeliverable(Exception):
    """A delivery failed permanently. Its job is not retried, and is kept for `chatapp outbox`."""


def format_validation_error(error: ValidationError) -> str:
    """Return the first five errors on one line, without their inputs, which may be secret."""
    return "; ".join(
        ".".join(map(str, detail["loc"]))[:80]
        + (": " if detail["loc"] else "")
        + detail["msg"].removeprefix("Value error, ")
        for detail in error.errors(include_url=False, include_input=False)[:5]
    )
