"""The daily statistics, on the staff overview page and in `chatapp usage`."""

import re

import pytest

from chatapp.telemetry.daily_stats import Stats, load_daily_stats
from chatapp.telemetry.prices import calculate_cost, format_dollars
from tests.support.app import on_both_databases
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def script_default_response(claude):
    claude.script = lambda request: ["Yes."]


def load_totals(harness):
    with harness.database.read() as db:
        return sum(load_daily_stats(db, 2).values(), Stats())


def rate_last_answer(customer, helpful):
    customer.post(f"messages/{customer.get_last_message()['id']}/rating", helpful=helpful)


@on_both_databases
def test_changed_rating_is_counted_once(harness, customer):
    customer.ask()
    for helpful in False, False, True:
        rate_last_answer(customer, helpful)
    counts = load_totals(harness).counts
    assert (counts["helpful"], counts["not_helpful"]) == (1, 0)


def test_taken_over_conversation_is_not_counted_as_handled_without_staff(staff_harness):
    customer = staff_harness.create_customer()
    customer.ask()
    staff_harness.staff.take_over(customer.conversation_id)
    staff_harness.staff.hand_back(customer.conversation_id)
    assert customer.ask().done
    assert load_totals(staff_harness).unescalated_share == 0


@on_both_databases
def test_overview_page_and_usage_command_report_daily_totals(create_harness, staff_chat):
    harness = create_harness(staff_chat, CHAT_PRICES="input=1000, output=5000")
    escalated, *others = (harness.create_customer() for _ in range(4))
    for customer in (escalated, escalated, *others):
        customer.ask()
    rate_last_answer(escalated, helpful=False)
    for _ in range(2):
        harness.staff.take_over(escalated.conversation_id)
        harness.staff.hand_back(escalated.conversation_id)
    escalated.http.delete(escalated.path)  # The statistics outlive the conversation.
    wait_until(lambda: load_totals(harness).counts["first_words"] == 5)

    page = harness.staff.get_page("overview", days=7)
    *counts, latency, total_cost = re.findall(r'class="figure">(.*?)<', page)
    assert counts == ["4", "75%", "0", "1"] and re.fullmatch(r"\d+\.\d s", latency)
    expected_cost = format_dollars(
        calculate_cost(load_totals(harness).usage, harness.runtime.settings)
    )
    assert total_cost == expected_cost != "$0.00"
    assert page.count('<th scope="row">') == 7
    assert harness.run_cli("usage").output.split()[-1] == total_cost


def test_overview_page_requires_staff(staff_harness):
    assert staff_harness.create_customer().http.get("/chat/staff/overview").status_code == 403
