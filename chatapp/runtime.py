"""The state of one chat in one app. Views and background tasks look it up, and pass it down."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flask import Flask, current_app

from chatapp.agent.agents import AgentRegistry
from chatapp.agent.frames import FrameTimer
from chatapp.agent.run_registry import RunRegistry
from chatapp.conversations.participants import Customer, Staff
from chatapp.db.blobs import BlobStore
from chatapp.db.database import Database
from chatapp.desk.offer import EscalationOffer
from chatapp.desk.replies import ReplyMailer
from chatapp.desk.tickets import Helpdesk
from chatapp.limits.read_timeouts import ReadTimeouts
from chatapp.limits.throttle import CpuThrottle
from chatapp.llm import ModelClient
from chatapp.locales import LanguageRegistry
from chatapp.server import hosting
from chatapp.server.scheduler import Scheduler
from chatapp.server.worker import Worker
from chatapp.settings import Settings
from chatapp.streaming.poller import DatabasePoller
from chatapp.streaming.subscribers import SUBSCRIBERS_PER_ANSWER, SubscriberRegistry
from chatapp.telemetry.metrics import MetricsBuffer
from chatapp.tools.executor import ToolExecutor

if TYPE_CHECKING:
    from chatapp.shop.help import Help
    from chatapp.web.templates import TemplateRenderer

type IdentifyCustomer = Callable[[], Customer | None]
type IdentifyStaff = Callable[[], Staff | None]


class Runtime:
    """What `Chat.init_app` returns. Its public API is `mail_replies_with` and `close`."""

    # `Chat.init_app` adds these, from the packages above this module.
    help: Help
    templates: TemplateRenderer

    def __init__(
        self,
        app: Flask,
        url_prefix: str,
        settings: Settings,
        agents: AgentRegistry,
        *,
        identify_customer: IdentifyCustomer | None = None,
        identify_staff: IdentifyStaff | None = None,
        helpdesk: Helpdesk | None = None,
        client: object | None = None,
    ) -> None:
        # Configuration.
        self.app, self.url_prefix, self.settings, self.agents = app, url_prefix, settings, agents
        self.identify_customer, self.identify_staff = identify_customer, identify_staff
        self.helpdesk = helpdesk
        self.reply_mailer: ReplyMailer | None = None
        self.languages = LanguageRegistry(settings)
        self.image_origins: list[str] = []  # Allowed by the CSP, for product and order cards.
        self.banner = ""  # Displayed under the chat's heading.
        # What `chatapp check` reports, by subject. Each returns a line or raises `SettingsError`.
        self.checks: dict[str, Callable[[], str]] = {}

        # Connections. The settings are validated first, since opening the database migrates it.
        self.model = ModelClient(settings, client)
        max_connections = hosting.get_max_connections()
        with hosting.keep_worker_alive():
            self.database = Database(settings.database_url, pool_size=settings.database_pool_size)
        self.blobs = BlobStore(self.database)

        # This worker's state.
        self.subscribers = SubscriberRegistry(settings, max_connections)
        self.runs = RunRegistry(self, self.subscribers.capacity // SUBSCRIBERS_PER_ANSWER)
        self.poller = DatabasePoller(self)
        self.tool_executor = ToolExecutor()
        self.frame_timer = FrameTimer()
        self.metrics = MetricsBuffer(settings)
        self.cpu_throttle = CpuThrottle()
        self.read_timeouts = ReadTimeouts()
        self.offer = EscalationOffer(self)
        self.known_inbox_url = ""
        self.scheduler = Scheduler()
        self.worker = Worker(self)

        agents.get_common_tools = self.offer.get_tools

    def mail_replies_with(self, send: ReplyMailer) -> None:
        """Set the function that mails missed staff replies. It is retried if it raises."""
        self.reply_mailer = send

    def close(self) -> None:
        """Interrupt running answers and close all connections, as at the end of a test."""
        self.worker.close()
        self.model.close()
        self.database.close()


def get_runtime() -> Runtime:
    """Return the runtime of the current app."""
    runtime: Runtime = current_app.extensions["chatapp"]
    return runtime
