"""`chatapp outbox`: mail jobs that have failed permanently."""

import click

from chatapp.cli.database import open_database
from chatapp.cli.output import echo_untrusted
from chatapp.db import jobs

RECIPIENTS = frozendict(ticket="the helpdesk", reply_mail="the customer")


@click.group()
def outbox() -> None:
    """List or retry the requests and replies that could not be delivered."""


@outbox.command("list")
def list_failed_mail() -> None:
    """Print each one's conversation, recipient and cause of failure."""
    with open_database() as database, database.read() as db:
        for job in jobs.list_failed_jobs(db):
            echo_untrusted(f"{job.conversation_id}  to {RECIPIENTS[job.kind]}  {job.failure}")


@outbox.command("retry")
def retry_failed_mail() -> None:
    """Have the running server try them all again."""
    with open_database() as database, database.write() as db:
        count = jobs.retry_failed_jobs(db)
    click.echo(f"{count} will be tried again.")
