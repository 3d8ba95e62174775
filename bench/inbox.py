"""`python -m bench.inbox`: the latency of the staff pages with a large history.

The conversations are synthetic, 400 to a day, with Zipf-distributed words. They start unindexed,
as after an upgrade, so indexing is timed too.
"""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import accumulate, batched
from statistics import median

import click
import sqlalchemy as sa
from flask import Flask

from chatapp import Chat, Customer, Staff
from chatapp.conversations import events
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import Question, encode_message
from chatapp.conversations.participants import RequestMetadata
from chatapp.db import schema
from chatapp.db.database import Database
from chatapp.desk.indexer import index_batch
from tests.support.services import Postgres

type Row = dict[str, object]

CONVERSATION_INTERVAL_SECONDS = 86_400 / 400
RUN_COUNT = 21

rng = random.Random(1)
WORDS = ["".join(rng.choices("abcdfhiklmoprtu", k=7)) for _ in range(20_000)]
CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def generate_sentence(word_count: int) -> str:
    return " ".join(rng.choices(WORDS, cum_weights=CUMULATIVE_WEIGHTS, k=word_count))


def generate_conversation(index: int, timestamp: float) -> tuple[Row, list[Row]]:
    """Return the conversation row and the message rows of two exchanges.

    Half of the conversations mention boots and half mention tents, so none has both words.
    """
    conversation_id, messages = f"{index:024x}", []
    metadata = RequestMetadata("", Customer(str(index), f"person{index}@example.com"))
    for number in 1, 3:
        text = f"{generate_sentence(10)} {('boots', 'tents')[index % 2]} order {1_000_000 + index}"
        answer_events = [
            events.AnswerStarted(
                number + 1, f"a{number}", number // 2 + 1, 1, "support", metadata, timestamp
            ),
            events.StepStarted("", 0),
            events.TextDelta(generate_sentence(40)),
            events.AnswerFinished("failed" if index % 200 == 0 else "done"),
        ]
        if index % 50 == 1:
            answer_events.append(events.AnswerRated(False))
        messages += [Question(number, f"q{number}", timestamp, text), Answer(answer_events)]
    conversation = Conversation(
        conversation_id,
        f"customer:{index}",
        timestamp,
        timestamp,
        version=4,
        question_count=2,
        title=text[:80],
        status="waiting" if index < 10 else "assistant",
        waiting_since=timestamp if index < 10 else None,
    )
    message_rows = [
        {
            "conversation_id": conversation_id,
            "attempt": 1,
            "version": 4,
            "replaced": False,
            "number": message.number,
            "id": message.id,
            "author": message.author,
            "body": encode_message(message),
        }
        for message in messages
    ]
    return conversation._asdict(), message_rows


def seed_database(database: Database, conversation_count: int) -> None:
    now = time.time()
    for indexes in batched(range(conversation_count), 1000, strict=False):
        batch = [
            generate_conversation(index, now - index * CONVERSATION_INTERVAL_SECONDS)
            for index in indexes
        ]
        with database.write() as db:
            db.execute(schema.conversations.insert(), [row for row, _ in batch])
            db.execute(schema.messages.insert(), [row for _, rows in batch for row in rows])


def measure_indexing(database: Database, conversation_count: int) -> str:
    start_time, start_cpu_time = time.monotonic(), time.process_time()
    while not index_batch(database):
        pass
    mean_cpu_ms = (time.process_time() - start_cpu_time) / conversation_count * 1000
    return f"{time.monotonic() - start_time:.0f} s, {mean_cpu_ms:.2f} ms of CPU each"


def build_paths(conversation_count: int) -> dict[str, str]:
    """Map each row's label to the path that it requests, relative to /chat/staff/."""
    old_index = conversation_count * 3 // 4
    old_timestamp = time.time() - old_index * CONVERSATION_INTERVAL_SECONDS
    day = datetime.fromtimestamp(old_timestamp, UTC).date()
    return {
        "The list": "",
        "Its 100th page": "?page=100",
        "One day, long ago": f"?from={day}&to={day}",
        "A word in every conversation": "?q=order",
        "The same, on that day": f"?q=order&from={day}&to={day}",
        "Two middling words": f"?q={WORDS[200]}+{WORDS[300]}",
        "A rare word": f"?q={WORDS[-1]}",
        "Two common words that never meet": "?q=boots+tents",
        "An email address": f"?q=person{old_index}@example.com",
        "An order number": f"?q={1_000_000 + old_index}",
        "Not helpful, with a word": "?q=tents&only=unhelpful",
        "Failed": "?only=failed",
        "Help content": "help",
        "A conversation": f"c/{old_index:024x}",
    }


def measure_pages(database_url: str, conversation_count: int) -> Iterator[tuple[str, str]]:
    """Time whole requests through Flask, including rendering. The model is never called."""
    app = Flask(__name__)
    app.config.update(CHAT_DATABASE_URL=database_url, ANTHROPIC_API_KEY="unused")
    with closing(Chat(staff=lambda: Staff("sam", "Sam")).init_app(app)):
        client = app.test_client()
        for label, path in build_paths(conversation_count).items():
            wall_times_ms, cpu_times_ms = [], []
            for _ in range(RUN_COUNT):
                start_time, start_cpu_time = time.perf_counter(), time.thread_time()
                response = client.get(f"/chat/staff/{path}")
                wall_times_ms.append((time.perf_counter() - start_time) * 1000)
                cpu_times_ms.append((time.thread_time() - start_cpu_time) * 1000)
                assert response.status_code == 200, path
            wall_ms, cpu_ms = median(wall_times_ms), median(cpu_times_ms)
            yield label, f"{wall_ms:.0f} ms, {cpu_ms:.0f} of them the worker's CPU"


@click.command()
@click.argument("dialects", nargs=-1, type=click.Choice(["sqlite", "postgresql"]))
@click.option(
    "--size",
    "conversation_count",
    default=200_000,
    show_default=True,
    help="The number of conversations.",
)
def main(dialects: tuple[str, ...], conversation_count: int) -> None:
    for dialect in dialects or ("sqlite", "postgresql"):
        with ExitStack() as stack:
            if dialect == "sqlite":
                directory = stack.enter_context(tempfile.TemporaryDirectory())
                database_url = f"sqlite:///{directory}/chat.db"
            else:
                database_url = stack.enter_context(Postgres()).create_database()
            database = stack.enter_context(closing(Database(database_url)))
            seed_database(database, conversation_count)
            summary = measure_indexing(database, conversation_count)
            print(f"| {dialect} | Indexing them all | {summary} |", flush=True)
            if dialect == "postgresql":  # In production, autovacuum would have done this.
                with database.write() as db:
                    db.execute(sa.text("SET LOCAL statement_timeout = 0"))
                    db.execute(sa.text("ANALYZE"))
            for label, summary in measure_pages(database_url, conversation_count):
                print(f"| {dialect} | {label} | {summary} |", flush=True)


if __name__ == "__main__":
    main()
