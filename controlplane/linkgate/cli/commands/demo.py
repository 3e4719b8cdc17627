"""`linkgate demo`."""

import signal
from pathlib import Path

import click

from linkgate.demo import run_demo


@click.command("demo")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the HTML report of the demo's database here.",
)
def command(report: Path | None) -> None:
    """Watch the gate pass, block, hold, calibrate and catch tampering, on synthetic links.

    It runs on a throwaway embedded server, and touches no database of yours.

    \b
    Example:
      linkgate demo --report demo.html
    """
    # Unwinding is what stops the server, and SIGTERM would skip it.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_demo(click.echo, report)
    finally:
        signal.signal(signal.SIGTERM, before)
