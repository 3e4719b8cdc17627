"""`linkgate demo`."""

from pathlib import Path

import click

from linkgate.cli.stopping import unwinding_on_sigterm
from linkgate.demo import run_demo
from linkgate.demo.review_page import serve_demo


@click.command("demo")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the HTML report of the demo's database here.",
)
@click.option("--serve", is_flag=True, help="Open the review page on synthetic records instead.")
def command(report: Path | None, serve: bool) -> None:
    """Watch the gate pass, block, hold, calibrate and catch tampering, on synthetic links.

    It runs on a throwaway embedded server, and touches no database of yours.

    \b
    Example:
      linkgate demo --report demo.html
    """
    if serve and report:
        raise click.UsageError("Give only one of --serve and --report.")
    with unwinding_on_sigterm():
        if serve:
            serve_demo(click.echo)
        else:
            run_demo(click.echo, report)
