"""Read snapshots and batched counters, on both databases."""

from chatapp.conversations import message_log, queries
from chatapp.db import counters
from chatapp.db.counters import CounterKey, CounterKind
from tests.support.app import on_both_databases
from tests.support.messages import build_exchange

pytestmark = on_both_databases


def test_read_transaction_sees_one_snapshot(harness):
    with harness.database.write() as db:
        queries.insert_conversation(db, "id", "me")
    with harness.database.read() as db:
        version = queries.find_conversation(db, "id").version
        harness.store_messages("id", *build_exchange(1, "Hi"))
        assert (version, message_log.load_messages(db, "id")) == (0, [])


def test_batch_may_increment_same_counter_twice(harness):
    done_key, failed_key = (
        CounterKey(CounterKind.ANSWERS, "done"),
        CounterKey(CounterKind.ANSWERS, "failed"),
    )
    with harness.database.write() as db:
        counters.increment_counters(db, [(done_key, 1), (failed_key, 5), (done_key, 2)])
        counters.increment_counters(db, [])
        assert counters.get_counters(db, CounterKind.ANSWERS) == {"done": 3, "failed": 5}
        assert counters.get_counters(db, CounterKind.ANSWERS, "failed", "stopped") == {"failed": 5}
