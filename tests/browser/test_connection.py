"""After any loss of its stream, the page shows the complete answer exactly once."""

import threading

import pytest
from playwright.sync_api import expect

from chatapp.testing import Wait
from tests.browser.pages import ChatPage, open_isolated_tab


@pytest.fixture
def finish_answer(claude, resume_event):
    """Queue a reply that pauses midway. Return a function that resumes it and checks `chats`."""
    claude.reply("The **first** half ", Wait(resume_event), "and the second.")

    def finish_answer(*chats):
        resume_event.set()
        for chat in chats:
            chat.assert_answer_equals("The first half and the second.")
            expect(chat.reconnecting_notice).to_be_hidden()
        assert len(claude.requests) == 1

    return finish_answer


def start_answer(chat):
    chat.ask_question()
    chat.assert_answer_contains("first half")
    return chat


def test_answer_resumes_after_reload(chat, finish_answer):
    start_answer(chat).page.reload()
    chat.assert_answer_contains("first half")
    finish_answer(chat)


def test_answer_resumes_after_back_navigation(chat, host_site, finish_answer):
    start_answer(chat).page.goto(host_site.origin)
    chat.page.go_back()
    finish_answer(chat)


def test_new_tab_joins_running_answer(chat, profile, finish_answer):
    finish_answer(start_answer(chat), ChatPage(profile.open_tab(chat.page.url)))


def test_open_tab_streams_answer_to_other_tabs_question(chat, profile, finish_answer):
    idle_tab = ChatPage(profile.open_tab(chat.page.url))
    start_answer(chat)
    idle_tab.assert_answer_contains("first half")
    finish_answer(chat, idle_tab)
    expect(idle_tab.questions).to_have_text(["Hello?"])


def test_stale_tab_gets_conflict_and_keeps_draft(chat, profile, finish_answer):
    profile.allow_status(409)
    stale_tab = open_isolated_tab(profile, chat.page.url)
    start_answer(chat)
    stale_tab.submit_question("Me too")
    expect(stale_tab.notice).to_contain_text("still in progress")
    finish_answer(chat, stale_tab)
    expect(stale_tab.textbox).to_have_value("Me too")


def test_hidden_tab_fetches_missed_messages_when_shown(chat, profile, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two.")
    claude.reply("Three.")
    other_tab = ChatPage(profile.open_tab(chat.page.url))
    chat.ask_question("First?")
    chat.assert_answer_contains("One")
    chat.set_hidden(True)
    resume_event.set()
    other_tab.assert_finished_with("two.")
    other_tab.ask_question("Second?")
    other_tab.assert_finished_with("Three.")
    chat.set_hidden(False)
    expect(chat.answers).to_have_text(["One two.", "Three."])
    chat.assert_same_after_reload()


def test_ten_visible_tabs_do_not_exhaust_connections(chat, profile, finish_answer):
    tabs = [ChatPage(profile.open_tab(chat.page.url)) for _ in range(8)]
    start_answer(chat)
    for tab in tabs:
        tab.assert_answer_contains("first half")
    finish_answer(chat, ChatPage(profile.open_tab(chat.page.url)), *tabs)


def test_hidden_tab_closes_stream_and_fetches_answer_when_shown(
    chat, claude, resume_event, finish_answer
):
    start_answer(chat)
    with chat.page.expect_event("requestfailed"):
        chat.set_hidden(True)
    resume_event.set()
    assert claude.requests[0].finished.wait(20)
    chat.set_hidden(False)
    finish_answer(chat)


def test_hidden_tabs_do_not_exhaust_connections(chat, profile, finish_answer):
    start_answer(chat)
    profile.context.add_init_script(
        "Object.defineProperty(document, 'hidden', { value: true, configurable: true })"
    )
    tabs = [ChatPage(profile.open_tab(chat.page.url)) for _ in range(9)]
    tabs[-1].set_hidden(False)
    finish_answer(chat, tabs[-1])


@pytest.mark.parametrize("is_bad_gateway", [False, True], ids=["network error", "502"])
def test_failed_first_connection_is_retried(chat, profile, finish_answer, is_bad_gateway):
    profile.allow_errors()

    def fail_request(route):
        if is_bad_gateway:
            body = '<hx-partial hx-target="#messages">Bad Gateway</hx-partial>'
            route.fulfill(status=502, body=body)
        else:
            route.abort()

    chat.page.route("**/news", fail_request)
    start_answer(chat).page.reload()
    expect(chat.reconnecting_notice).to_be_visible()
    chat.page.unroute("**/news")
    finish_answer(chat)
    chat.assert_same_after_reload()


def test_reconnect_preserves_selection(profile, proxy, finish_answer):
    profile.allow_errors()
    chat = start_answer(ChatPage(profile.open_tab(proxy.url)))
    chat.answer.locator("strong").select_text()
    with chat.page.expect_response("**/news"):
        proxy.drop_connections()
    expect(chat.reconnecting_notice).to_be_hidden()
    finish_answer(chat)
    assert chat.page.evaluate("getSelection().toString()") == "first"
    chat.assert_same_after_reload()


def test_stale_snapshot_does_not_shorten_answer(profile, proxy, claude, resume_event):
    profile.allow_errors()
    start_event = threading.Event()
    claude.reply(Wait(start_event), "The **first** half ", Wait(resume_event), "and the second.")
    chat = ChatPage(profile.open_tab(proxy.url))
    chat.ask_question()
    stale_events = chat.page.evaluate(
        """fetch("news?once=1", { headers: { "Chat-Seen": chat.dataset.seen } })
          .then((response) => response.text())"""
    )
    assert "Thinking…" in stale_events
    start_event.set()
    chat.assert_answer_contains("first half")
    element = chat.answer.locator("strong").element_handle()
    stale_response = {"body": stale_events, "content_type": "text/event-stream"}
    chat.page.route(
        "**/news",
        lambda route: route.fulfill(**stale_response, headers={"Chat-Reply": "1"}),
        times=1,
    )
    with chat.page.expect_response("**/news"):
        proxy.drop_connections()
    resume_event.set()
    chat.assert_answer_equals("The first half and the second.")
    assert element.evaluate("element => element.isConnected")


def test_stalled_stream_is_reconnected(profile, proxy, finish_answer):
    profile.context.clock.install()
    chat = start_answer(ChatPage(profile.open_tab(proxy.url)))
    proxy.stall_streams()
    with chat.page.expect_response("**/news"):
        chat.page.clock.fast_forward(11_000)
    finish_answer(chat)


def test_answer_finished_while_offline_is_fetched(
    profile, proxy, claude, resume_event, finish_answer
):
    profile.allow_errors()
    chat = start_answer(ChatPage(profile.open_tab(proxy.url)))
    profile.context.set_offline(True)
    expect(chat.reconnecting_notice).to_be_visible()
    proxy.drop_connections()
    resume_event.set()
    assert claude.requests[0].finished.wait(20)
    profile.context.set_offline(False)
    finish_answer(chat)


def test_idle_page_has_no_stream_and_sends_no_requests(chat, finish_answer):
    chat.page.clock.install()
    chat.page.reload()
    finish_answer(start_answer(chat))
    request_urls = []
    chat.page.on("request", lambda request: request_urls.append(request.url))
    chat.page.clock.run_for(60_000)
    expect(chat.page.locator("#stream")).to_have_count(0)
    assert request_urls == []


def delete_conversation_via_api(chat, profile, server):
    url = f"{server.url}/api/conversations/{chat.get_conversation_id()}"
    headers = {"Authorization": f"Bearer {profile.context.cookies()[0]['value']}"}
    assert chat.page.request.delete(url, headers=headers).ok


def test_deleted_conversation_is_cleared_from_page(chat, profile, server, finish_answer):
    finish_answer(start_answer(chat))
    delete_conversation_via_api(chat, profile, server)
    chat.set_hidden(False)
    chat.assert_empty()


def test_question_after_deletion_starts_new_conversation(
    chat, profile, server, claude, finish_answer
):
    finish_answer(start_answer(chat))
    delete_conversation_via_api(chat, profile, server)
    claude.reply("Afresh.")
    chat.submit_question("Again?")
    expect(chat.answers).to_have_text(["Afresh."])
    expect(chat.questions).to_have_text(["Again?"])
    expect(chat.textbox).to_have_value("")
