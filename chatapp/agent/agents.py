"""Agents, each a name with instructions and tools, and the registry of an app's agents."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict, Unpack, overload

from pydantic import ValidationError

from chatapp.conversations.events import Json
from chatapp.errors import format_validation_error
from chatapp.tools.context import Context
from chatapp.tools.definition import TRANSFER_PREFIX, ToolDefinition
from chatapp.tools.functions import Label, create_tool, get_signature

type Instructions = str | Callable[[Context], str]
# Returns the passages for a question: [] if none match, or None if no lookup applies.
type Retriever = Callable[[Context, str], list[Json] | None]

DEFAULT_AGENT = "support"


class HelpSection(NamedTuple):
    """The help content's section of the cached system prompt."""

    text: str = ""
    titles_by_url: frozendict[str, str] = frozendict()  # Of the articles that `text` contains.
    token_count: int = 0  # An estimate for those articles.


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `tool` and `client_tool`."""

    card: str
    status: Label
    approval: Label
    timeout: float
    read_only: bool


class Agent:
    """One role of the assistant. Create one with `Chat.agent`."""

    def __init__(self, name: str, description: str = "", instructions: Instructions = "") -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,50}", name):
            raise ValueError(f"{name!r} cannot name an agent. Use letters, digits, _ and -.")
        if not (isinstance(instructions, str) or _is_instructions_function(instructions)):
            raise TypeError(
                f"The instructions of the agent {name} must be text, "
                "or a plain function that takes the Context and returns text."
            )
        self.name, self.description, self.instructions = name, description, instructions
        self.tools: dict[str, ToolDefinition] = {}

    @overload
    def tool[F: Callable[..., Any]](self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool[F: Callable[..., Any]](
        self, /, **options: Unpack[ToolOptions]
    ) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Register a function that runs on the server."""
        return self._register_function(function, options, is_client=False)

    @overload
    def client_tool[F: Callable[..., Any]](
        self, function: F, /, **options: Unpack[ToolOptions]
    ) -> F: ...
    @overload
    def client_tool[F: Callable[..., Any]](
        self, /, **options: Unpack[ToolOptions]
    ) -> Callable[[F], F]: ...
    def client_tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Register the signature of a function that runs in the customer's page."""
        return self._register_function(function, options, is_client=True)

    def register_tool(self, tool: ToolDefinition) -> None:
        if self.tools.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"The agent {self.name} already has a tool named {tool.name}.")

    def _register_function(self, function: Any, options: ToolOptions, *, is_client: bool) -> Any:
        if function is None:
            return lambda function: self._register_function(function, options, is_client=is_client)
        try:
            tool = create_tool(function, is_client=is_client, **options)
        except ValidationError as error:
            raise TypeError(f"Bad tool option. {format_validation_error(error)}.") from None
        self.register_tool(tool)
        return function


class AgentRegistry:
    """The host's agents, with what one app's settings add. An `Agent` may serve several apps.

    Attributes:
        builtin: Its tools, such as `lookup_order`, are added to the default agent's.
        get_common_tools: Returns the tools that every agent has.
        get_help_section: Returns the help content for the cached system prompt.
        prompt_sections: Each returns a section of the cached system prompt, so it seldom changes.
        retrievers: Each looks up passages for a question, which go to the model with it.
    """

    def __init__(self, agents: dict[str, Agent]) -> None:
        self.by_name = agents
        self.builtin = Agent(DEFAULT_AGENT)
        self.get_common_tools: Callable[[], dict[str, ToolDefinition]] = dict
        self.get_help_section: Callable[[Context], HelpSection] = lambda _: HelpSection()
        self.prompt_sections: list[Callable[[], str]] = []
        self.retrievers: list[Retriever] = []

    def get_agent(self, name: str) -> Agent:
        """Fall back to the default agent, since a deploy may have removed `name`."""
        return self.by_name.get(name) or self.by_name[DEFAULT_AGENT]

    def get_tools(self, name: str) -> dict[str, ToolDefinition]:
        """Return an agent's tools by name. The host's tool overrides a built-in one."""
        builtin_tools = self.builtin.tools if name == DEFAULT_AGENT else {}
        host_tools = self.by_name[name].tools if name in self.by_name else {}
        return builtin_tools | self.get_common_tools() | host_tools

    def get_transfers(self, name: str) -> dict[str, Agent]:
        """Return the other agents, by the name of the tool that hands off to each."""
        return {TRANSFER_PREFIX + key: agent for key, agent in self.by_name.items() if key != name}

    def get_tool_schemas(self, name: str) -> list[Json]:
        """Return a request's `tools`: the agent's tools and transfers."""
        return [tool.api_schema for tool in self.get_tools(name).values()] + [
            {
                "name": tool_name,
                "description": f"Hand the conversation to another agent: {agent.description}",
                "input_schema": {"type": "object", "properties": {}},
            }
            for tool_name, agent in self.get_transfers(name).items()
        ]


def _is_instructions_function(function: Any) -> bool:
    try:
        get_signature(function).bind("context")
    except TypeError, ValueError:
        return False
    return not inspect.iscoroutinefunction(function)
