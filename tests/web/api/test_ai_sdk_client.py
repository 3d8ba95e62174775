"""The AI SDK route, called by the real client under Node."""

import json
import subprocess
from pathlib import Path
from threading import Event

import pytest

from chatapp.client import ChatClient
from chatapp.testing import Fail, ToolCall, Wait
from tests.support import shop
from tests.support.app import identify_staff
from tests.support.dependencies import install_npm_packages
from tests.support.processes import Deployment

CLIENT_DIRECTORY = Path(__file__).with_name("ai_sdk")
CANCEL_CALL = ToolCall("cancel_order", {"order_id": "7"})


def create_app():
    """Return the app that gunicorn serves for this module."""
    return shop.create_app(staff=identify_staff)


@pytest.fixture(scope="module")
def node():
    return install_npm_packages(CLIENT_DIRECTORY)


@pytest.fixture(scope="module")
def shared_deployment(node, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("ai-sdk")) as deployment:
        deployment.start_server(app=f"{__name__}:create_app()")
        yield deployment


@pytest.fixture
def run_scenario(node, shared_deployment):
    """Return a function that queues model responses and runs a scenario of run_scenario.js."""
    shared_deployment.reset_claude()
    [server] = shared_deployment.servers

    def run_scenario(name, *responses):
        for response in responses:
            shared_deployment.claude.reply(*response)
        with ChatClient(server.url) as client:
            command = [node, "run_scenario.js", f"{server.url}/api/ai-sdk", client.token, name]
        process = subprocess.run(
            command, cwd=CLIENT_DIRECTORY, capture_output=True, text=True, timeout=40
        )
        assert process.returncode == 0, process.stderr
        shared_deployment.assert_no_errors()
        return json.loads(process.stdout)

    return run_scenario


def summarize_parts(result):
    """Return the text, or else the type and state, of each part of the last message."""
    assert result["error"] is None
    return [part.get("text") or (part["type"], part.get("state")) for part in result["parts"]]


def test_client_receives_text_tool_and_handoff_parts(run_scenario):
    calls = [ToolCall("check_stock", {"sku": sku}) for sku in ("A", "none")]
    result = run_scenario("ask", ["Looking.", *calls, ToolCall("transfer_to_returns")], ["Done."])
    assert summarize_parts(result) == [
        "Looking.",
        ("tool-check_stock", "output-available"),
        ("tool-check_stock", "output-error"),
        ("data-handoff", None),
        "Done.",
    ]
    assert result["parts"][1]["output"] == {"sku": "A", "left": 3}
    assert result["clientToolCalls"] == []


@pytest.mark.parametrize(
    ("scenario", "state"), [("approve", "output-available"), ("decline", "output-denied")]
)
def test_approval_response_continues_same_message(run_scenario, scenario, state):
    result = run_scenario(scenario, [CANCEL_CALL], ["Done."])
    assert summarize_parts(result) == [("tool-cancel_order", state), "Done."]
    assert len(result["texts"]) == 2


@pytest.mark.parametrize(
    ("scenario", "calls"),
    [
        ("runClientTool", [ToolCall("get_cart")]),
        ("approve", [ToolCall("add_to_cart", {"sku": "A"})]),
        ("approve", [ToolCall("get_cart"), CANCEL_CALL]),
    ],
)
def test_client_tool_runs_once(run_scenario, shared_deployment, scenario, calls):
    result = run_scenario(scenario, calls, ["Done."])
    tool_parts = [(f"tool-{call.name}", "output-available") for call in calls]
    assert summarize_parts(result) == [*tool_parts, "Done."]
    assert result["clientToolCalls"] == [calls[0].name]
    assert shared_deployment.claude.requests[-1].results[0]["content"] == '{"mugs":2}'


def test_regenerate_keeps_completed_tool_call(run_scenario):
    call = ToolCall("check_stock", {"sku": "A"})
    result = run_scenario("regenerate", [call], ["First."], ["Second."])
    assert summarize_parts(result) == [("tool-check_stock", "output-available"), "Second."]
    assert len(result["texts"]) == 2


def test_model_failure_is_reported_as_error(run_scenario):
    assert "went wrong" in run_scenario("ask", ["Half", Fail()])["error"]


def test_editing_message_is_reported_as_error(run_scenario):
    assert "cannot be edited" in run_scenario("edit", ["Hi"])["error"]


@pytest.mark.parametrize("scenario", ["stop", "reconnect"])
def test_stop_cancels_model_request(run_scenario, shared_deployment, scenario):
    assert summarize_parts(run_scenario(scenario, ["Half", Wait(Event())])) == ["Half"]
    [request] = shared_deployment.claude.requests
    assert request.disconnected.wait(10)


def test_staff_replies_are_received_exactly_once(run_scenario):
    result = run_scenario("takeover", ["Half", Wait(Event())], ["Welcome."])
    assert result["error"] is None
    assert result["texts"] == [
        *("takeover", "Half", "Who is there?"),
        "Sam from our team has joined the chat.\n\nSam is.",
        *("Fetched.", "Thanks"),
        "Missed.\n\nSam has left the chat. You’re with the AI assistant again.\n\nWelcome.",
    ]


def test_approval_after_takeover_is_reported_as_error(run_scenario):
    assert "Sam has taken over" in run_scenario("staleApproval", [CANCEL_CALL])["error"]
