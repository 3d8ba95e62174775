"""Tools that use asyncio, in a gevent worker. Each tool waits at a barrier for two more calls."""

from chatapp.testing import ToolCall
from tests.support.api_client import ApiClient

ASYNC_CALL = ToolCall("await_barrier")
APP_NAME = "tests.support.shop"


def run_tool_calls(cluster, *calls):
    server = cluster.servers[0]
    cluster.claude.reply(*calls)
    cluster.claude.reply("Done.")
    turn = ApiClient(server).send_message(server).read_to_end()
    return [result["content"] for result in turn.server_tool_results]


def test_async_tools_run_concurrently(cluster):
    assert run_tool_calls(cluster, *[ASYNC_CALL] * 3) == [APP_NAME] * 3


def test_sync_tools_calling_asyncio_run_overlap_with_async_tools(cluster):
    sync_calls = [ToolCall("run_event_loop", {"count": count}) for count in (1, 9, 3)]
    results = run_tool_calls(cluster, ASYNC_CALL, *sync_calls, ASYNC_CALL, ASYNC_CALL)
    assert sorted(results) == [APP_NAME] * 3 + ["tick"] * 3
