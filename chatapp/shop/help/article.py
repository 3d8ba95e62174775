"""Data types and errors shared by ingestion, storage and search."""

from msgspec import Struct

MAX_TITLE_LENGTH = 200


class Article(Struct, frozen=True):
    """An article, converted from its source format to plain Markdown."""

    origin: str  # The file path or URL that it was read from.
    title: str
    markdown: str
    url: str | None = None  # Where the shop publishes it. If None, the chat hosts it.
    slug: str = ""  # A file's relative path without the extension, such as "shipping/abroad".
    digest: str = ""  # SHA-256 of a file's bytes, so that an unchanged file is not reconverted.
    omissions: tuple[str, ...] = ()  # Why each unreadable part, such as a scanned page, is missing.


type OmissionsByOrigin = dict[str, tuple[str, ...]]  # An index does not store `Article.omissions`.


class HtmlPage(Struct, frozen=True):
    """An article passed to `Help.add_source`. `html` is its body, without menus or footers."""

    title: str
    url: str
    html: str


class Skipped(Struct, frozen=True):
    """A file, page or whole source that was not ingested. Staff read `reason`."""

    name: str
    reason: str


class IngestionSchedule(Struct, frozen=True):
    """What the passing of time changes in a source. The values are Unix times."""

    # By origin: an `expiryDate`, or when the last good version of a failing page is dropped.
    expiry_times: dict[str, float] = {}
    next_change_time: float | None = None  # The first expiry or `publishDate` to come.


class DocumentExcludedError(Exception):
    """The document is not an article, or no longer is. Any previous version is dropped."""


class DocumentReadError(Exception):
    """The document or source could not be read this time. Any previous version is kept."""
