"""Help content through the chat: retrieval, citations, hosted articles and staff answers."""

import json
import re

import pytest
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from chatapp.conversations.sources import is_unanswered
from chatapp.shop.help import StaffAnswer, help_of
from chatapp.testing import ToolCall
from tests.shop.help.support import write_files
from tests.support.app import on_both_databases
from tests.support.waiting import wait_until

FILES = {
    "returns.md": "# Returns\n\nSend it back within 30 days. Or see the [warranty](warranty.md).",
    "warranty.md": "# Warranty <2>\n\nTents are covered for two years. See [returns](returns.md).",
    "gift cards.md": "---\nurl: https://shop.example/gifts\n---\nVouchers last for a year.",
    "draft.md": "---\ndraft: true\n---\nZeppelins are coming.",
}


@pytest.fixture
def harness(create_harness, tmp_path):
    """No article is in the system prompt. test_prompt_section.py covers those that are."""
    return create_harness(
        CHAT_HELP=write_files(tmp_path / "help", FILES), CHAT_HELP_PROMPT_TOKENS=0
    )


def get_retrieved_passages(request):
    """Return the passages that were sent with the last question of `request`."""
    *passage_blocks, _question = request.messages[-1]["content"]
    return [
        passage
        for block in passage_blocks
        for passage in json.loads(block["text"].partition("\n")[2])
    ]


def parse_sources(html):
    """Return the `(href, label)` of each link under "Sources"."""
    sources_html = "".join(re.findall(r'<p class="sources">.*?</p>', html, re.S))
    return re.findall(r'<a href="([^"]+)"[^>]*>(.*?)</a>', sources_html)


def test_policy_question_is_answered_and_cited_in_one_request(claude, customer):
    claude.reply("You have [30 days](/chat/help/returns#top).")
    customer.ask("How do I return something?")
    [request] = claude.requests
    assert get_retrieved_passages(request)[0] == {
        "title": "Returns",
        "url": "/chat/help/returns",
        "heading": "",
        "text": "Send it back within 30 days. Or see the [warranty](/chat/help/warranty).",
    }
    assert "written in English" in request.system and '"Warranty <2>"' in request.system
    html = customer.get_page()
    assert parse_sources(html) == [("/chat/help/returns", "Returns")]
    assert html.index("30 days</a>") < html.index("Sources")


def test_unrelated_question_retrieves_nothing_and_keeps_the_prompt_prefix(claude, customer):
    claude.reply("You have [30 days](/chat/help/returns#top).")
    claude.reply("It is sunny, I hope.")
    customer.ask("How do I return something?")
    customer.ask("What is the weather like?")
    first, second = claude.requests
    assert get_retrieved_passages(second) == [] and second.system == first.system
    first_texts, second_texts = (
        [block["text"] for block in request.messages[0]["content"]] for request in (first, second)
    )
    assert first_texts == second_texts
    assert parse_sources(customer.get_page()) == [("/chat/help/returns", "Returns")]


def test_question_with_an_email_address_skips_retrieval(claude, customer):
    for question in ["Return it, from maya@example.com", "Return it @ the depot"]:
        claude.reply("Yes.")
        customer.ask(question)
    assert [bool(get_retrieved_passages(request)) for request in claude.requests] == [False, True]


def test_sources_list_only_articles_that_were_retrieved_and_linked(claude, customer):
    claude.reply(ToolCall("search_help", {"query": "vouchers, tents and returns"}))
    claude.reply(
        "See https://shop.example/gifts, [this][1], [that](https://else.example) and "
        "`[code](/chat/help/returns)`.\n\n[1]: /chat/help/warranty"
    )
    customer.ask("Hello")
    assert "30 days" in claude.requests[-1].results[0]["content"]
    html = customer.get_page()
    assert parse_sources(html) == [
        ("https://shop.example/gifts", "gift cards"),
        ("/chat/help/warranty", "Warranty &lt;2&gt;"),
    ]
    assert "Returns" not in html


def test_answer_records_whether_the_search_is_unanswered(claude, harness):
    @harness.runtime.agents.builtin.tool
    def track() -> str:
        """Where the parcel is."""
        return "Shipped"

    def ask_and_classify(question, *replies):
        customer = harness.create_customer()
        for reply in replies:
            claude.reply(reply)
        customer.ask(question)
        return is_unanswered(harness.load_messages(customer.conversation_id)[-1])

    search_call = ToolCall("search_help", {"query": "tents"})
    assert ask_and_classify("Do you sell zeppelins?", "I don't know.")
    assert ask_and_classify("Do you sell zeppelins?", search_call, "I don't know.")
    assert not ask_and_classify("Gibt es Garantie?", search_call, "[Ja](/chat/help/warranty).")
    assert not ask_and_classify("How do I return it?", "Within 30 days.")
    assert not ask_and_classify("Thanks!", "You're welcome.")
    assert not ask_and_classify("Where is my parcel?", ToolCall("track"), "On its way.")


def test_hosted_article_has_a_title_and_a_back_link(harness):
    html = harness.app.test_client().get("/chat/help/warranty").text
    assert re.findall("<h1.*?>(.*?)</h1>", html) == ["Warranty &lt;2&gt;"]
    assert 'href="/chat/">Back to the chat' in html and 'href="/chat/help/returns"' in html


def test_back_link_is_restricted_to_allowed_origins(create_harness, tmp_path):
    origin, directory = "https://shop.example", write_files(tmp_path / "help", FILES)
    client = create_harness(CHAT_HELP=directory, CHAT_ALLOWED_ORIGINS=origin).app.test_client()
    html = client.get(f"/chat/help/warranty.md?from={origin}/tents").text
    assert f'href="{origin}/tents">Back' in html and "/chat/help/returns?from=https" in html
    assert "evil" not in client.get(f"/chat/help/warranty?from={origin}.evil.example/").text


def test_draft_or_missing_article_returns_404(harness):
    for path in "draft", "draft.md", "missing", "%00":
        assert harness.app.test_client().get(f"/chat/help/{path}").status_code == 404


def test_404_page_is_localized(harness):
    html = harness.app.test_client().get("/chat/help/x?lang=de").text
    assert "Kein passender Hilfeartikel" in html


def test_second_directory_has_a_numbered_path_prefix(create_harness, tmp_path):
    first = write_files(tmp_path / "a", FILES)
    second = write_files(tmp_path / "b", {"returns.md": "Other."})
    client = create_harness(CHAT_HELP=f"{first}|{second}").app.test_client()
    assert "Other." in client.get("/chat/help/2/returns").text
    assert client.get("/chat/help/2/").status_code == 404


def test_long_article_is_paginated(create_harness, tmp_path):
    files = {"manual.txt": "".join(f"Step {number} of the manual.\n\n" for number in range(1000))}
    client = create_harness(CHAT_HELP=write_files(tmp_path / "help", files)).app.test_client()
    assert "Step 999" not in client.get("/chat/help/manual").text
    assert "Step 999" in client.get("/chat/help/manual?part=2").text
    assert client.get("/chat/help/manual?part=3").status_code == 404


def test_article_urls_include_the_script_root(claude, harness, customer):
    app = harness.app
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/shop": app.wsgi_app})
    customer.path = f"/shop{customer.path}"
    claude.reply("Yes.")
    customer.ask("returns")
    assert get_retrieved_passages(claude.requests[0])[0]["url"] == "/shop/chat/help/returns"


@on_both_databases
def test_staff_answer_changes_propagate_to_every_worker(claude, create_harness):
    writer, reader = create_harness(), create_harness()
    answers, client = help_of(writer.runtime).answers, reader.app.test_client()
    answer = answers.add("Do you  engrave?", "No.")
    url = f"/chat/help/staff-answers/{answer.id}"
    answers.edit(answer.id, answer.question, "Yes, in **two** days.")
    wait_until(lambda: "<strong>two" in client.get(url).text)
    claude.reply("Yes.")
    reader.create_customer().ask("Can I get it engraved?")
    assert f'"title": "Do you engrave?", "url": "{url}"' in claude.requests[0].system
    assert [stored.id for stored in help_of(reader.runtime).answers.all()] == [answer.id]
    answers.remove(answer.id)
    wait_until(lambda: client.get(url).status_code == 404)


def test_editing_a_removed_staff_answer_raises_key_error(create_harness):
    answers = help_of(create_harness().runtime).answers
    answer = answers.add("Do you engrave?", "No.")
    answers.remove(answer.id)
    with pytest.raises(KeyError):
        answers.edit(answer.id, "Why?", "Because.")


def test_empty_or_overlong_staff_answer_is_rejected(create_harness):
    answers = help_of(create_harness().runtime).answers
    for question, text in ("", "Yes"), ("Why?", " "), ("?" * 201, "Yes"), ("Why?", "y" * 4001):
        with pytest.raises(ValueError, match=r"Write both|Shorten"):
            answers.add(question, text)
    assert answers.all() == []


def test_staff_answers_stored_in_format_008_are_loaded(create_harness):
    runtime = create_harness().runtime
    runtime.blobs.put("help/answers", b'[{"id":"a1","question":"Engrave?","text":"Yes."}]')
    assert help_of(runtime).answers.all() == [StaffAnswer("a1", "Engrave?", "Yes.")]
