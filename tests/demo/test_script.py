"""The scripted model's answers."""

import random

import pytest

from chatapp.demo.messages import MESSAGES
from tests.demo.helpers import Conversation
from tests.support import images

ENGLISH_ANSWERS = {
    "Where is my order?": "FH44719920",
    "When will my order be delivered?": "FH44719920",
    "Show my orders": "most recent orders",
    "Track order 0987": "has been **delivered**",
    "Cancel order 1002": "Approve cancel_order 1002?",
    "Cancel order 1001": "cannot be cancelled",
    "I want to cancel": "Which order is it?",
    "I want to return something": "Which order is it?",
    "Return order 0987": "Approve start_return 0987?",
    "Return order 1002": "has not been delivered yet",
    "Return order 5555": "No order matches",
    "What is in my cart?": "get_cart",
    "Do you sell boots?": "Waterproof leather",
    "What do you sell?": "everything that we sell",
    "Is this in stock?": "which product you mean",
    "Compare the delivery options": "Next day",
    "What is your returns policy?": "**30 days**",
    "How long is the warranty on my tent?": "two-year warranty",
    "Can I talk to a person?": "Use the button above",
    "Thanks!": "welcome",
    "Where is your warehouse?": "scripted stand-in",
    "Who won the cup?": "scripted stand-in",
    "[Looked up for the next question.\n7": "scripted stand-in",
}
GERMAN_ANSWERS = {
    "Wo ist meine Bestellung?": "unterwegs",
    "Bestellung 1002 stornieren": "Approve cancel_order 1002?",
    "Verkaufen Sie Stiefel?": "Wasserdichtes Leder",
    "Was ist in meinem Warenkorb?": "get_cart",
    "Ich möchte etwas zurückgeben": "Um welche Bestellung",
    "0987": "Approve start_return 0987?",
    "Was kostet der Versand?": "Nächster Tag",
    "Kann ich mit einem Menschen sprechen?": "Schaltfläche",
}


@pytest.mark.parametrize("seed", range(2))
def test_answers_do_not_depend_on_question_order(demo, seed):
    rng, conversation = random.Random(seed), Conversation(demo)
    for question in rng.sample(list(ENGLISH_ANSWERS), len(ENGLISH_ANSWERS)):
        assert ENGLISH_ANSWERS[question] in conversation.ask(question), question
        if conversation.turn.awaiting and rng.random() < 0.5:
            conversation.client.stop(conversation.id)
        elif conversation.turn.pending_approval and rng.random() < 0.5:
            assert "left it as it is" in conversation.submit_decision("rejected")


def test_german_messages_have_english_keys():
    assert MESSAGES["de"].keys() == MESSAGES["en"].keys()


def test_german_questions_get_german_answers(demo):
    conversation = Conversation(demo, language="de")
    assert set(MESSAGES["de"]["chat"]["suggestions"]) <= set(GERMAN_ANSWERS)
    for question, answer in GERMAN_ANSWERS.items():
        assert answer in conversation.ask(question), question


@pytest.mark.parametrize("reply", ["0987", "#0987", "It's order 0987, thanks"])
def test_bare_order_number_continues_return(demo, reply):
    conversation = Conversation(demo)
    conversation.ask("I want to return something")
    assert "No order matches" in conversation.ask("4444")
    assert (
        not conversation.turn.pending_approval and "guest" not in conversation.turn.assistant_text
    )
    conversation.ask(reply)
    assert "R-0987" in conversation.submit_decision()


def test_guest_can_give_order_details_in_two_messages(demo):
    conversation = Conversation(demo, is_guest=True)
    assert "I need the order number" in conversation.ask("Where is my order?")
    assert "I need the order number" in conversation.ask("1001")
    assert "FH44719920" in conversation.ask("sam@example.com")


def test_guest_must_sign_in_to_cancel(demo):
    conversation = Conversation(demo, is_guest=True)
    conversation.ask("Order 1001, sam@example.com")
    assert "Please sign in" in conversation.ask("Cancel order 1002")


def test_help_answer_takes_one_request_and_links_article(demo, scripted_claude):
    conversation, request_count = Conversation(demo), len(scripted_claude.requests)
    assert "[Delivery options](/chat/help/delivery)" in conversation.ask(
        "Compare the delivery options"
    )
    assert len(scripted_claude.requests) == request_count + 1
    assert "/chat/help/" not in conversation.ask("Who won the cup?")


def test_photo_is_acknowledged_only_once(demo):
    conversation = Conversation(demo)
    conversation.ask("Cancel order 1002")
    assert "Claude would look at it" in conversation.ask("", photos=[images.create_image()])
    assert "FH44719920" in conversation.ask("Where is my order?")


@pytest.mark.parametrize("cart", [None, "text", [{"name": "Mug"}], {"a": 1}])
def test_malformed_cart_is_reported_as_unreadable(demo, cart):
    conversation = Conversation(demo)
    conversation.ask("What is in my cart?")
    [call] = conversation.turn.pending_client_tools
    turn = conversation.client.resume(conversation.id, client_tool_results={call["id"]: cart})
    assert "couldn't read your cart" in turn.assistant_text


@pytest.mark.parametrize(
    ("question", "expected_error"),
    [("Cancel order 1002", "already been cancelled"), ("Return 0987", "already has a return")],
)
def test_concurrent_conversations_cannot_repeat_order_action(demo, question, expected_error):
    first, second = Conversation(demo, "twice"), Conversation(demo, "twice")
    first.ask(question)
    second.ask(question)
    assert expected_error not in first.submit_decision()
    assert expected_error in second.submit_decision()
