"""Entry point of the child process that `task.run_task` starts."""

import logging
import math
import os
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import msgspec
from msgspec.structs import replace

from chatapp.shop.help.article import Article, DocumentReadError
from chatapp.shop.help.ingestion.directory import ingest_directory
from chatapp.shop.help.ingestion.formats import convert_supplied_page
from chatapp.shop.help.ingestion.result import IngestionResult
from chatapp.shop.help.ingestion.task import (
    NEW_INDEX_FILE,
    PREVIOUS_INDEX_FILE,
    REPORT_FILE,
    TASK_FILE,
    IngestionReport,
    IngestionTask,
)
from chatapp.shop.help.search.index import Index, build_index
lazy from chatapp.shop.help.ingestion.crawler import crawl_site
lazy from chatapp.shop.help.ingestion.fetcher import CrawlLimits

TIMEOUT_SECONDS = 2 * 3600
MAX_STALE_SECONDS = 7 * 24 * 3600  # How long a crawled page is kept after its last good response.


def _ingest_source(task: IngestionTask, result: IngestionResult) -> None:
    if task.kind == "directory":
        ingest_directory(Path(task.location), result)
    elif task.kind == "site":
        crawl_site(task.location, result, CrawlLimits())
    for page in task.pages:
        with result.guard_document(page.url):
            result.add_article(convert_supplied_page(page, partial(urljoin, page.url)))


def ingest_task(
    task: IngestionTask, previous_articles: list[Article]
) -> tuple[IngestionResult, str | None]:
    """Return the result, and the error if the whole source failed."""
    max_stale_seconds = MAX_STALE_SECONDS if task.kind == "site" else math.inf
    result = IngestionResult(
        previous_articles,
        task.previous_expiry_times,
        stale_deadline=task.previous_finished_at + max_stale_seconds,
        now=task.started_at,
    )
    try:
        _ingest_source(task, result)
    except DocumentReadError as error:
        for origin in result.list_unread_origins():
            result.keep_previous_article(origin)
        return result, str(error)
    return result, None


def _execute_task(work_directory: Path) -> IngestionReport:
    task = msgspec.json.decode((work_directory / TASK_FILE).read_bytes(), type=IngestionTask)
    previous_index = (work_directory / PREVIOUS_INDEX_FILE).read_bytes()
    previous_articles = [
        replace(article, omissions=task.previous_omissions.get(article.origin, ()))
        for article in (Index([previous_index]).list_articles() if previous_index else [])
    ]
    result, source_error = ingest_task(task, previous_articles)
    articles = sorted(result.articles.values(), key=lambda article: article.origin)
    if articles != previous_articles or not (previous_index or source_error):
        (work_directory / NEW_INDEX_FILE).write_bytes(build_index(articles))
    omissions = {article.origin: article.omissions for article in articles if article.omissions}
    return IngestionReport(result.skipped, source_error, result.build_schedule(), omissions)


def _exit_when_stdin_closes(work_directory: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(work_directory, ignore_errors=True)
    os._exit(1)


def main(work_directory: Path) -> None:
    tempfile.tempdir = str(work_directory)  # Leftover files are then removed with the directory.
    os.nice(10)
    signal.alarm(TIMEOUT_SECONDS)  # For a hang that no other limit catches, such as blocked I/O.
    logging.disable()  # Parsers log malformed input. The report has the errors that matter.
    warnings.simplefilter("ignore")
    threading.Thread(target=_exit_when_stdin_closes, args=[work_directory], daemon=True).start()
    (work_directory / REPORT_FILE).write_bytes(msgspec.json.encode(_execute_task(work_directory)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
