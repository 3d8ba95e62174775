"""Ingests a directory of files."""

import hashlib
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from chatapp.shop.help.article import DocumentExcludedError, DocumentReadError
from chatapp.shop.help.files import find_exclusion_reason, walk_files
from chatapp.shop.help.ingestion.converters import CONVERTERS_BY_EXTENSION
from chatapp.shop.help.ingestion.formats import MAX_DOCUMENT_BYTES
from chatapp.shop.help.ingestion.publication import TEXT_EXTENSIONS, parse_publication_period
from chatapp.shop.help.ingestion.result import IngestionResult
from chatapp.shop.help.links import rewrite_file_link, strip_extension


def ingest_directory(directory: Path, result: IngestionResult) -> None:
    """Add each file to `result`, as an article or as skipped.

    Raise `DocumentReadError` if `directory` itself cannot be listed.
    """

    def skip_directory(path: str, cause: OSError | str) -> None:
        if isinstance(cause, str):
            result.add_skipped(path, cause)
            return
        if Path(path) == directory:
            raise DocumentReadError(cause.strerror)
        result.add_skipped(path, str(cause.strerror))
        for origin in result.previous_articles:
            if Path(origin).is_relative_to(path):
                result.keep_previous_article(origin)

    used_slugs: set[str] = set()
    for path in map(Path, walk_files(directory, skip_directory)):
        origin = str(path)
        with result.guard_document(origin):
            if reason := find_exclusion_reason(path, directory):
                raise DocumentExcludedError(reason)
            relative_path = path.relative_to(directory).as_posix()
            slug = strip_extension(relative_path)
            if slug in used_slugs:  # Of "terms.md" and "terms.pdf", the second keeps its extension.
                slug = relative_path
            _ingest_file(path, slug, result)
        if article := result.articles.get(origin):
            used_slugs.add(article.slug)


def _ingest_file(path: Path, slug: str, result: IngestionResult) -> None:
    """Convert the file at `path`, or keep its previous article if the file is unchanged."""
    converter = CONVERTERS_BY_EXTENSION.get(path.suffix.lower())
    if not converter:
        raise DocumentExcludedError("only Markdown, MDX, HTML, text, PDF and .docx files are read")
    if path.name == "SUMMARY.md":
        raise DocumentExcludedError("it is a table of contents")
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        raise DocumentExcludedError("its name is not UTF-8; rename it")
    if path.is_symlink() and not path.exists():
        raise DocumentExcludedError("it is a symlink to a missing file")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise DocumentReadError(f"it is over {MAX_DOCUMENT_BYTES // 10**6} MB")
    if not path.is_file():
        raise DocumentExcludedError("it is not an ordinary file")
    data = path.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    origin = str(path)
    previous_article = result.previous_articles.get(origin)
    if previous_article and (previous_article.digest, previous_article.slug) == (digest, slug):
        result.keep_previous_article(origin)
        return
    if path.suffix.lower() in TEXT_EXTENSIONS:
        result.apply_publication_period(origin, parse_publication_period(origin, data))
    article = converter(origin, data, partial(rewrite_file_link, slug))
    result.add_article(replace(article, slug=slug, digest=digest))
