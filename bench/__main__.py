"""`make bench`. Tables go to stdout, and each run's raw results to stderr."""

import click

from bench import comparison, servers
from bench.scenarios import SCENARIOS


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(["browser", "load", *SCENARIOS, "wide"]))
@click.option("--runs", "run_count", default=3, show_default=True)
@click.option(
    "--peer/--no-peer",
    "with_peer",
    default=True,
    show_default=True,
    help="Whether `browser` and `load` also measure the peer, which needs Node.",
)
def main(suites: tuple[str, ...], run_count: int, with_peer: bool) -> None:
    """Run SUITES, by default `browser` and `load`. `wide` runs all the others."""
    suites = suites or ("browser", "load")
    subjects = [comparison.CHATAPP, comparison.PEER] if with_peer else [comparison.CHATAPP]
    with servers.run_fake_api() as api_url:
        if "browser" in suites or "load" in suites:
            if with_peer:
                servers.install_peer()
            comparison.print_header(subjects)
        if "browser" in suites:
            comparison.compare_in_browser(subjects, api_url, run_count)
        if "load" in suites:
            comparison.compare_under_load(subjects, api_url, run_count)
        for name, run_scenario in SCENARIOS.items():
            if "wide" in suites or name in suites:
                for label, summary in run_scenario(api_url):
                    print(f"| {label} | {summary} |", flush=True)


if __name__ == "__main__":
    main()
