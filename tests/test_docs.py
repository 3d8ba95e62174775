"""The docs' Python examples run, and what the docs list is what the code has."""

import re
import sys
import tomllib
from types import ModuleType

import pytest

from chatapp.db.migrator import get_latest_format
from chatapp.settings import SETTING_NAMES
from chatapp.web.errors import ERROR_CODES_BY_STATUS
from tests.support.processes import PROJECT_ROOT, Gunicorn

PAGES = [PROJECT_ROOT / "README.md", *sorted(PROJECT_ROOT.glob("docs/*.md"))]
NON_API_ERROR_CODES = {
    "helpdesk_full",
    "not_held",
    "answer_replaced",
    "bad_email",
    "no_cookie",
    "already_decided",
}


@pytest.fixture
def run_examples(claude, tmp_path, monkeypatch):
    for name, value in claude.settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("CHAT_DATABASE_URL", f"sqlite:///{tmp_path}/chat.db")
    module = ModuleType("example")
    module.__file__ = str(tmp_path / "example.py")
    monkeypatch.setitem(sys.modules, "example", module)

    def run_examples(page, origin=""):
        blocks = re.findall(
            r"^```python\n(.*?)^```", (PROJECT_ROOT / page).read_text(), re.S | re.M
        )
        assert blocks
        exec("\n".join(blocks).replace("http://127.0.0.1:8000", origin), vars(module))
        return module

    yield run_examples
    if app := getattr(module, "app", None):
        app.extensions["chatapp"].close()


@pytest.mark.parametrize("page", ["README.md", "docs/embedding.md"])
def test_mounting_example_serves_chat(run_examples, page):
    assert "Your question" in run_examples(page).app.test_client().get("/chat/").text


def test_tools_example_passes_its_own_test(run_examples, tmp_path):
    run_examples("docs/tools.md").test_cancelling(tmp_path)


def test_orders_example_registers_tool(run_examples):
    page = run_examples("docs/orders.md")
    assert "lookup_order" in page.chat.tools
    assert page.orders_of("sam@example.com")[0].tracking == ("1Z999",)


def test_help_example_runs(run_examples):
    assert run_examples("docs/help.md").content.answers.all() == []


def test_staff_example_authorizes_only_staff(run_examples):
    app = run_examples("docs/embedding.md").app
    app.secret_key, browser = "for this test", app.test_client()
    assert browser.get("/chat/staff/").status_code == 403
    with browser.session_transaction() as session:
        session.update(role="support", user_id=7, first_name="Ada")
    assert "Search conversations" in browser.get("/chat/staff/").text


def test_helpdesk_example_raises_undeliverable(run_examples):
    page = run_examples("docs/helpdesk.md")
    with pytest.raises(page.Undeliverable):
        page.open_ticket(page.Escalation("1", "c", None, "a@b.invalid", "", ""))


def test_markdown_example_yields_patch(run_examples):
    assert run_examples("docs/markdown.md").patch.html == " its way"


def test_api_example_completes_turn(run_examples, tmp_path):
    with Gunicorn(tmp_path, {}, "app:app") as demo:
        assert run_examples("docs/api.md", demo.origin).turn.done


def test_settings_and_error_codes_are_documented():
    text = "".join(page.read_text() for page in PAGES)
    codes = {
        code for codes in ERROR_CODES_BY_STATUS.values() for code in codes
    } - NON_API_ERROR_CODES
    assert [name for name in [*SETTING_NAMES, *codes] if f"`{name}`" not in text] == []
    assert set(re.findall(r"\bCHAT_[A-Z_]+", text)) - {"CHAT_ID"} <= set(SETTING_NAMES)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, PROJECT_ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_readme_links_every_page():
    readme = (PROJECT_ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_changelog_opens_with_current_version_and_format():
    version = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["version"]
    latest = (PROJECT_ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    assert latest.startswith(version)
    assert f"stores format `{get_latest_format()}`" in latest
