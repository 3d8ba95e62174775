"""The `chatapp` command. Subcommands load on use, since importing the SDK takes over a second."""

import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

from chatapp.errors import DatabaseUnavailableError, SettingsError

DEFAULT_BIND = "127.0.0.1:8000"
LAZY_COMMANDS = frozendict(
    backup="chatapp.cli.database:backup",
    check="chatapp.cli.check:check",
    conversations="chatapp.cli.conversations:conversations",
    migrate="chatapp.cli.database:migrate",
    outbox="chatapp.cli.outbox:outbox",
    staff="chatapp.cli.staff:staff",
    usage="chatapp.cli.usage:usage",
    vacuum="chatapp.cli.database:vacuum",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *LAZY_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        path = LAZY_COMMANDS.get(cmd_name)
        return resolve_name(path) if path else self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SettingsError, DatabaseUnavailableError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_LazyGroup)
def main() -> None:
    """A streaming AI support chat. Settings come from the environment."""


def _get_default_bind() -> str:
    """A platform that sets PORT connects from outside the container."""
    return f"0.0.0.0:{port}" if (port := os.environ.get("PORT")) else DEFAULT_BIND


@main.command()
@click.option("--bind", default=DEFAULT_BIND, show_default=True, help="Host and port.")
def demo(bind: str) -> None:
    """Serve the demo shop. It needs no key."""
    _exec_gunicorn("--bind", bind, "chatapp.demo:create_app()")


@main.command()
@click.option(
    "--bind",
    default=_get_default_bind,
    show_default=f"0.0.0.0:$PORT, or else {DEFAULT_BIND}",
    help="Host and port.",
)
@click.option("--workers", default=1, show_default=True, envvar="WEB_CONCURRENCY")
def serve(bind: str, workers: int) -> None:
    """Serve the chat on its own."""
    app = "chatapp.server.standalone:create_app()"
    _exec_gunicorn("--bind", bind, "--workers", str(workers), app)


def _exec_gunicorn(*arguments: str) -> None:
    command = [sys.executable, "-m", "gunicorn", "-c", "python:chatapp.gunicorn_conf", *arguments]
    os.execv(sys.executable, command)
