"""Ingesting a directory: front matter, formats, exclusions and links between files."""

import os

import pytest

from chatapp.markdown import render
from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion.directory import ingest_directory
from chatapp.shop.help.ingestion.result import IngestionResult
from chatapp.shop.help.links import resolve_links
from chatapp.shop.help.search.index import Index, build_index
from tests.shop.help.support import build_page, build_pdf, write_files


def ingest_files(directory, files, previous_result=None):
    result = IngestionResult(previous_result.articles.values() if previous_result else [])
    ingest_directory(write_files(directory, files), result)
    return result


def ingest_article(directory, name, content):
    """Ingest one file, assert that nothing is skipped, and return its article."""
    result = ingest_files(directory, {name: content})
    assert result.skipped == []
    [article] = result.articles.values()
    return article


@pytest.mark.parametrize(
    ("front_matter", "title", "url"),
    [
        ('---\ntitle: "If you see \\"No\\""\n---', 'If you see "No"', None),
        ("---\nTitle: Returns: the rules\nurl: /r\n---", "Returns: the rules", "/r"),
        ("---\ntitle: No\ndate: 2026-13-45\ndraft: false\n---", "No", None),
        ("---\ntitle: >\n  Two\n  lines\npermalink: /two/\n...", "Two lines", "/two/"),
        ('+++\ntitle = "Times"\nurl = "/delivery/"\nweight = 3\n+++', "Times", "/delivery/"),
        ("\ufeff---\r\ntitle: Windows\r\n---\r", "Windows", None),
        ('---\ntitle: "Half \\ud83d"\n---', "Half ?", None),
        ("---\n---\n# A *heading*", "A heading", None),
        ("", "gift cards", None),
    ],
)
def test_front_matter_sets_title_and_url(tmp_path, front_matter, title, url):
    article = ingest_article(tmp_path, "gift-cards.md", f"{front_matter}\nSome words.")
    assert (article.title, article.url, article.markdown) == (title, url, "Some words.")


def test_thematic_breaks_are_not_parsed_as_front_matter(tmp_path):
    article = ingest_article(tmp_path, "a.md", "---\nClosed on Sundays.\n\n---\nOpen.")
    assert "Sundays" in article.markdown


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.md", '{% hint style="info" %}\nRuns small.\n{% endhint %}', "Runs small."),
        ("a.md", '<figure><img src="a.png"><figcaption>Heel</figcaption></figure>', "Heel"),
        ("a.md", '{% tab title="EU" %}\nFree.\n{% endtab %}', "**EU**\n\nFree."),
        ("a.md", "{{< note >}}Free{{< /note >}} post.\n{: .big}", "Free post."),
        ("a.md", "Yes.<!-- ask Bob -->{% comment %}margin 40%{% endcomment %}", "Yes."),
        ("a.md", ":::tip[Care]\nWash cold.\n:::", "Care\n\nWash cold."),
        ("a.md", "Type `{{ code }}` here.", "Type `{{ code }}` here."),
        ("a.md", "Wrapped by\nhand, at 3 < 4 & so on.", "Wrapped by hand, at 3 < 4 & so on."),
        ("a.md", "Yes <script>alert(1)</script>[no](javascript:x)", r"Yes \[no\](javascript:x)"),
        ("a.md", "Ask <a@shop.example>.", "Ask [a@shop.example](mailto:a@shop.example)."),
        ("a.md", "| A | B |\n|---|--:|\n| 1 | 2 |", "| A | B |\n| --- | --: |\n| 1 | 2 |"),
        ("a.md", "---\nitems:\n- title: Engrave?\n  content: Yes.\n---\n", "Yes."),
        ("a.mdx", 'import {\n A } from "./a";\n\nTwo years.{/* todo */}', "Two years."),
        (
            "a.mdx",
            '<Tabs on={() => 1}>\n  <TabItem label="EU">\n    Is *free*.\n  </TabItem>\n</Tabs>',
            "**EU**\n\nIs *free*.",
        ),
        ("a.txt", "Mon *9-5*\nSat <closed>", "Mon \\*9-5\\*  \nSat <closed>"),
        ("a.pdf", build_pdf("Descale it month-", "ly."), "Descale it monthly."),
        ("a.html", build_page("Care", "Wash cold.", ["/"]), "Wash cold."),
        ("a.html", '<meta charset="cp1252"><p>Délais</p>'.encode("cp1252"), "Délais"),
        ("a.html", "<p>Délais €</p>", "Délais €"),
        ("a.html", "---\ntitle: A\n---\n<p>{% if a %}Yes{% endif %}</p>", "Yes"),
        (
            "a.html",
            '<div class="top"><a href="/">Home</a> <a href="/s">Shop</a></div>'
            '<div class="has-menu"><h1>Care</h1><p>Wash it cold, and <a href="/d">dry</a> it.</div>'
            '<div id="footer">Acme Ltd</div><div class="cookie-banner">Cookies!</div>',
            "Wash it cold, and [dry](/d) it.",
        ),
        (
            "a.html",
            "<h1>FAQ</h1><details><summary>Engrave?</summary>Yes.</details>"
            '<div class="card-header"><button>Wrap?</button></div><div hidden>No.</div>',
            "### Engrave?\n\nYes.\n\nWrap?\n\nNo.",
        ),
    ],
)
def test_document_is_converted_to_plain_markdown(tmp_path, name, source, expected):
    markdown = ingest_article(tmp_path, name, source).markdown
    assert markdown == expected
    assert "<script" not in render(markdown)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.md", "---\ndraft: true\n---\nSoon", "draft: true"),
        ("a.md", '---\nDraft: "True" # for now\n---\nSoon', "draft: true"),
        ("a.md", "+++\ndraft = true\n+++\nSoon", "draft: true"),
        ("a.md", '{\n"draft": true\n}\nSoon', "draft: true"),
        ("a.mdx", "---\npublished: false\n---\nSoon", "published: false"),
        ("a.html", "---\nhidden: true\n---\n<p>Soon", "hidden: true"),
        ("a.html", build_page("Soon", head='<meta name="ROBOTS" content="NOINDEX">'), "noindex"),
        ("_drafts/a.md", "Soon", "marks it as unpublished"),
        ("a.md", "---\ntitle: A\nSoon", "no closing line"),
        ("a.md", "---\ntags: [\n---\nSoon", "front matter is not valid"),
        ("a.md", "---\nurl: shop.example/a\n---\nHi", "start it with https://"),
        ("a.md", "---\nurl: javascript:alert(1)\n---\nHi", "start it with https://"),
        ("a.md", "---\ntitle: Only\n---\n", "no text"),
        ("a.md", "Délais".encode("cp1252"), "not UTF-8"),
        ("a.pdf", build_pdf(), "scan"),
        ("a.pdf", "Not a PDF", "damaged"),
        ("a.odt", "PK", "only Markdown"),
    ],
)
def test_skipped_file_is_reported_and_other_files_are_ingested(tmp_path, name, content, reason):
    result = ingest_files(
        tmp_path, {name: content, "good.md": "Fine.", ".git/config.txt": "Private"}
    )
    assert [article.slug for article in result.articles.values()] == ["good"]
    [skipped] = result.skipped
    assert name.partition("/")[0] in skipped.name and reason in skipped.reason


def test_invalid_file_keeps_its_previous_version(tmp_path):
    first = ingest_files(tmp_path, {"a.md": "Old."})
    second = ingest_files(tmp_path, {"a.md": "---\nurl: x\n---\nNew."}, first)
    [article] = second.articles.values()
    assert (article.slug, article.markdown) == ("a", "Old.")
    assert "last good version" in second.skipped[0].reason


def test_draft_or_deleted_file_drops_its_previous_version(tmp_path):
    first = ingest_files(tmp_path, {"draft.md": "Old.", "deleted.md": "Old."})
    (tmp_path / "deleted.md").unlink()
    second = ingest_files(tmp_path, {"draft.md": "---\ndraft: true\n---\nNew."}, first)
    assert len(first.articles) == 2 and second.articles == {}


def test_document_over_the_cpu_limit_is_skipped(monkeypatch):
    monkeypatch.setattr("chatapp.shop.help.ingestion.result.MAX_DOCUMENT_CPU_SECONDS", 0.01)
    result = IngestionResult()
    with result.guard_document("endless.pdf"):
        while True:
            pass
    assert "took over" in result.skipped[0].reason


def test_dangling_symlink_symlink_loop_and_fifo_are_skipped(tmp_path):
    (tmp_path / "dangling.md").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.md")
    result = ingest_files(tmp_path, {"terms.md": "One."})
    assert [article.slug for article in result.articles.values()] == ["terms"]
    assert len(result.skipped) == 3


@pytest.mark.parametrize(
    "name", ["_private/a.md", "care/_old/a.md", "Drafts/a.md", "internal/a.md", "_notes.md"]
)
def test_file_with_an_unpublished_name_is_skipped(tmp_path, name):
    result = ingest_files(tmp_path, {name: "Secret.", "_posts/a.md": "A.", "b/_index.md": "B."})
    assert {article.slug for article in result.articles.values()} == {"_posts/a", "b/_index"}
    [skipped] = result.skipped
    assert "marks it as unpublished" in skipped.reason


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("a.md", "../outside/a.md"),
        ("linked", "../outside"),
        ("a.md", "_private/a.md"),
        ("linked", "_private"),
        ("a.md", ".notes.md"),
    ],
)
def test_symlink_to_unpublished_content_is_skipped(tmp_path, name, target):
    paths = ["outside/a.md", "help/_private/a.md", "help/.notes.md"]
    write_files(tmp_path, dict.fromkeys(paths, "Secret."))
    (tmp_path / "help" / name).symlink_to(target)
    result = ingest_files(tmp_path / "help", {})
    assert result.articles == {}
    assert str(tmp_path / "help" / name) in [entry.name for entry in result.skipped]


def test_symlinks_of_a_mounted_config_map_are_followed(tmp_path):
    write_files(tmp_path, {"volume/..2030_01_01/a.md": "Words."})
    (tmp_path / "volume/..data").symlink_to("..2030_01_01")
    (tmp_path / "volume/a.md").symlink_to("..data/a.md")
    (tmp_path / "help").symlink_to("volume")
    assert len(ingest_files(tmp_path / "help", {}).articles) == 1


def test_colliding_slug_keeps_its_extension(tmp_path):
    result = ingest_files(tmp_path, {"terms.md": "One.", "terms.txt": "Two."})
    assert [article.slug for article in result.articles.values()] == ["terms", "terms.txt"]


def test_missing_directory_raises_read_error(tmp_path):
    with pytest.raises(DocumentReadError, match="No such file"):
        ingest_directory(tmp_path / "missing", IngestionResult())


@pytest.mark.parametrize(
    ("link", "expected_url"),
    [
        ("warranty.md", "/help/care/warranty"),
        ("./warranty.md#zips", "/help/care/warranty"),
        ("../warranty.md", "/help/warranty"),
        ("../returns/", "https://shop.example/r%281%29"),
        ('{{< ref "returns.md" >}}', "https://shop.example/r%281%29"),
        ("{% link care/warranty.md %}", "/help/care/warranty"),
        ("<../gift cards/README.md>", "/help/gift%20cards/README"),
        ("/pages/contact", "/pages/contact"),
        ("https://example.com/a_(b)", "https://example.com/a_%28b%29"),
        ("../draft.md", None),
        ("missing.md", None),
    ],
)
def test_link_between_articles_is_resolved(tmp_path, link, expected_url):
    files = {
        "care/boots.md": f"See [this]({link}).",
        "care/warranty.md": "A year.",
        "warranty.md": "Two years.",
        "returns.md": "---\nurl: https://shop.example/r(1)\n---\nFree.",
        "gift cards/README.md": "No expiry.",
        "draft.md": "---\ndraft: true\n---\nSoon.",
    }
    index = Index([build_index(list(ingest_files(tmp_path, files).articles.values()))])
    markdown = index.get_article("care/boots").markdown
    text = resolve_links(markdown, index.find_by_basename, "/help/")
    assert text == (f"See [this]({expected_url})." if expected_url else "See this.")
