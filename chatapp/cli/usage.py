"""`chatapp usage`: billed tokens and their cost."""

import click

from chatapp.cli.database import load_cli_settings, open_database
from chatapp.conversations.events import Usage
from chatapp.telemetry.daily_stats import load_daily_stats
from chatapp.telemetry.prices import calculate_cost, count_budget_tokens, format_dollars

ROW_FORMAT = "{:10}" + "{:>13}" * 6
TOKEN_TYPES = ("input", "output", "cache_read", "cache_write")


@click.command()
@click.option("--days", default=30, show_default=True, type=click.IntRange(1, 36_500))
def usage(days: int) -> None:
    """Tokens by day (UTC), how many count toward the budget, and their cost at CHAT_PRICES."""
    with open_database() as database, database.read() as db:
        daily_stats = load_daily_stats(db, days)
    settings = load_cli_settings()
    rows = {str(day): stats.usage for day, stats in daily_stats.items() if stats.usage != Usage()}
    if len(rows) > 1:
        rows["total"] = sum(rows.values(), Usage())
    click.echo(ROW_FORMAT.format("day", *TOKEN_TYPES, "budgeted", "cost"))
    for label, row in rows.items():
        cost = format_dollars(calculate_cost(row, settings))
        counts = [getattr(row, token_type) for token_type in TOKEN_TYPES]
        click.echo(ROW_FORMAT.format(label, *counts, count_budget_tokens(row, settings), cost))
