"""A streaming AI support chat for Flask.

The imports are lazy because gunicorn imports this package to reach `chatapp.gunicorn_conf`, and
gevent must patch before the SDK loads. It also keeps `chatapp.markdown` light on its own.
"""

import sys

lazy from chatapp.agent.agents import Agent
lazy from chatapp.chat import Chat
lazy from chatapp.conversations.participants import Customer, Page, Staff
lazy from chatapp.desk.replies import MissedReply
lazy from chatapp.desk.tickets import Escalation
lazy from chatapp.errors import SettingsError, ToolError, Undeliverable
lazy from chatapp.runtime import Runtime
lazy from chatapp.tools.context import Context

if "alembic" in sys.modules:  # The host's env.py may import this package and use none of it.
    import chatapp.db.autogenerate  # noqa: F401

__all__ = [
    "Agent",
    "Chat",
    "Context",
    "Customer",
    "Escalation",
    "MissedReply",
    "Page",
    "Runtime",
    "SettingsError",
    "Staff",
    "ToolError",
    "Undeliverable",
]
