"""One worker ingests a source, all workers load it, and a failure keeps the previous index."""

import hashlib
import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from chatapp import SettingsError
from chatapp.shop.help import HtmlPage, Skipped, help_of, index_store
from chatapp.shop.help.article import Article
from chatapp.shop.help.index_store import IndexStore, IngestionState, delete_unused_indexes
from chatapp.shop.help.indexer import SourceIndexer
from chatapp.shop.help.search.index import build_index
from chatapp.shop.help.sources import DirectorySource, SiteSource
from chatapp.testing import ToolCall
from tests.shop.help.support import build_page, write_files
from tests.support.app import on_both_databases
from tests.support.waiting import wait_until


def search_help(claude, harness, query):
    """Return the text of each passage that the `search_help` tool returns for `query`."""
    claude.reply(ToolCall("search_help", {"query": query}))
    claude.reply("Here you are.")
    harness.create_customer().ask()
    return [passage["text"] for passage in json.loads(claude.requests[-1].results[0]["content"])]


def get_article_html(harness):
    return harness.app.test_client().get("/chat/help/a").text


def ingest_source(create_harness, source):
    """Ingest `source`, and return the blob store that holds its index."""
    runtime = create_harness(CHAT_HELP=source).runtime
    runtime.checks["Help"]()
    return runtime.blobs


def reingest_source(harness):
    """Ingest the only source of `harness`, and return what it skipped."""
    [indexer] = harness.runtime.help.knowledge_base.indexers
    indexer.force_ingestion()
    return indexer.list_skipped()


def refresh_titles(indexer):
    indexer.refresh_index()
    return [article.title for article in indexer.index.list_articles()]


@pytest.fixture
def set_time(monkeypatch):
    """Return a function that sets the Unix time for indexers and their sources."""

    def set_time(unix_time):
        clock = SimpleNamespace(time=lambda: unix_time, monotonic=time.monotonic)
        monkeypatch.setattr("chatapp.shop.help.indexer.time", clock)
        monkeypatch.setattr("chatapp.shop.help.sources.time", clock)

    return set_time


@on_both_databases
def test_file_edit_propagates_to_every_worker(create_harness, tmp_path):
    directory = write_files(tmp_path / "help", {"a.md": "First."})
    workers = [create_harness(CHAT_HELP=directory) for _ in range(2)]
    assert all("First." in get_article_html(worker) for worker in workers)
    write_files(directory, {"a.md": "Second."})
    wait_until(lambda: all("Second." in get_article_html(worker) for worker in workers))
    # Only the state and the new index's one chunk remain.
    wait_until(lambda: len(workers[0].runtime.blobs.list_names("help/sources/")) == 2)


def test_previous_version_of_an_invalid_file_survives_a_restart(create_harness, tmp_path):
    directory = write_files(tmp_path / "help", {"a.md": "First."})
    harness = create_harness(CHAT_HELP=directory)
    assert "First." in get_article_html(harness)
    harness.close()
    write_files(directory, {"a.md": "---\nurl: htp:/x\n---\nSecond."})
    harness = create_harness(CHAT_HELP=directory)
    assert "First." in get_article_html(harness)
    [skipped] = help_of(harness.runtime).skipped()
    assert skipped.name.endswith("a.md") and "htp:/x" in skipped.reason


def test_only_one_worker_crawls_a_site(claude, create_harness, site):
    site.pages = {"/": build_page("Care", "Wax your boots.")}
    workers = [create_harness(CHAT_HELP=site.url) for _ in range(2)]
    for worker in workers:
        worker.runtime.worker.start()
    wait_until(
        lambda: all(
            search_help(claude, worker, "boots") == ["Wax your boots."] for worker in workers
        )
    )
    assert site.requested_paths == ["/robots.txt", "/"]


def test_site_outage_keeps_the_previous_articles(claude, create_harness, site):
    site.pages = {"/": build_page("Care", "Wax your boots.")}
    first, second = (create_harness(CHAT_HELP=site.url) for _ in range(2))
    first.runtime.checks["Help"]()
    site.pages = {"/": 502}
    [failure] = reingest_source(first)
    assert "HTTP 502; the last good" in failure.reason
    assert search_help(claude, second, "boots") == ["Wax your boots."]


def test_article_appears_and_expires_on_its_dates_without_an_edit(harness, tmp_path, set_time):
    dates = "publishDate: 2090-01-01T10:00:00Z\nexpiryDate: 2090-01-01T13:00:00+01:00"
    directory = write_files(tmp_path / "help", {"sale.md": f"---\n{dates}\n---\nHalf price."})
    indexer = SourceIndexer(DirectorySource(str(directory)), harness.runtime.blobs)
    for hour, expected in [(9, []), (10, ["sale"]), (12, [])]:
        set_time(datetime(2090, 1, 1, hour, tzinfo=UTC).timestamp())
        assert refresh_titles(indexer) == expected


def test_blocked_site_keeps_its_articles_for_one_week(harness, site, set_time):
    site.pages, start_time = {"/": build_page("Care")}, time.time()
    indexer = SourceIndexer(SiteSource(site.url), harness.runtime.blobs)
    for day, expected in [(0, ["Care"]), (1, ["Care"]), (6.9, ["Care"]), (7.1, [])]:
        set_time(start_time + day * 24 * 3600)
        assert refresh_titles(indexer) == expected
        site.pages = {"/": 403}
    assert indexer.list_skipped() == [Skipped(site.url, "the site answered HTTP 403")]


def test_configured_page_that_answers_404_is_removed(harness, site):
    site.pages = {"/pages/returns": build_page("Returns")}
    indexer = SourceIndexer(SiteSource(f"{site.url}/pages/returns"), harness.runtime.blobs)
    assert refresh_titles(indexer) == ["Returns"]
    site.pages = {}
    indexer.force_ingestion()
    assert indexer.index.list_articles() == []
    assert [entry.reason for entry in indexer.list_skipped()] == ["the site answered HTTP 404"]


def test_check_fails_if_a_configured_page_answers_404(harness, site):
    result = harness.run_cli("check", exit_code=1, CHAT_HELP=f"{site.url}/pages/returns")
    assert "Help: failed" in result.output and "HTTP 404" in result.output


def create_host_indexer(monkeypatch, harness, hostname, directory):
    """Return the indexer of a host whose CHAT_HELP is "help", relative to `directory`."""
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: hostname)
        patch.chdir(directory)
        return SourceIndexer(DirectorySource("help"), harness.runtime.blobs)


def test_host_serves_its_own_directory_after_another_host_stored_a_different_one(
    harness, tmp_path, monkeypatch
):
    write_files(tmp_path, {"a/help/current.md": "Words.", "b/help/removed.md": "Words."})
    first, second = (
        create_host_indexer(monkeypatch, harness, name, tmp_path / name) for name in "ab"
    )
    first.refresh_index()
    assert refresh_titles(second) == ["removed"]
    assert refresh_titles(first) == ["current"]


def test_new_host_keeps_the_last_good_version_of_an_invalid_file(harness, tmp_path, monkeypatch):
    write_files(tmp_path, {"help/a.md": "Words."})
    create_host_indexer(monkeypatch, harness, "old", tmp_path).refresh_index()
    write_files(tmp_path, {"help/a.md": "---\nurl: x\n---\nWords."})
    assert refresh_titles(create_host_indexer(monkeypatch, harness, "new", tmp_path)) == ["a"]


def test_directory_index_from_earlier_rules_is_rebuilt_without_an_edit(harness, tmp_path):
    content = "---\nprivate: true\n---\nSecret."
    directory = write_files(tmp_path / "help", {"a.md": content})
    source, blobs = DirectorySource(str(directory)), harness.runtime.blobs
    digest = hashlib.sha256(content.encode()).hexdigest()
    article = Article(str(directory / "a.md"), "a", "Secret.", slug="a", digest=digest)
    write_files(tmp_path, {"index": build_index([article])})
    state = IngestionState(time.time(), fingerprint=source.compute_fingerprint())
    IndexStore(blobs, source.name).save_state(state, tmp_path / "index")
    assert refresh_titles(SourceIndexer(source, blobs)) == []


def test_site_index_from_earlier_rules_is_crawled_before_its_interval(harness, site, tmp_path):
    site.pages = {"/": build_page("Care")}
    indexer = SourceIndexer(SiteSource(site.url), harness.runtime.blobs)
    write_files(tmp_path, {"index": build_index([Article(f"{site.url}/", "Old", "Words.")])})
    indexer.store.save_state(IngestionState(time.time()), tmp_path / "index")
    assert refresh_titles(indexer) == ["Care"]


def test_callback_source_keeps_its_pages_when_the_callback_raises(claude, create_harness):
    pages = [HtmlPage("Refunds", "/refunds", "<p>In <b>a week</b>."), HtmlPage("Bad", "x", "Hm")]

    def fetch_pages():
        if not pages:
            raise RuntimeError("The shop is locked.")
        return pages

    harness = create_harness()
    help_content = help_of(harness.runtime)
    help_content.add_source("The CMS", fetch_pages)
    assert search_help(claude, harness, "refund") == ["In **a week**."]
    pages.clear()
    harness.runtime.checks["Help"]()
    assert [entry.name for entry in help_content.skipped()] == ["The CMS", "x"]
    assert search_help(claude, harness, "refund") == ["In **a week**."]


def test_index_with_a_missing_chunk_is_rebuilt(create_harness, tmp_path):
    directory = write_files(tmp_path / "help", {"a.md": "Words."})
    blobs = ingest_source(create_harness, directory)
    blobs.delete(blobs.list_names("help/sources/")[-1])
    assert "Words." in get_article_html(create_harness(CHAT_HELP=directory))


def test_missing_chunk_does_not_bypass_the_retry_interval(create_harness, site):
    site.pages = {"/": build_page("Care")}
    blobs = ingest_source(create_harness, site.url)
    blobs.delete(blobs.list_names("help/sources/")[-1])
    site.pages, site.requested_paths = {"/": 502}, []
    indexer = SourceIndexer(SiteSource(site.url), blobs)
    for _ in range(2):
        indexer.refresh_index()
    assert site.requested_paths == ["/robots.txt", "/"]


def test_unused_index_is_deleted_after_its_ttl(create_harness, tmp_path, monkeypatch):
    blobs = ingest_source(create_harness, write_files(tmp_path / "help", {"a.md": "Words."}))
    delete_unused_indexes(blobs, active_keys=[])
    assert len(blobs.list_names("help/")) == 2
    monkeypatch.setattr(index_store, "UNUSED_INDEX_TTL_SECONDS", -1)
    delete_unused_indexes(blobs, active_keys=[])
    assert blobs.list_names("help/") == []


def test_ingestion_state_stored_in_format_008_is_loaded(harness):
    harness.runtime.blobs.put(
        "help/sources/fc6b72850af6d6a4",
        b'{"at":1.5,"seconds":2.5,"fingerprints":{"host":"f"},"failure":"Down",'
        b'"skipped":[{"name":"a.md","reason":"Empty"}],"edition":"e1","pieces":3}',
    )
    assert IndexStore(harness.runtime.blobs, "https://shop.example").get_state() == IngestionState(
        finished_at=1.5,
        duration_seconds=2.5,
        skipped=[Skipped("a.md", "Empty")],
        error="Down",
        index_version="e1",
        chunk_count=3,
    )


def test_crawl_interval_grows_with_the_crawl_duration():
    source, finished_at = SiteSource("https://shop.example"), time.time() - 600
    assert source.is_due(IngestionState())
    assert source.is_due(IngestionState(finished_at, duration_seconds=1))
    assert not source.is_due(IngestionState(finished_at, duration_seconds=100))


def test_failed_crawl_is_retried_before_the_crawl_interval():
    state = IngestionState(time.time() - 600, duration_seconds=100, error="Down")
    assert SiteSource("https://shop.example").is_due(state)


@pytest.mark.parametrize(
    "entry", ["shop.example", "https://", "https://a:b@shop.example", "https://shop.example:x"]
)
def test_invalid_chat_help_entry_is_rejected(create_harness, entry):
    with pytest.raises(SettingsError, match="CHAT_HELP"):
        create_harness(CHAT_HELP=entry)


@pytest.mark.parametrize(
    ("module", "forbidden_modules"),
    [
        ("chatapp.shop.setup", {"bs4", "lxml", "pypdfium2", "yaml", "protego", "stop_words"}),
        (
            "chatapp.shop.help.ingestion.__main__",
            {"anthropic", "flask", "sqlalchemy", "chatapp.chat", "httpx2", "pypdfium2"},
        ),
    ],
)
def test_worker_and_child_process_import_only_their_own_libraries(module, forbidden_modules):
    command = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded and forbidden_modules.isdisjoint(loaded)
