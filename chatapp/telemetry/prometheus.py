"""The Prometheus exposition. It is read from the database, so it covers all workers and hosts."""

from collections.abc import Iterator
from itertools import accumulate

import sqlalchemy as sa
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from chatapp.db import jobs
from chatapp.db.counters import CounterKind, get_counters
from chatapp.telemetry.metrics import FIRST_TEXT_BUCKETS


class DatabaseCollector(Collector):
    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def collect(self) -> Iterator[Metric]:
        stream_count = sum(get_counters(self._db, CounterKind.STREAMS).values())
        yield GaugeMetricFamily("chat_open_streams", "Open streams.", stream_count)
        ticket_count = jobs.count_jobs(self._db, "ticket")
        yield GaugeMetricFamily("chat_undelivered_requests", "Undelivered tickets.", ticket_count)
        failed_count = len(jobs.list_failed_jobs(self._db))
        yield GaugeMetricFamily("chat_undeliverable", "Permanently failed mail.", failed_count)
        yield self._build_counter(CounterKind.ANSWERS, "Answers, by finish reason.", "outcome")
        yield self._build_counter(CounterKind.REFUSALS, "Requests that hit a limit.", "reason")
        yield self._build_counter(CounterKind.TOKENS, "Billed tokens.", "kind")
        yield self._build_counter(CounterKind.TOOL_CALLS, "Tool calls.", "tool", "outcome")

        timings = get_counters(self._db, CounterKind.FIRST_TEXT)
        counts = accumulate(timings.get(str(bound), 0) for bound in FIRST_TEXT_BUCKETS)
        yield HistogramMetricFamily(
            "chat_first_text_seconds",
            "Latency from a question to its answer's first text.",
            buckets=list(zip(map(floatToGoString, FIRST_TEXT_BUCKETS), counts, strict=True)),
            sum_value=timings.get("milliseconds", 0) / 1000,
        )

    def _build_counter(self, kind: CounterKind, documentation: str, *labels: str) -> Metric:
        family = CounterMetricFamily(f"chat_{kind}", documentation, labels=labels)
        for name, value in get_counters(self._db, kind).items():
            family.add_metric(name.split(), value)
        return family
