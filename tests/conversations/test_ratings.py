"""Customers' ratings of answers."""

import pytest

from chatapp.testing import Fail, Wait
from tests.support.app import get_error, on_both_databases


@pytest.fixture(autouse=True)
def script_default_response(claude):
    claude.script = lambda request: ["Yes."]


def rate_answer(customer, answer_id=None, **body):
    answer_id = answer_id or customer.get_last_message()["id"]
    return customer.post(f"messages/{answer_id}/rating", **body)


@on_both_databases
def test_owner_can_set_and_change_rating(customer):
    customer.ask()
    assert "rating" not in customer.get_last_message()
    assert rate_answer(customer, helpful=False, comment=" Wrong <b> ").status_code == 204
    rate_answer(customer, helpful=False)
    assert customer.get_last_message()["rating"] == {"helpful": False, "comment": "Wrong <b>"}
    rate_answer(customer, helpful=True)
    assert customer.get_last_message()["rating"] == {"helpful": True, "comment": ""}
    assert customer.watch().assistant_text == "Yes." and customer.ask().done


@on_both_databases
def test_other_customer_cannot_rate(harness, customer):
    customer.ask()
    other_customer = harness.create_customer()
    other_customer.path = customer.path
    response = rate_answer(other_customer, customer.get_last_message()["id"], helpful=True)
    assert get_error(response) == (404, "not_found")


@on_both_databases
def test_invalid_rating_is_rejected(customer):
    customer.ask()
    assert get_error(rate_answer(customer, "%00", helpful=True)) == (404, "not_found")
    assert get_error(rate_answer(customer, helpful=True, comment="x" * 1001)) == (413, "too_long")
    assert get_error(rate_answer(customer, helpful="yes")) == (400, "bad_request")


def test_only_finished_answer_can_be_rated_while_another_runs(claude, customer, gate):
    customer.ask()
    finished_id = customer.get_last_message()["id"]
    claude.reply("So ", Wait(gate), "far.")
    customer.start_turn(until="text")
    assert get_error(rate_answer(customer, helpful=True)) == (409, "busy")
    assert rate_answer(customer, finished_id, helpful=True).status_code == 204
    gate.set()
    assert customer.watch().assistant_text == "So far."
    assert customer.get_messages()[1]["rating"]["helpful"]


def test_rating_belongs_to_displayed_attempt(claude, customer):
    customer.ask()
    rate_answer(customer, helpful=False)
    claude.reply(Fail(400))
    customer.run_turn("retry")
    assert customer.get_last_message()["rating"]["helpful"] is False

    claude.reply("Better.")
    customer.run_turn("retry")
    assert "rating" not in customer.get_last_message()
    first_attempt_path = f"/chat/rate/{customer.get_last_message()['id']}-1"
    assert customer.http.post(first_attempt_path, data={"helpful": "no"}).status_code == 409
    assert "rating" not in customer.get_last_message()
