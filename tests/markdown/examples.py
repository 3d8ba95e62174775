"""Test inputs. The spec examples are CC BY-SA, so they are stored outside the repository."""

import json
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent
PROJECT_ROOT = TEST_DIRECTORY.parents[1]


def _load_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


STREAMING_CASES = _load_json(TEST_DIRECTORY / "streaming-cases.json") + _load_json(
    TEST_DIRECTORY / "extra-streaming-cases.json"
)
ANSWERS = {path.stem: path.read_text() for path in sorted(PROJECT_ROOT.glob("bench/*answers/*.md"))}


def load_spec_examples(name):
    path = PROJECT_ROOT.parent / "shared" / "markdown" / f"{name}.json"
    if not path.exists():
        pytest.skip(f"requires the spec examples in {path}")
    return _load_json(path)
