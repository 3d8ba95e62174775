"""Injects request bursts, a blocking tool and database outages, and checks their isolation."""

import math
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2

from chatapp.testing import Finish, Text, ToolCall, Wait
from tests.soak.model import build_sequence
from tests.support.api_client import ApiClient, ApiError, generate_ip_address
from tests.support.waiting import wait_until

CANARY_COUNT = 5
CANARY_TEXT = build_sequence("canary", 40)
BURST_SIZE = 300
BLOCK_SECONDS = 15
OUTAGE_SECONDS = 6
DAILY_TOKENS = 1_000_000


class FaultInjector:
    """Injects one fault at a time. `suspend_database` returns a context manager for an outage."""

    def __init__(self, deployment, suspend_database):
        self.action_counts = Counter()
        self.isolation_failures = []
        self.budget_usage = []  # Tuples of scope, billed tokens and budget.
        self.outage_end = -math.inf
        self._deployment, self._suspend_database = deployment, suspend_database
        self._fault_ended = threading.Event()

    def get_response(self, request):
        """Return the model's response, which never fails, or None if `request` is not ours."""
        if request.question == "canary":
            return [CANARY_TEXT[:20], Wait(self._fault_ended), Text(CANARY_TEXT[20:], 9)]
        if request.question == "block":
            return ["Done."] if request.results else [ToolCall("block", {"seconds": BLOCK_SECONDS})]
        if request.question.startswith("burst"):
            output_tokens = min(request.body["max_tokens"], 8000)
            return ["A long ", Wait(1), "essay.", Finish(output_tokens=output_tokens)]
        return None

    def inject_burst(self, server, other_server):
        with self._run_canaries("bursts", server, other_server):
            self._send_burst([server], [generate_ip_address()], "burst")

    def inject_blocking_tool(self, server, other_server):
        with self._run_canaries("blocking tools", server, other_server):
            client = ApiClient(server)
            with suppress(httpx2.TimeoutException):  # BLOCK_SECONDS exceeds the read timeout.
                client.send_message(server, "block").read_to_end()
            wait_until(lambda: client.get_last_answer(other_server)[0] in ("done", "error"), 60)
            if (answer := client.get_last_answer(other_server)) != ("done", "Done."):
                self.isolation_failures.append(f"the blocking tool's own answer: {answer}")
        if server.log.count("tool=block is blocking") != self.action_counts["blocking tools"]:
            self.isolation_failures.append("the log did not name the blocking tool")

    def inject_database_outage(self):
        self.outage_end = math.inf
        with self._suspend_database():
            time.sleep(OUTAGE_SECONDS)
        self.outage_end = time.monotonic()
        self.action_counts["database outages"] += 1
        time.sleep(3)  # Lets the queued requests drain.

    def exhaust_daily_budget(self, servers):
        """Send messages until the budget rejects them: from one address, and then from many."""
        self._deployment.expire_daily_budget()
        requests = self._deployment.claude.requests
        start_index = len(requests)
        ip_addresses, question = [generate_ip_address()], "burst from one address"
        with self._run_canaries("bursts", *servers):
            self._send_burst(servers, ip_addresses, question)
        self._send_until_budget_spent(servers, ip_addresses, question)
        tokens = _sum_billed_tokens(request for request in requests if request.question == question)
        self.budget_usage.append(("one address", tokens, DAILY_TOKENS // 10))

        ip_addresses = [generate_ip_address() for _ in range(30)]
        self._send_until_budget_spent(servers, ip_addresses, "burst from many addresses")
        tokens = _sum_billed_tokens(requests[start_index:])
        self.budget_usage.append(("all addresses", tokens, DAILY_TOKENS))

    def _send_until_budget_spent(self, servers, ip_addresses, question):
        for _ in range(20):
            outcomes = self._send_burst(servers, ip_addresses, question, 4 * len(ip_addresses))
            if outcomes == {"budget_spent"}:
                return

    def _send_burst(self, servers, ip_addresses, question, count=BURST_SIZE):
        """Send `question` as `count` concurrent new guests. Return the set of outcomes."""

        def send_message(index):
            server = servers[index % len(servers)]
            try:
                client = ApiClient(server, ip_addresses[index % len(ip_addresses)])
                client.send_message(server, question).read_to_end()
            except ApiError as error:
                return error.code
            except httpx2.TransportError:
                return "timed out"
            return "answered"

        with ThreadPoolExecutor(count) as pool:
            outcomes = set(pool.map(send_message, range(count)))
        self.action_counts["burst questions"] += count
        return outcomes

    @contextmanager
    def _run_canaries(self, fault_name, server, other_server):
        """Keep unrelated answers running on `server` during the block, and check their results."""
        self._fault_ended = threading.Event()
        clients = [ApiClient(server) for _ in range(CANARY_COUNT)]
        for client in clients:
            client.send_message(server, "canary").read_until(CANARY_TEXT[:20]).close()
        try:
            yield
        finally:
            self._fault_ended.set()
        self.action_counts.update({fault_name: 1, "canary answers": CANARY_COUNT})
        for client in clients:
            with suppress(httpx2.TransportError):
                client.subscribe(other_server).read_to_end()
            if (answer := client.get_last_answer(other_server)) != ("done", CANARY_TEXT):
                lines = [line for line in server.log.splitlines() if client.conversation_id in line]
                self.isolation_failures.append(f"{fault_name}: {answer} {lines}")


def _sum_billed_tokens(requests):
    """Use the fake's own counts, so that undercounting by the chat is detected."""
    weights = {"input": 1, "output": 1, "cache_read_input": 0.05, "cache_creation_input": 1.25}
    return sum(
        int((request.usage.get(f"{name}_tokens") or 0) * weight)
        for request in requests
        for name, weight in weights.items()
    )
