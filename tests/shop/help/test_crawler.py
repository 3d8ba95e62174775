"""Crawling a site on loopback."""

import gzip
import time
from functools import partial
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from chatapp.shop.help.ingestion import __main__ as ingestion
from chatapp.shop.help.ingestion import fetcher
from chatapp.shop.help.ingestion.fetcher import CrawlLimits
from chatapp.shop.help.ingestion.task import IngestionTask
from tests.shop.help.support import build_page, build_pdf, serve_site
from tests.shop.help.test_word import build_docx, build_run


def run_crawl(site, path="/", previous_result=None, **limits):
    """Return the result, extended with the `error`, the `paths` and the skip `reasons` by path."""
    task = IngestionTask("site", site.url + path, previous_finished_at=time.time())
    previous_articles = []
    if previous_result:
        previous_articles = list(previous_result.articles.values())
        task = replace(task, previous_expiry_times=previous_result.build_schedule().expiry_times)
    with patch.object(ingestion, "CrawlLimits", partial(CrawlLimits, delay_seconds=0, **limits)):
        result, error = ingestion.ingest_task(task, previous_articles)
    result.error = error
    result.paths = {url.removeprefix(site.url) for url in result.articles}
    result.reasons = {entry.name.removeprefix(site.url): entry.reason for entry in result.skipped}
    return result


def build_sitemap(root_tag, *urls):
    entry_tag = "url" if root_tag == "urlset" else "sitemap"
    entries = "".join(f"<{entry_tag}><loc> {url} </loc></{entry_tag}>" for url in urls)
    return f'<{root_tag} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root_tag}>'


def test_crawl_follows_links_under_the_start_path_and_in_main_content(site):
    site.pages = {
        "/help": (301, {"Location": "/help/"}, ""),
        "/help/": build_page(
            "Help", menu=["care#top", "/products/tent", "/helpless", "http://[bad"]
        ),
        "/help/care": build_page("Care", 'See <a href="../refunds">refunds</a>.', ["manual.pdf"]),
        "/help/manual.pdf": (200, {"Content-Type": "application/pdf"}, build_pdf("Descale it.")),
        "/refunds": build_page("Refunds", 'See <a href="/further">more</a>.'),
    }
    result = run_crawl(site, "/help")
    assert result.paths == {"/help/", "/help/care", "/help/manual.pdf", "/refunds"}
    assert sorted(site.requested_paths) == sorted([*site.pages, "/robots.txt"])
    care = result.articles[f"{site.url}/help/care"]
    assert (care.title, care.url) == ("Care", f"{site.url}/help/care")
    assert care.markdown == f"See [refunds]({site.url}/refunds)."


def test_crawl_never_requests_another_host(site):
    with serve_site() as other:
        site.pages = {
            "/robots.txt": f"Sitemap: {other.url}/map.xml\nSitemap: {site.url}/map.xml",
            "/map.xml": build_sitemap("urlset", f"{other.url}/listed"),
            "/": build_page("Home", f'<a href="{other.url}/linked">A friend</a>', ["/away"]),
            "/away": (302, {"Location": f"{other.url}/moved"}, ""),
        }
        result = run_crawl(site)
        assert other.requested_paths == [] and result.paths == {"/"}
        assert "another host" in result.reasons["/away"]
        assert "another host" in result.reasons[f"{other.url}/listed"]


def test_crawl_obeys_robots_txt_noindex_and_nofollow(site):
    site.pages = {
        "/robots.txt": "User-agent: *\nDisallow: /private\nDisallow: /*?sort=",
        "/": build_page(
            "Home", menu=["/private", "/?sort=1", "/via", "/meta", "/header", "/end", "/2"]
        ),
        "/via": (302, {"Location": "/private/a"}, ""),
        "/meta": build_page(
            "Meta", menu=["/behind"], head='<meta name="robots" content="noindex">'
        ),
        "/header": (200, {"X-Robots-Tag": "noindex"}, build_page("Header")),
        "/behind": (200, {"X-Robots-Tag": "max-image-preview: none"}, build_page("Behind")),
        "/end": build_page("End", menu=["/never"], head='<meta name="robots" content="nofollow">'),
        "/2": build_page("Home"),
    }
    result = run_crawl(site)
    assert result.paths == {"/", "/behind", "/end"}
    assert set(site.requested_paths) == set(site.pages)
    assert result.reasons.keys() == {"/private", "/?sort=1", "/via", "/meta", "/header", "/2"}


def test_crawl_obeys_crawl_delay(site, monkeypatch):
    delays = []
    monkeypatch.setattr(fetcher, "sleep", delays.append)
    site.pages = {"/robots.txt": "User-agent: *\nCrawl-delay: 7", "/": build_page("A", menu=["/b"])}
    run_crawl(site)
    assert delays == [0, 7, 7]


def test_sitemap_crawl_follows_no_links(site):
    compressed = gzip.compress(build_sitemap("urlset", f"{site.url}/a?x=1&amp;y=2").encode())
    site.pages = {
        "/sitemap.xml": build_sitemap(
            "sitemapindex", f"{site.url}/1.xml.gz", f"{site.url}/sitemap.xml"
        ),
        "/1.xml.gz": (200, {"Content-Type": "application/gzip"}, compressed),
        "/a?x=1&y=2": build_page("A", '<a href="/b">B</a>'),
        "/b": build_page("B"),
    }
    assert run_crawl(site, "/sitemap.xml").paths == {"/a?x=1&y=2"}


def test_failing_page_and_its_linked_pages_are_kept_but_a_404_is_dropped(site):
    site.pages = {"/": build_page("Home", menu=["/hub", "/old"]), "/old": build_page("Old")}
    site.pages |= {"/hub": build_page("Hub", menu=["/leaf"]), "/leaf": build_page("Leaf")}
    first = run_crawl(site)
    site.pages |= {"/hub": 500, "/old": 404}
    second = run_crawl(site, previous_result=first)
    assert second.paths == {"/", "/hub", "/leaf"}
    assert "last good" in second.reasons["/hub"] and "404" in second.reasons["/old"]


def test_corrupt_sitemap_keeps_its_previous_pages(site):
    compressed = gzip.compress(build_sitemap("urlset", f"{site.url}/a").encode())
    site.pages = {
        "/map.xml": build_sitemap("sitemapindex", f"{site.url}/1.gz"),
        "/a": build_page("A"),
    }
    site.pages["/1.gz"] = compressed
    first = run_crawl(site, "/map.xml")
    site.pages["/1.gz"] = compressed[:30]
    second = run_crawl(site, "/map.xml", previous_result=first)
    assert second.paths == {"/a"} and "damaged" in second.reasons["/1.gz"]


def test_http_429_stops_the_crawl_and_keeps_previous_pages(site):
    site.pages = {
        "/": build_page("Home", menu=["/a", "/b"]),
        "/a": build_page("A"),
        "/b": build_page("B"),
    }
    first = run_crawl(site)
    site.pages["/a"], site.requested_paths = 429, []
    second = run_crawl(site, previous_result=first)
    assert second.paths == first.paths and "/b" not in site.requested_paths
    assert "HTTP 429" in second.reasons["/"]


@pytest.mark.parametrize(
    "pages", [{"/robots.txt": 500, "/": build_page("A")}, {"/": 503}, {"/": 404}]
)
def test_unavailable_site_is_reported_as_failed(site, pages):
    site.pages = pages
    assert "HTTP" in run_crawl(site).error


@pytest.mark.parametrize("limit", [{"max_requests": 4}, {"max_bytes": 500}])
def test_crawl_limit_stops_the_crawl_and_is_reported(site, limit):
    site.pages = {f"/{n or ''}": build_page(f"Page {n}", menu=[f"/{n + 1}"]) for n in range(50)}
    result = run_crawl(site, **limit)
    assert len(result.paths) == 3 and "limit" in result.reasons["/"]


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode())])
def test_plain_text_sitemap_is_crawled(site, encode):
    sitemap = encode(f"\ufeff{site.url}/a\r\n\r\n{site.url}/b\r\n")
    site.pages = {"/a": build_page("A"), "/b": build_page("B")}
    site.pages["/sitemap.txt"] = (200, {"Content-Type": "text/plain"}, sitemap)
    assert run_crawl(site, "/sitemap.txt").paths == {"/a", "/b"}


def test_robots_txt_redirect_to_another_host_is_followed_and_obeyed(site):
    with serve_site() as other:
        other.pages = {"/rules": f"User-agent: *\nDisallow: /a\nSitemap: {other.url}/map.xml"}
        site.pages = {"/": build_page("Home", menu=["/a"]), "/a": build_page("A")}
        site.pages["/robots.txt"] = redirect_to(f"{other.url}/rules")
        assert run_crawl(site).paths == {"/"} and other.requested_paths == ["/rules"]


def test_robots_txt_redirect_loop_counts_as_a_missing_file(site):
    site.pages = {"/robots.txt": redirect_to("/robots.txt"), "/": build_page("Home")}
    assert run_crawl(site).paths == {"/"}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("googlebot: noindex, nofollow", {"/", "/a"}),
        ("GPTBot: none", {"/", "/a"}),
        ("bingbot: nofollow, ChatApp: noindex", {"/a"}),
        ("nofollow, googlebot: noindex", {"/"}),
        ("max-snippet: 20, noindex", {"/a"}),
        ("unavailable_after: Friday, 25-Jun-99 15:00:00 GMT, noindex", {"/a"}),
    ],
)
def test_x_robots_tag_for_another_crawler_is_ignored(site, header, expected):
    site.pages = {"/a": build_page("A")}
    site.pages["/"] = (200, {"X-Robots-Tag": header}, build_page("Home", menu=["/a"]))
    assert run_crawl(site).paths == expected


LINKED_PATHS = ["/a", "/b", "/c", "/d"]
ALL_PATHS = ["/", *LINKED_PATHS]
HOLDING_PAGE = build_page("Opening soon")


def redirect_to(location):
    return 302, {"Location": location}, ""


def crawl_five_pages(site):
    site.pages = {path: build_page(f"Page {path}") for path in LINKED_PATHS}
    site.pages["/"] = build_page("Home", menu=LINKED_PATHS)
    return run_crawl(site)


@pytest.mark.parametrize(
    "changes",
    [
        dict.fromkeys(ALL_PATHS, 403),
        dict.fromkeys(LINKED_PATHS, 403),
        dict.fromkeys(ALL_PATHS, HOLDING_PAGE),
        dict.fromkeys(ALL_PATHS, redirect_to("/password")) | {"/password": HOLDING_PAGE},
        dict.fromkeys(ALL_PATHS, redirect_to("/bald")) | {"/bald": HOLDING_PAGE},
        dict.fromkeys(LINKED_PATHS, redirect_to("/")) | {"/": HOLDING_PAGE},
    ],
)
def test_blocked_site_keeps_its_articles_and_is_reported(site, changes):
    result = first = crawl_five_pages(site)
    site.pages |= changes
    for _ in range(2):
        result = run_crawl(site, previous_result=result)
        assert result.articles == first.articles and result.error


def test_firewall_that_starts_in_mid_crawl_is_a_block(site):
    class RateLimitedPages(dict):
        def get(self, path, default):
            return 403 if len(site.requested_paths) > 5 else super().get(path, default)

    first = crawl_five_pages(site)
    site.pages, site.requested_paths = RateLimitedPages(site.pages), []
    second = run_crawl(site, previous_result=first)
    assert second.articles == first.articles and second.error


@pytest.mark.parametrize(
    "response", [401, 403, redirect_to("/account/login"), redirect_to("/members")]
)
def test_page_that_turns_private_is_removed(site, response):
    first = crawl_five_pages(site)
    site.pages |= {"/a": response, "/account/login": build_page("Log in")}
    site.pages["/members"] = build_page("Members", 'Enter it: <input type="password">')
    second = run_crawl(site, previous_result=first)
    assert second.paths == first.paths - {"/a"} and not second.error


@pytest.mark.parametrize(
    "changes",
    [
        dict.fromkeys(LINKED_PATHS, 404),
        dict.fromkeys(LINKED_PATHS, redirect_to("/")),
        {"/": build_page("Home")},
    ],
)
def test_deleting_or_unlinking_most_pages_is_not_a_block(site, changes):
    first = crawl_five_pages(site)
    site.pages |= changes
    second = run_crawl(site, previous_result=first)
    assert second.paths == {"/"} and not second.error


@pytest.mark.parametrize(
    ("page", "root", "expected"),
    [
        (403, build_page("Home"), set()),
        (403, 403, {"/returns"}),
        (redirect_to("/bald"), redirect_to("/bald"), {"/returns"}),
        (redirect_to("/refunds"), build_page("Home"), {"/refunds"}),
    ],
)
def test_single_configured_page_is_kept_only_if_the_root_is_blocked_too(site, page, root, expected):
    site.pages = {"/returns": build_page("Returns")}
    first = run_crawl(site, "/returns")
    site.pages = {"/returns": page, "/": root, "/bald": HOLDING_PAGE}
    site.pages["/refunds"] = build_page("Refunds")
    assert run_crawl(site, "/returns", previous_result=first).paths == expected


def test_deleted_page_is_removed_although_every_crawl_ends_early(site):
    result = crawl_five_pages(site)
    site.pages["/"] = build_page("Home", menu=["/a", "/b", "/c", "/busy"])
    site.pages |= {"/busy": 429, "/d": 404}
    for _ in range(2):
        result = run_crawl(site, previous_result=result)
    assert result.paths == {"/", "/a", "/b", "/c"}


def test_crawls_that_end_early_do_not_accumulate_changing_urls(site):
    result = None
    for number in range(6):
        paths = [f"{path}?session={number}" for path in LINKED_PATHS]
        site.pages |= {path: build_page(path[:2], f"Visit {number}.") for path in paths}
        site.pages["/"] = build_page("Home", menu=[*paths, "/busy?session=0"])
        site.pages["/busy?session=0"] = 429
        result = run_crawl(site, previous_result=result)
        assert len(result.paths) == 5


def test_word_file_and_text_in_the_http_charset_are_read(site):
    docx = build_docx(f"<w:p>{build_run('We mend zips.')}</w:p>")
    docx_type = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
    site.pages = {
        "/": build_page("Home", menu=["/repairs", "/fees"]),
        "/repairs": (200, {"Content-Type": docx_type}, docx),
        "/fees": (200, {"Content-Type": "text/plain; charset=iso-8859-1"}, b"Fee: 5 \x80"),
    }
    texts = {article.markdown for article in run_crawl(site).articles.values()}
    assert {"We mend zips.", "Fee: 5 €"} <= texts


def test_oversized_page_and_redirect_loop_are_skipped(site):
    site.pages = {
        "/": build_page("Home", menu=["/huge", "/loop"]),
        "/huge": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 21_000_000, 1)),
        "/loop": (302, {"Location": "/loop"}, ""),
    }
    result = run_crawl(site)
    assert "over 20 MB" in result.reasons["/huge"] and "redirects" in result.reasons["/loop"]
