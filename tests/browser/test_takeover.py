"""Staff takeover, with the customer and the staff in separate browser profiles and workers."""

import pytest
from playwright.sync_api import expect

from chatapp.testing import ToolCall, Wait
from tests.browser.pages import PHONE_OPTIONS, ChatPage, ChatWidget, find_axe_violations
from tests.browser.servers import NO_LIMITS, HostSite
from tests.browser.shop import read_escalation_notes
from tests.support.processes import Deployment

STAFFED_APP = "tests.browser.staffed_shop:create_app()"


@pytest.fixture(scope="module")
def staffed_host_site():
    with HostSite() as host_site:
        yield host_site


@pytest.fixture(scope="module")
def servers(tmp_path_factory, shared_deployment, staffed_host_site):
    """Yield two single-worker servers on one database, so that a test can choose the worker."""
    settings = NO_LIMITS | {
        "CHAT_ALLOWED_ORIGINS": staffed_host_site.origin,
        "CHAT_VISITOR_LIMIT": 3,
    }
    directory = tmp_path_factory.mktemp("staffed")
    with Deployment(directory, claude=shared_deployment.claude) as deployment:
        servers = [deployment.start_server(app=STAFFED_APP, **settings) for _ in range(2)]
        staffed_host_site.chat_url = servers[0].url
        yield servers


class StaffConversationPage(ChatPage):
    """The staff page of the conversation in `customer_chat`, signed in as `name`."""

    def __init__(self, profile, server, name, customer_chat):
        profile.context.add_cookies([{"name": "staff", "value": name, "url": server.origin}])
        super().__init__(
            profile.open_tab(f"{server.url}/staff/c/{customer_chat.get_conversation_id()}")
        )
        self.textbox = self.page.get_by_role("textbox", name="Reply")

    def take_over(self):
        self.get_button("Take over").click()
        expect(self.textbox).to_be_visible()

    def send_reply(self, text):
        self.textbox.fill(text)
        self.get_button("Send reply").click()
        expect(self.textbox).to_have_value("")


def get_staff_replies(chat):
    return chat.root.get_by_role("article", name="Staff")


@pytest.fixture
def profiles(create_profile):
    return create_profile(**PHONE_OPTIONS), create_profile()


@pytest.fixture
def assigned_pages(servers, profiles, claude):
    """Return the pages of a customer and of Sam, who has taken over their idle conversation."""
    customer_chat = ChatPage(profiles[0].open_tab(f"{servers[0].url}/"))
    claude.reply(ToolCall("check_stock", {"sku": "tent"}))
    claude.reply("Three left.")
    customer_chat.ask_question()
    customer_chat.assert_finished_with("Three left.")
    sam = StaffConversationPage(profiles[1], servers[1], "Sam", customer_chat)
    sam.take_over()
    expect(customer_chat.root.locator("#escalation-status")).to_contain_text("chatting with Sam")
    return customer_chat, sam


def test_takeover_stops_answer_and_relays_messages(servers, profiles, claude, resume_event):
    customer_chat = ChatPage(profiles[0].open_tab(f"{servers[0].url}/"))
    claude.reply("Let me", Wait(resume_event), " never said")
    customer_chat.ask_question("My <b>tent</b> leaks")
    customer_chat.assert_answer_contains("Let me")
    sam = StaffConversationPage(profiles[1], servers[1], "Sam", customer_chat)
    sam.assert_answer_contains("Let me")
    sam.take_over()
    customer_chat.assert_finished_with("Stopped")
    expect(customer_chat.log).to_contain_text("Sam from our team has joined")
    sam.send_reply("Which <i>seam</i>?")
    expect(get_staff_replies(customer_chat)).to_contain_text(["Which <i>seam</i>?"])
    customer_chat.ask_question("The left one")
    expect(sam.page.get_by_role("article", name="Customer")).to_have_text(
        ["My <b>tent</b> leaks", "The left one"]
    )
    assert len(claude.requests) == 1


def test_takeover_survives_restart_of_both_servers(assigned_pages, servers, profiles):
    customer_chat, sam = assigned_pages
    sam.textbox.fill("We will replace it.")
    for profile in profiles:
        profile.allow_errors()
    for server in servers:
        server.process.terminate()
    for server in servers:
        server.process.wait(20)  # Open streams must not delay exit until graceful_timeout.
    expect(customer_chat.reconnecting_notice).to_be_visible()
    for server in servers:
        server.spawn()
    for server in servers:
        server.wait_until_healthy()
    sam.get_button("Send reply").click()
    expect(get_staff_replies(customer_chat)).to_contain_text(["We will replace it."])
    customer_chat.ask_question("Thanks")
    expect(sam.log).to_contain_text("Thanks")


def test_hand_back_returns_conversation_to_assistant(assigned_pages, claude):
    customer_chat, sam = assigned_pages
    sam.send_reply("It is a good tent.")
    sam.get_button("Hand back").click()
    expect(customer_chat.log).to_contain_text("with the AI assistant again")
    expect(customer_chat.root.locator("#escalation-status")).to_be_empty()
    claude.reply("Sam said so.")
    customer_chat.ask_question("Really?")
    sam.assert_finished_with("Sam said so.")
    customer_chat.assert_finished_with("Sam said so.")
    customer_chat.assert_same_after_reload()


def test_colleague_sees_assignee_and_can_reassign(assigned_pages, servers, create_profile):
    customer_chat, sam = assigned_pages
    kim = StaffConversationPage(create_profile(**PHONE_OPTIONS), servers[0], "Kim", customer_chat)
    expect(kim.page.get_by_text("Sam has this chat.")).to_be_visible()
    expect(kim.textbox).to_be_hidden()
    kim.page.get_by_text("Step in…").click()
    kim.get_button("Take it from Sam").click()
    expect(sam.page.get_by_text("Kim has this chat.")).to_be_visible()
    expect(sam.textbox).to_be_hidden()
    expect(customer_chat.root.locator("#escalation-status")).to_contain_text("chatting with Kim")
    assert find_axe_violations(kim.page) == find_axe_violations(customer_chat.page) == []


def test_preempted_tabs_poll_and_receive_staff_reply(servers, create_profile, claude):
    profile = create_profile()
    tabs = [ChatPage(profile.open_tab(f"{servers[0].url}/"))]
    claude.reply("Hi.")
    tabs[0].ask_question()
    tabs[0].assert_finished_with("Hi.")
    sam = StaffConversationPage(create_profile(), servers[1], "Sam", tabs[0])
    sam.take_over()
    tabs += [ChatPage(profile.open_tab(f"{servers[0].url}/")) for _ in range(3)]
    with profile.context.expect_event("request", lambda request: "once=1" in request.url):
        sam.send_reply("Hello, all four.")
    for tab in tabs:
        expect(get_staff_replies(tab)).to_contain_text(["Hello, all four."])


def test_rate_limited_question_can_be_escalated(
    servers, staffed_host_site, profile, create_profile, claude
):
    profile.allow_status(429)
    customer_chat = ChatWidget(profile.open_tab(staffed_host_site.origin)).open()
    for _ in range(3):
        claude.reply("No idea.")
        customer_chat.ask_question()
        customer_chat.assert_finished_with("No idea.")
    sam = StaffConversationPage(create_profile(), servers[1], "Sam", customer_chat)
    customer_chat.submit_question("Where is my refund?")
    customer_chat.notice.get_by_role("button", name="Talk to a person").click()
    expect(customer_chat.root.get_by_role("dialog")).to_contain_text(
        "Someone from our team is online"
    )
    customer_chat.root.get_by_label("Email address").fill("lee@example.com")
    customer_chat.get_button("Request a reply").click()
    expect(customer_chat.root.get_by_text("Waiting for a person…")).to_be_visible()
    expect(customer_chat.textbox).to_have_value("")
    expect(sam.log).to_contain_text("Where is my refund?")
    sam.take_over()
    expect(customer_chat.root.locator("#escalation-status")).to_contain_text("chatting with Sam")
    customer_chat.ask_question("Thanks")  # The rate limit applies only to the assistant.
    assert read_escalation_notes(servers[0].directory, "lee@") == []


def test_staff_activity_shows_unread_badge(
    servers, staffed_host_site, profile, create_profile, claude
):
    customer_chat = ChatWidget(profile.open_tab(staffed_host_site.origin)).open()
    claude.reply("No idea.")
    customer_chat.ask_question()
    customer_chat.assert_finished_with("No idea.")
    sam = StaffConversationPage(create_profile(), servers[1], "Sam", customer_chat)
    customer_chat.get_button("Talk to a person").click()
    customer_chat.get_button("Request a reply").click()
    expect(customer_chat.root.get_by_text("Waiting for a person…")).to_be_visible()
    customer_chat.close()
    customer_chat.page.goto(f"{staffed_host_site.origin}/boots")
    customer_chat.assert_unread_badge(visible=False)
    sam.take_over()
    customer_chat.assert_unread_badge()  # On an open host page.
    customer_chat.open().close()
    customer_chat.assert_unread_badge(visible=False)
    customer_chat.page.close()
    sam.send_reply("It went out today.")
    customer_chat = ChatWidget(profile.open_tab(staffed_host_site.origin))
    customer_chat.assert_unread_badge()  # On a newly loaded host page.
    with customer_chat.page.expect_response("**/received/**"):
        customer_chat.open()
    expect(get_staff_replies(customer_chat)).to_contain_text(["It went out today."])
