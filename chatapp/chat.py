"""The Flask extension."""

from flask import Flask

from chatapp.agent.agents import DEFAULT_AGENT, Agent, AgentRegistry, Instructions
from chatapp.desk.tickets import Helpdesk
from chatapp.runtime import IdentifyCustomer, IdentifyStaff, Runtime
from chatapp.settings import load_settings
from chatapp.shop.setup import configure_shop
from chatapp.web.routes import blueprint
from chatapp.web.templates import TemplateRenderer


class Chat(Agent):
    """A support chat. It is also its own default agent, so it has `tool` and `client_tool`.

    Args:
        instructions: The default agent's instructions: text, or a function of the `Context`.
        identify: Runs during a request, and returns the signed-in customer, if any.
        staff: Runs during a request to the staff pages, and returns the member of staff, if any.
        escalate: Receives each ticket. It is retried if it raises.
        client: Your own Anthropic client, such as one for Vertex, Foundry or Bedrock.
    """

    def __init__(
        self,
        instructions: Instructions = "",
        *,
        identify: IdentifyCustomer | None = None,
        staff: IdentifyStaff | None = None,
        escalate: Helpdesk | None = None,
        client: object | None = None,
    ) -> None:
        super().__init__(DEFAULT_AGENT, "General support, and anything else", instructions)
        self._identify_customer, self._identify_staff = identify, staff
        self._helpdesk, self._client = escalate, client
        self._agents: dict[str, Agent] = {self.name: self}

    def agent(self, name: str, *, description: str, instructions: Instructions = "") -> Agent:
        """Add an agent that the others can hand off to. `description` tells them when."""
        if name in self._agents:
            raise ValueError(f"There is already an agent named {name}.")
        self._agents[name] = Agent(name, description, instructions)
        return self._agents[name]

    def init_app(self, app: Flask, url_prefix: str = "/chat") -> Runtime:
        """Validate the settings, migrate the database and add the routes.

        Raises `SettingsError` if the chat cannot start.
        """
        if "chatapp" in app.extensions:
            raise RuntimeError("This app already has a chat.")
        runtime = Runtime(
            app,
            url_prefix.rstrip("/"),
            load_settings(app.config, app.instance_path),
            AgentRegistry(self._agents),
            identify_customer=self._identify_customer,
            identify_staff=self._identify_staff,
            helpdesk=self._helpdesk,
            client=self._client,
        )
        runtime.templates = TemplateRenderer(app)
        app.extensions["chatapp"] = runtime
        app.register_blueprint(blueprint, url_prefix=runtime.url_prefix)
        configure_shop(runtime)
        return runtime
