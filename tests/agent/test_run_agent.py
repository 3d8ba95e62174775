"""`run_agent` with a plain `Run`: no request, no lease and no stored conversation."""

import pytest

from chatapp import Agent
from chatapp.agent.agents import AgentRegistry
from chatapp.agent.loop import run_agent
from chatapp.agent.run import Run
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.queries import find_conversation
from chatapp.testing import ToolCall
from chatapp.tools.definition import ToolDefinition
from tests.conversations.builders import build_answer, build_question

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}


@pytest.fixture
def ask_agent(harness):
    def ask_agent(agent):
        conversation = Conversation("unstored", "nobody", 0, 0)
        run = Run(harness.runtime, conversation, build_answer(), AgentRegistry({"support": agent}))
        return run_agent(run, [build_question("Any open issues?")])

    return ask_agent


def test_run_uses_its_own_agents_and_stores_nothing(harness, claude, ask_agent):
    claude.reply("None.")
    answer = ask_agent(Agent("support", instructions="Draft guidance."))
    assert (answer.finish_reason, answer.steps[0].text) == ("done", "None.")
    assert "Draft guidance." in str(claude.requests[0].body["system"])
    with harness.database.read() as db:
        assert find_conversation(db, "unstored") is None


def test_tool_defined_without_signature_is_offered_and_called(claude, ask_agent):
    agent = Agent("support")
    agent.register_tool(
        ToolDefinition(
            name="search-issues",
            description="Search the tracker.",
            input_schema=SCHEMA,
            function=lambda context, arguments: [context.conversation_id, arguments["query"]],
        )
    )
    claude.reply(ToolCall("search-issues", {"query": "open"}))
    claude.reply("One.")
    [call] = ask_agent(agent).calls.values()
    assert claude.requests[0].body["tools"][0]["input_schema"] == SCHEMA
    assert (call.result.outcome, call.result.output) == ("ok", ["unstored", "open"])


def test_run_returns_at_approval_without_calling_tool(claude, ask_agent):
    agent, calls = Agent("support"), []

    @agent.tool(approval="Close it?")
    def close_issue() -> None:
        calls.append("closed")

    claude.reply(ToolCall("close_issue"))
    assert ask_agent(agent).is_paused
    assert calls == []
