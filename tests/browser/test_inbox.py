"""The staff inbox, on a server with two workers."""

import re

import pytest
from playwright.sync_api import expect

from chatapp.client import ChatClient
from tests.browser.pages import ChatPage
from tests.support.processes import Deployment


@pytest.fixture(scope="module")
def inbox_deployment(tmp_path_factory, shared_deployment):
    directory = tmp_path_factory.mktemp("inbox")
    with Deployment(directory, claude=shared_deployment.claude) as deployment:
        deployment.start_server("--workers=2")
        yield deployment


def run_staff_command(deployment, command):
    url = deployment.servers[0].url
    return deployment.run_cli("staff", command, "ada@shop.example", CHAT_PUBLIC_URL=url)


@pytest.fixture
def inbox(inbox_deployment, profile):
    output = run_staff_command(inbox_deployment, "add")
    return profile.open_tab(re.search(r"http://\S+", output)[0])


@pytest.fixture
def create_conversation(inbox_deployment, claude):
    def create_conversation(question):
        claude.reply("Let me see.")
        with ChatClient(inbox_deployment.servers[0].url) as client:
            conversation_id = client.start()
            client.send(conversation_id, question)
        return conversation_id

    return create_conversation


def test_waiting_conversation_is_listed_first_and_counted_in_title(
    inbox, inbox_deployment, create_conversation
):
    waiting_id = create_conversation("<img src=x onerror=alert(1)> tent")
    create_conversation("My stove smokes")
    inbox_deployment.execute_sql(
        "UPDATE chat_conversations SET status = 'waiting', waiting_since = 1 WHERE id = :id",
        id=waiting_id,
    )
    expect(inbox).to_have_title("(1) Inbox · Support")
    expect(inbox.get_by_role("listitem")).to_contain_text(["<img src=x", "My stove smokes"])
    expect(inbox.get_by_role("main")).not_to_contain_text("UTC")


def test_search_input_survives_list_update(inbox, create_conversation):
    search = inbox.get_by_role("searchbox", name="Search conversations")
    rows = inbox.get_by_role("listitem")
    search.fill("boots")
    create_conversation("My boots leak")
    create_conversation("My pack tore")
    expect(rows).to_contain_text(["My pack tore", "My boots leak"])
    search.press("Enter")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(["My boots leak"])


def test_filter_applies_on_change(inbox):
    inbox.get_by_label("Failed").check()
    expect(inbox.get_by_text("No conversation matches")).to_be_visible()


def test_offline_notice_is_shown(inbox, profile):
    profile.allow_errors()
    profile.context.set_offline(True)
    expect(inbox.get_by_text("Not connected")).to_be_visible()


def test_inbox_closes_when_staff_account_is_removed(inbox, inbox_deployment, profile):
    profile.allow_errors()
    run_staff_command(inbox_deployment, "remove")
    expect(inbox.get_by_text("Not Found")).to_be_visible()


def test_removing_help_answer_needs_confirmation(inbox):
    inbox.get_by_role("link", name="Help content").click()
    inbox.get_by_role("link", name="Add an answer").click()
    inbox.get_by_label("Question").fill("Do you sell pegs?")
    inbox.get_by_label("Answer").fill("Yes.")
    inbox.get_by_role("button", name="Save answer").click()
    inbox.get_by_role("link", name="Do you sell pegs?").click()
    inbox.get_by_role("button", name="Remove answer").click()
    confirm_button = inbox.get_by_role("alertdialog").get_by_role("button", name="Remove")
    confirm_button.dispatch_event("click", {"detail": 2})  # The second click of a double click.
    inbox.get_by_role("button", name="Cancel").click()
    inbox.reload()
    inbox.get_by_role("button", name="Remove answer").click()
    confirm_button.click()
    expect(inbox.get_by_text("Nobody has written one yet.")).to_be_visible()


def test_dismissing_flagged_answer_needs_confirmation(inbox, inbox_deployment, profile, claude):
    claude.reply("No idea.")
    chat = ChatPage(profile.open_tab(f"{inbox_deployment.servers[0].url}/"))
    chat.ask_question("Are pegs vegan?")
    chat.get_button("Not helpful").click()
    chat.assert_answer_contains("Anything to add?")
    inbox.get_by_role("link", name="Help content").click()
    row = inbox.get_by_role("listitem").filter(has_text="Are pegs vegan?")
    row.get_by_role("button", name="Dismiss").click()
    row.get_by_role("button", name="Take it off").click()
    expect(row).to_have_count(0)
