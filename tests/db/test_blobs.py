"""The key-value store that workers share."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.app import on_both_databases

pytestmark = on_both_databases


@pytest.fixture
def blobs(harness):
    return harness.runtime.blobs


def test_concurrent_updates_are_serialized(blobs):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: blobs.update("n", lambda value: value + b"."), range(20)))
    assert (blobs.get("n"), blobs.get_version("n")) == (b"." * 20, 20)


def test_name_prefix_is_literal_and_case_sensitive(blobs):
    for name in "a_/1", "A_/2", "ab/3":
        blobs.put(name, b"")
    assert blobs.list_names("a_") == ["a_/1"]
