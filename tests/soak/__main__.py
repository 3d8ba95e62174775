"""Run many conversations through five workers on loopback, while injecting random faults."""

import argparse
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, starmap
from pathlib import Path

import psutil

from tests.soak import checks
from tests.soak.customer import SimulatedCustomer
from tests.soak.faults import DAILY_TOKENS, FaultInjector
from tests.soak.model import RandomScript
from tests.support.api_client import http_client
from tests.support.processes import Deployment
from tests.support.services import Postgres
from tests.support.shop import read_tool_runs
from tests.support.waiting import wait_until

CONCURRENT_CUSTOMERS = 40
CONVERSATIONS_PER_KILL = 50
CONVERSATIONS_PER_FAULT_ROUND = 500
READ_TIMEOUT_SECONDS = 14  # Below the ping interval, or pings would hide a stuck answer.


class Soak:
    """One run on one database.

    The two stable workers are never killed, so that a leak accumulates. The crash server's two
    are killed repeatedly. The fault server's one gets the bursts and the blocking tool. Database
    outages affect all five.
    """

    def __init__(self, deployment, options, suspend_database):
        self.deployment, self.options, self.kill_count = deployment, options, 0
        self.script = RandomScript(options.seed)
        self.faults = FaultInjector(deployment, suspend_database)
        deployment.claude.script = lambda request: (
            self.faults.get_response(request) or self.script(request)
        )
        deployment.settings["CHAT_DAILY_TOKENS"] = 10**12
        self.stable_servers = deployment.start_servers(2, app=options.app)
        self.crash_server = deployment.start_server("--preload", "--workers=2", app=options.app)
        self.fault_server = deployment.start_server(app=options.app)
        self.deadline = time.monotonic() + options.minutes * 60

    def run(self):
        """Run the soak and print its report. Return whether it passed."""
        total = self.options.conversations
        customers = self.run_conversations(range(total // 3))
        self.faults.inject_database_outage()  # The first errors fill caches, which is not a leak.
        usage_before = self.measure_resources()
        for start in range(total // 3, total, CONVERSATIONS_PER_FAULT_ROUND):
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(self.inject_faults)
                stop = min(start + CONVERSATIONS_PER_FAULT_ROUND, total)
                customers += self.run_conversations(range(start, stop))
                future.result()
        resource_usage = list(zip(usage_before, self.measure_resources(), strict=True))
        for customer in customers:
            if customer.client:
                customer.load_stored_messages(self.stable_servers[0])

        for server in self.deployment.servers:
            server.kill()  # Their budget is unlimited, so they must not spend during the next step.
        self.faults.exhaust_daily_budget(
            self.deployment.start_servers(2, app=self.options.app, CHAT_DAILY_TOKENS=DAILY_TOKENS)
        )

        records = [customer.record for customer in customers]
        self.print_statistics(records, resource_usage)
        violations = self.find_violations(records, resource_usage)
        for name, examples in violations.items():
            lines = (f"{example!s:.600}" for example in examples[:3])
            print(f"  {len(examples):5} {name}", *lines, sep="\n\t")
        return not any(violations.values())

    def inject_faults(self):
        if time.monotonic() < self.deadline:
            self.faults.inject_database_outage()
            self.faults.inject_burst(self.fault_server, self.stable_servers[0])
            self.faults.inject_blocking_tool(self.fault_server, self.stable_servers[0])

    def run_conversations(self, indexes):
        """Return the customers of the conversations that started before the deadline."""
        with ThreadPoolExecutor(CONCURRENT_CUSTOMERS) as pool:
            return [customer for customer in pool.map(self.run_conversation, indexes) if customer]

    def run_conversation(self, index):
        if time.monotonic() > self.deadline:
            return None
        name = f"{self.options.seed}-{index}"
        if index % CONVERSATIONS_PER_KILL == CONVERSATIONS_PER_KILL - 1:
            with suppress(psutil.NoSuchProcess):
                random.Random(name).choice(wait_until(lambda: self.crash_server.workers)).kill()
                self.kill_count += 1
        servers = [*self.stable_servers, self.crash_server, self.crash_server]
        customer = SimulatedCustomer(name, servers, lambda: self.faults.outage_end)
        customer.run_conversation()
        return customer

    def measure_resources(self):
        time.sleep(3)  # Lets the last tools return and idle connections close.
        return [
            http_client.get(f"{server.origin}/resources").json() for server in self.stable_servers
        ]

    def print_statistics(self, records, resource_usage):
        counts = sum(
            (record.action_counts for record in records), Counter(conversations=len(records))
        )
        counts["model requests"] = len(self.deployment.claude.requests)
        counts["upstream faults"] = self.script.fault_count
        counts["tool runs"] = len(read_tool_runs(self.deployment.directory))
        counts["worker kills"] = self.kill_count
        counts.update(self.faults.action_counts)
        print("  " + ", ".join(f"{count} {name}" for name, count in counts.items()))
        logs = "".join(server.log for server in self.deployment.servers)
        for cause, count in Counter(re.findall(r"is unavailable \((.{,50})", logs)).most_common():
            print(f"  The database was unavailable {count} times: {cause}")
        for scope, tokens, budget in self.faults.budget_usage:
            print(f"  Tokens spent by {scope}: {tokens:,} of {budget:,}")
        for before, after in resource_usage:
            changes = (f"{name} {before[name]} -> {after[name]}" for name in checks.MAX_GROWTH)
            print(f"  Worker {before['pid']}, after a third and at the end: {', '.join(changes)}")

    def find_violations(self, records, resource_usage):
        """Return a list of violations for each invariant, by name."""

        def check_records(check):
            return chain.from_iterable(map(check, records))

        tool_runs = read_tool_runs(self.deployment.directory)
        approved_call_ids = {call_id for record in records for call_id in record.approved_call_ids}
        violations = {
            "acknowledged messages lost": check_records(checks.find_lost_messages),
            "takeover messages lost or added": check_records(checks.find_takeover_mismatches),
            "texts with duplicates or gaps": check_records(checks.find_corrupt_texts),
            "tools run twice": checks.find_duplicate_tool_runs(tool_runs),
            "tools run unapproved": checks.find_unapproved_tool_runs(tool_runs, approved_call_ids),
            "answers stuck": check_records(checks.find_stuck_answers),
            "isolation failures": self.faults.isolation_failures,
            "budgets missed by over 5%": chain.from_iterable(
                starmap(checks.find_budget_deviations, self.faults.budget_usage)
            ),
            "requests the model rejected": self.deployment.claude.rejections,
            "resource leaks": chain.from_iterable(
                starmap(checks.find_resource_leaks, resource_usage)
            ),
            "unexpected errors": filter(None, (record.unexpected_error for record in records)),
            "tracebacks": chain.from_iterable(
                server.log.split("Traceback")[1:] for server in self.deployment.servers
            ),
            "conversations skipped at the deadline": range(
                len(records), self.options.conversations
            ),
        }
        return {name: list(examples) for name, examples in violations.items()}


def run_soak(dialect, options):
    """Run the soak on a new database of `dialect`. Return whether it passed."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chat-soak-")))
        if dialect == "postgresql":
            postgres = stack.enter_context(Postgres())
            deployment = stack.enter_context(Deployment(directory, postgres.create_database()))
            suspend_database = postgres.suspend
        else:
            deployment = stack.enter_context(Deployment(directory))
            suspend_database = deployment.lock_database
        return Soak(deployment, options, suspend_database).run()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--conversations", type=int, default=1000, help="on each database")
    parser.add_argument("--minutes", type=float, default=10, help="at most, on each database")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, not the timing")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
    parser.add_argument("--app", default="tests.soak.app:app", help="a variant of this app")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    http_client.timeout = READ_TIMEOUT_SECONDS

    passed = True
    for dialect in [options.database] if options.database else ["sqlite", "postgresql"]:
        print(f"{dialect}, seed {options.seed}", flush=True)
        start_time = time.monotonic()
        passed &= run_soak(dialect, options)
        print(f"  {time.monotonic() - start_time:.0f} s")
    print("Passed." if passed else "FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
