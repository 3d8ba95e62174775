"""Only published files are ingested, and a doubtful one is withheld."""

import pytest

from chatapp.shop.help.ingestion.directory import ingest_directory
from chatapp.shop.help.ingestion.result import IngestionResult
from tests.shop.help.support import write_files
from tests.shop.help.test_directory import ingest_article, ingest_files


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("---\npublishDate: 2999-01-01\n---", "not published until 2999-01-01 00:00 UTC"),
        ("+++\npublishdate = 2999-01-01T10:00:00+02:00\n+++", "until 2999-01-01 08:00 UTC"),
        ("---\ndate: 2999-01-01 10:00:00 +0100\n---", "until 2999-01-01 09:00 UTC"),
        ("---\npublished: 2999-01-01\n---", "not published until"),
        ("---\nexpiry_date: 2001-01-01\n---", "expired at 2001-01-01"),
        ("---\nexpiryDate:2001-01-01\n---", "expired at 2001-01-01"),
        ("---\npublishDate: next spring\n---", "not a date"),
        ("---\nprivate: true\n---", "private: true"),
        ("---\nparams:\n  private: true\n---", "private: true"),
        ("---\nstatus: Draft\n---", "status: draft"),
        ("---\npassword: swordfish\n---", "with a password"),
        ("---\ndraft: ture\n---", "draft: ture"),
        ("---\ndraft:true\n---", "draft: true"),
        ("---\ntitle: A\ndraft:true\n---", "draft: true"),
        ("---\ntitle: A\n  draft:true\n---", "draft: true"),
        ("---\ndraft = true\n---", "draft: true"),
        ("---\ndraft: true\ndraft: false\n---", "draft: true"),
        ("---\ndraft: true\ntags: [\n---", "draft: true"),
        ("---\ntitle: A\n\ndraft: true\n", "draft: true"),
        ("<!-- A note -->\n\n---\ndraft: true\n---", "draft: true"),
        ("# A note\n\n---\ntitle: A\n\npublished: false\n---", "published: false"),
        ("---\ntitle: A\n---\n---\ndraft: true\n---", "draft: true"),
        ("----\r\ndraft: true\r\n----", "draft: true"),
        ("title: A\ndraft: true\n---", "draft: true"),
        ('{"draft": true,}', "draft: true"),
    ],
)
def test_unpublished_file_is_withheld_with_its_previous_version(tmp_path, header, reason):
    first = ingest_files(tmp_path, {"a.md": "Old."})
    second = ingest_files(tmp_path, {"a.md": f"{header}\nSecret."}, first)
    assert second.articles == {} and reason in second.skipped[0].reason


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<!-- A note -->\n---\ndraft: true\n---\n<p>Secret."),
        ("a.txt", "---\ndraft: true\n---\nSecret.".encode("utf-16")),
        ("_posts/2999-01-01-sale.md", "Secret."),
    ],
)
def test_unpublished_file_of_another_format_is_withheld(tmp_path, name, content):
    result = ingest_files(tmp_path, {name: content})
    assert result.articles == {} and result.excluded_origins == {str(tmp_path / name)}


@pytest.mark.parametrize(
    "source",
    [
        "---\npublishDate: 2001-01-01\nexpiryDate: 2999-01-01\ndate: 2999-01-01\n---\nWords.",
        "---\n# draft: true\nprivate: no\npublished: 2001-01-01\nexpiryDate:\n---\nWords.",
        "---\nitems:\n- q: A?\n  a: Words.\n- q: B?\n  draft: true\n  a: Secret.\n---\n",
        "<!-- A note -->\n---\nauthor: Secret\n---\nWords.",
        "Private: yes, we offer tours.\n\nWords.\n\n```\n---\ndraft: true\n---\n```",
    ],
)
def test_published_file_is_not_withheld(tmp_path, source):
    markdown = ingest_article(tmp_path, "a.md", source).markdown
    assert "Words." in markdown and "Secret" not in markdown


def test_previous_version_of_an_invalid_file_keeps_its_expiry_date(tmp_path):
    first = ingest_files(tmp_path, {"a.md": "---\nexpiryDate: 2999-01-01\n---\nOld."})
    schedule = first.build_schedule()
    write_files(tmp_path, {"a.md": "---\nurl: x\n---\nNew."})
    for now, expected_count in [(schedule.next_change_time - 1, 1), (schedule.next_change_time, 0)]:
        result = IngestionResult(first.articles.values(), schedule.expiry_times, now=now)
        ingest_directory(tmp_path, result)
        assert len(result.articles) == expected_count
