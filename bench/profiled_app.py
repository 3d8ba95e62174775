"""The production app under a sampling profiler. POST /samples returns and resets the counts."""

import signal
from collections import Counter
from types import FrameType

from wsgi import app

SAMPLE_INTERVAL_SECONDS = 0.004
# A sample is attributed to the innermost frame whose filename contains one of these paths.
PATHS_BY_LAYER = frozendict(
    {
        "the SDK and its HTTP client": ("/anthropic/", "/httpx2/", "/chatapp/llm/"),
        "markdown": ("/chatapp/markdown/",),
        "storage": ("/chatapp/db/", "/sqlalchemy/"),
        "gunicorn and sending": ("/gunicorn/",),
        "Flask, templates and gzip": ("/flask/", "/werkzeug/", "/chatapp/web/"),
        "events and waking subscribers": ("/chatapp/",),
    }
)
sample_counts: Counter[str] = Counter()


def classify_frame(frame: FrameType | None) -> str:
    while frame:
        for layer, paths in PATHS_BY_LAYER.items():
            if any(path in frame.f_code.co_filename for path in paths):
                return layer
        frame = frame.f_back
    return "gevent's loop"


@app.post("/samples")
def drain_samples() -> dict[str, int]:
    counts = dict(sample_counts)
    sample_counts.clear()
    return counts


signal.signal(signal.SIGPROF, lambda _, frame: sample_counts.update([classify_frame(frame)]))
signal.setitimer(signal.ITIMER_PROF, SAMPLE_INTERVAL_SECONDS, SAMPLE_INTERVAL_SECONDS)
