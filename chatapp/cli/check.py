"""`chatapp check`: start the chat as a server would, and report on each part.

It changes nothing, since a server may be running beside it, perhaps of an older release. So the
real database is only read, and the chat starts on a temporary one.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from difflib import get_close_matches
from tempfile import TemporaryDirectory

import click

from chatapp.chat import Chat
from chatapp.cli.database import open_database
from chatapp.cli.live_check import FAILED, LiveCheck
from chatapp.cli.output import echo_untrusted
from chatapp.db import jobs, migrator
from chatapp.errors import DatabaseUnavailableError, SettingsError
from chatapp.server.standalone import create_base_app
from chatapp.settings import SETTING_NAMES


@click.command()
@click.option("--live", is_flag=True, help="Also try the model, which costs a few cents.")
def check(live: bool) -> None:
    """Validate the settings, the database, orders, help articles and mail server."""
    _warn_of_unknown_settings()
    with ExitStack() as stack:
        app, has_key = create_base_app(__name__), bool(os.environ.get("ANTHROPIC_API_KEY"))
        directory = stack.enter_context(TemporaryDirectory())
        app.config["CHAT_DATABASE_URL"] = f"sqlite:///{directory}/chat.db"
        if live:
            app.config["CHAT_GUESTS"] = True
        if not has_key:
            app.config["ANTHROPIC_API_KEY"] = "unused"  # So that the other checks still run.
        runtime = stack.enter_context(closing(Chat().init_app(app)))

        click.echo(f"Model: {runtime.settings.model}")
        origins = ", ".join(runtime.settings.allowed_origins) or "only the chat's own origin"
        click.echo(f"Widget: {origins}")
        checks = {"Database": _check_database, **runtime.checks}
        failures = [subject for subject in checks if not _run_check(subject, checks[subject])]
        if live and has_key and not failures:
            for subject, result in LiveCheck(runtime).run_checks():
                echo_untrusted(f"{subject}: {result.outcome}. {result.reason}")
                if result.outcome == FAILED:
                    failures.append(subject)
    if failures:
        raise click.ClickException(f"Fix what failed above: {', '.join(failures)}.")
    if not has_key:
        raise click.ClickException("Set ANTHROPIC_API_KEY to your Anthropic key.")


def _warn_of_unknown_settings() -> None:
    for name in sorted(os.environ.keys() - SETTING_NAMES):
        if name.startswith("CHAT_"):
            matches = get_close_matches(name, SETTING_NAMES, 1)
            suggestion = f" Did you mean {matches[0]}?" if matches else ""
            click.echo(f"Warning: {name} is not a setting.{suggestion}")


def _run_check(subject: str, check: Callable[[], str]) -> bool:
    try:
        echo_untrusted(f"{subject}: {check()}")
    except (SettingsError, DatabaseUnavailableError) as error:
        echo_untrusted(f"{subject}: {FAILED}. {error}")
        return False
    return True


def _check_database() -> str:
    with open_database() as database:
        if path := database.path:
            directory = next(parent for parent in path.parents if os.access(parent, os.F_OK))
            if not (directory.is_dir() and os.access(directory, os.W_OK)):
                raise SettingsError(f"Cannot write to {path}. Check CHAT_DATABASE_URL.")
        if not (stored_format := database.get_stored_format()):
            return f"ready. The first start will make {path or 'its tables'}."
        if stored_format != migrator.get_latest_format():
            return migrator.format_migration_hint(stored_format, path)
        with database.read() as db:
            failed_count = len(jobs.list_failed_jobs(db))
            mail_jobs = jobs.list_jobs(db, "ticket") + jobs.list_jobs(db, "reply_mail")
    problems = []
    if retry_count := sum(job.attempts > 0 and job.due_at is not None for job in mail_jobs):
        problems.append(f"{retry_count} queued for retry. The log has the cause.")
    if failed_count:
        problems.append(f"{failed_count} undeliverable. See `chatapp outbox list`.")
    return f"ready\nOutbox: {' '.join(problems) or 'nothing is stuck'}"
