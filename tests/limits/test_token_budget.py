"""The daily token budget, token reservations, and the limits on concurrent answers."""

import pytest

from chatapp.conversations.transcript import format_transcript
from chatapp.db import counters
from chatapp.testing import Fail, FakeClaude, Finish, PromptCache, Text, Thinking, ToolCall, Wait
from tests.support.app import get_error
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def register_tools(chat):
    @chat.tool
    def read_file(size: int) -> str:
        return "x" * size

    @chat.client_tool
    def get_cart() -> None: ...


def count_billed_tokens(claude):
    usages = [request.usage for request in claude.requests]
    return sum(usage["input_tokens"] + usage["output_tokens"] for usage in usages)


def load_spent_tokens(harness):
    with harness.database.read() as db:
        return max(counters.get_counters(db, counters.CounterKind.BUDGET).values(), default=0)


def load_finish_reason(harness, customer):
    return harness.load_messages(customer.conversation_id)[-1].finish_reason


def build_cart_results(turn, size):
    return [{"toolCallId": call["id"], "result": "x" * size} for call in turn.pending_client_tools]


def post_in_background(customer, action="messages", **body):
    """Start a turn and disconnect, leaving the answer running."""
    response = customer.post(f"{action}?resumable=1", **body or {"text": "Hi"})
    assert response.status_code == 200, response.text
    response.close()


def test_ip_address_may_spend_a_tenth_of_the_budget_with_weighted_cache_tokens(
    claude, create_harness
):
    customer = create_harness(CHAT_DAILY_TOKENS=100_000).create_customer()
    for cache_usage in ({"cache_read": 100_000}, {"cache_write": 3_600}):  # Cost 5,000 and 4,500.
        claude.reply("Hi", Finish(input_tokens=1, output_tokens=1, **cache_usage))
        assert customer.ask().done
    assert get_error(customer.post("messages", text="Hi")) == (429, "budget_spent")


@pytest.fixture
def create_shop_with_large_help(create_harness, tmp_path):
    """Yield a factory for a shop with 11,000 tokens of help, and a fake with a cache."""
    (tmp_path / "help").mkdir()
    (tmp_path / "help/faq.md").write_text("# FAQ\n\n" + "Some words here. " * 2_600)
    with FakeClaude(lambda _: ["Hi"], cache=PromptCache()) as claude:
        yield lambda daily_tokens: (
            create_harness(
                CHAT_HELP=tmp_path / "help", CHAT_DAILY_TOKENS=daily_tokens, **claude.settings
            ),
            claude,
        )


def test_writing_the_shared_prefix_is_charged_to_the_day_and_not_to_the_ip_address(
    create_shop_with_large_help,
):
    harness, claude = create_shop_with_large_help(100_000)  # An IP address may spend 10,000.
    customer = harness.create_customer()
    assert all(customer.ask().done for _ in range(3))
    assert claude.requests[0].usage["cache_creation"]["ephemeral_1h_input_tokens"] > 11_000
    assert 23_000 < load_spent_tokens(harness) < 27_000


def test_cached_prefix_is_reserved_as_a_read(create_shop_with_large_help, gate):
    harness, claude = create_shop_with_large_help(200_000)
    assert harness.create_customer().ask().done
    claude.script = lambda _: [Wait(gate), "Hi"]
    for host in range(16):
        post_in_background(harness.create_customer(ip_address=f"192.0.2.{host}"))
    wait_until(lambda: len(claude.requests) == 17)


def test_uncached_prefix_that_exceeds_the_budget_is_not_sent(create_shop_with_large_help):
    harness, claude = create_shop_with_large_help(20_000)
    (customer := harness.create_customer()).ask()
    assert load_finish_reason(harness, customer) == "over_budget" and not claude.requests


def test_daily_budget_is_shared_by_all_ip_addresses(claude, create_harness):
    harness = create_harness(CHAT_DAILY_TOKENS=100_000)
    for ip_address, input_tokens in ("127.0.0.1", 9_500), ("127.0.0.2", 90_000):
        claude.reply("Hi", Finish(input_tokens=input_tokens))
        assert harness.create_customer(ip_address=ip_address).ask().done
    response = harness.create_customer(ip_address="127.0.0.3").post("messages", text="Hi")
    assert get_error(response) == (429, "budget_spent")


def test_resuming_with_large_results_stops_at_ip_address_quota(claude, harness):
    claude.script = lambda request: [ToolCall("get_cart")] * 3
    customers = [harness.create_customer() for _ in range(12)]
    paused = [(customer, customer.ask()) for customer in customers]
    while paused:
        customer, turn = paused.pop(0)
        turn = customer.run_turn("resume", clientToolResults=build_cart_results(turn, 30_000))
        paused += [(customer, turn)] if turn.awaiting else []
    assert 400_000 < count_billed_tokens(claude) <= 500_000
    assert {load_finish_reason(harness, customer) for customer in customers} == {"over_budget"}
    *calls, error = customers[0].get_last_message()["parts"]
    assert all(call["state"] == "done" for call in calls)
    assert "daily limit, so this answer could not be finished" in error["message"]
    assert error["message"] in customers[0].get_page() and not error["retryable"]


def test_underestimated_results_stay_near_ip_address_quota(claude, harness, gate):
    expensive = [Wait(gate), "Yes.", Finish(input_tokens=60_000)]  # The estimate is about 23,000.
    claude.script = lambda request: expensive if request.results else [ToolCall("get_cart")] * 3
    customers = [harness.create_customer() for _ in range(15)]
    for customer, turn in [(customer, customer.ask()) for customer in customers]:
        post_in_background(customer, "resume", clientToolResults=build_cart_results(turn, 30_000))
    wait_until(lambda: len(claude.requests) > 20)
    gate.set()
    wait_until(lambda: all(load_finish_reason(harness, customer) for customer in customers))
    assert 400_000 < count_billed_tokens(claude) <= 525_000


def test_last_answer_is_truncated_to_remaining_budget(claude, create_harness):
    harness = create_harness(CHAT_DAILY_TOKENS=50_000)
    customer = harness.create_customer()
    claude.script = lambda request: [
        "So far",
        Finish("max_tokens", output_tokens=request.body["max_tokens"]),
    ]
    customer.ask()
    assert 4_500 < count_billed_tokens(claude) <= 5_000
    assert load_finish_reason(harness, customer) == "over_budget"
    assert customer.get_last_message()["parts"][0]["text"] == "So far"
    messages = harness.load_messages(customer.conversation_id)
    assert "the day's tokens had run out" in format_transcript(messages)
    assert get_error(customer.post("retry")) == (429, "budget_spent")


def test_reservations_block_new_answers_until_released(claude, create_harness, gate):
    harness = create_harness(CHAT_DAILY_TOKENS=60_000)
    claude.script = lambda request: ["So far", Wait(gate)]
    customers = [harness.create_customer(ip_address=f"192.0.2.{host}") for host in range(40)]
    responses = [customer.post("messages?resumable=1", text="Hi") for customer in customers]
    rejected = [response for response in responses if response.status_code != 200]
    assert {get_error(response) for response in rejected} == {(503, "at_capacity")}
    assert rejected[0].headers["Retry-After"] == "10"

    admitted = [customer for customer in customers if customer.get_messages()]
    gate.set()
    wait_until(
        lambda: all(customer.get_last_message()["status"] == "done" for customer in admitted)
    )
    assert harness.create_customer(ip_address="192.0.2.0").ask().done
    assert claude.requests[-1].body["max_tokens"] > 4_000


@pytest.mark.parametrize(("timeout", "finish_reason"), [(60, "done"), (0, "crowded")])
def test_later_step_waits_for_reservation_until_timeout(
    claude, create_harness, gate, monkeypatch, timeout, finish_reason
):
    monkeypatch.setattr("chatapp.agent.leased_run.RESERVATION_TIMEOUT_SECONDS", timeout)
    harness = create_harness(CHAT_DAILY_TOKENS=120_000)
    customer, other_customer = harness.create_customer(), harness.create_customer()
    claude.reply(ToolCall("get_cart"))
    claude.reply("So far", Wait(gate))
    claude.reply("Your cart is full.")
    results = build_cart_results(customer.ask(), 20_000)
    post_in_background(other_customer)
    wait_until(lambda: len(claude.requests) == 2)
    post_in_background(customer, "resume", clientToolResults=results)
    if timeout:
        gate.set()
    assert wait_until(lambda: load_finish_reason(harness, customer)) == finish_reason
    if not timeout:
        assert customer.get_last_message()["parts"][-1]["retryable"]
        assert "very busy" in customer.get_page()


@pytest.mark.usefixtures("short_retry_backoff")
def test_retried_request_needs_new_reservation(claude, create_harness):
    harness = create_harness(CHAT_DAILY_TOKENS=110_000, CHAT_MODEL="streams-its-reasoning")
    claude.script = lambda request: [Thinking("x" * 36_000), Fail()]
    customer = harness.create_customer()
    customer.ask()
    first_limit, second_limit = (request.body["max_tokens"] for request in claude.requests)
    assert first_limit == 8_192 and second_limit < 11_000 - first_limit
    assert load_finish_reason(harness, customer) == "over_budget"
    assert load_spent_tokens(harness) <= 11_000


def test_thinking_of_stopped_answer_is_charged(claude, create_harness, gate):
    harness = create_harness(CHAT_MODEL="streams-its-reasoning")
    customer = harness.create_customer()
    claude.reply("Hm.", Thinking("x" * 8_000), "Well", Wait(gate), Finish(input_tokens=0))
    post_in_background(customer)
    wait_until(lambda: "Well" in str(customer.get_last_message()))
    customer.stop()
    assert 2_000 < load_spent_tokens(harness) < 4_000


def test_typical_answer_never_renews_its_reservation(claude, customer, monkeypatch):
    monkeypatch.delattr("chatapp.agent.leased_run.renew_reservation")
    claude.reply(ToolCall("read_file", {"size": 2_000}))
    claude.script = lambda request: [Text("word " * 2_000, size=5_000)]
    assert all(customer.ask().done for _ in range(4))
    assert [request.body["max_tokens"] for request in claude.requests[2:]] == [8_192] * 3


def test_reservation_is_released_when_lease_expires(create_harness, monkeypatch):
    monkeypatch.setattr("chatapp.agent.recovery.GRACE_SECONDS", 0)
    monkeypatch.setattr(
        "chatapp.agent.run_registry.RunRegistry.start_run", lambda *_: None
    )  # A dead worker.
    harness = create_harness(CHAT_DAILY_TOKENS=50_000)
    customer, other_customer = harness.create_customer(), harness.create_customer()
    post_in_background(customer)
    assert get_error(other_customer.post("messages", text="Hi")) == (429, "network_busy")
    harness.update_conversation(customer.conversation_id, answer_due_at=1)
    assert wait_until(lambda: load_finish_reason(harness, customer)) == "interrupted"
    assert other_customer.post("messages?resumable=1", text="Hi").status_code == 200


def test_customer_is_limited_to_ten_concurrent_answers_including_resumes(claude, harness, gate):
    claude.reply(ToolCall("get_cart"))
    claude.script = lambda request: [Wait(gate), "Yes."]
    paused, *running, eleventh = (harness.create_customer("sam") for _ in range(12))
    results = build_cart_results(paused.ask(), 1)
    for customer in running:
        post_in_background(customer)
    assert get_error(eleventh.post("messages", text="Hi")) == (429, "too_many_answers")
    assert get_error(paused.post("resume", clientToolResults=results)) == (429, "too_many_answers")
    running[0].stop()
    assert paused.post("resume?resumable=1", clientToolResults=results).status_code == 200


def test_resume_is_rejected_while_worker_is_at_capacity(claude, create_harness, gate):
    harness = create_harness(CHAT_MAX_ANSWERS=1)
    claude.reply(ToolCall("get_cart"))
    claude.script = lambda request: [Wait(gate), "Yes."]
    paused, running = harness.create_customer(), harness.create_customer()
    results = build_cart_results(paused.ask(), 1)
    post_in_background(running)
    assert get_error(paused.post("resume", clientToolResults=results)) == (503, "at_capacity")
    gate.set()
    wait_until(lambda: load_finish_reason(harness, running))
    assert paused.run_turn("resume", clientToolResults=results).done
