"""`linkgate report`."""

from functools import partial
from pathlib import Path

import click

from linkgate.audit.checkpoints import read_checkpoints
from linkgate.audit.notes import PublicKey
from linkgate.audit.verify import verify
from linkgate.cli.audit_options import PATH, public_key_option, required_key
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable, progress
from linkgate.errors import Refused
from linkgate.report import MATCHERS, write_report


@click.command("report")
@click.option("-o", "--output", type=PATH, default="linkgate-report.html", show_default=True)
@click.option(
    "--matchers",
    type=click.IntRange(1, 1000),
    default=MATCHERS,
    show_default=True,
    help="Chart this many matchers, the busiest first.",
)
@click.option(
    "--checkpoint", type=PATH, help="Verify against this checkpoint, or a folder of them."
)
@public_key_option
@click.option("--no-verify", is_flag=True, help="Save the time of verifying. The page says so.")
@dsn_option
@json_option
def command(
    output: Path,
    matchers: int,
    checkpoint: Path | None,
    public_key: PublicKey | None,
    no_verify: bool,
    as_json: bool,
) -> None:
    """Write one HTML file: the published tables and their certificates, verification, decisions,
    reliability, factors and review backlog.

    It needs linkgate_auditor. If verification fails, the file is written and the exit code is 1.

    \b
    Example:
      linkgate report -o report.html
    """
    if checkpoint and no_verify:
        raise click.UsageError("A checkpoint is used only to verify. Leave out --no-verify.")
    signed = read_checkpoints(checkpoint, required_key(public_key)) if checkpoint else []
    check = None if no_verify else partial(verify, checkpoints=signed, progress=progress)
    result = write_report(database(), output, check, matchers)
    if as_json:
        print_json({"file": output, "verified": result and result.ok})
    else:
        click.echo(f"Wrote {printable(output)}.")
    if result and not result.ok:
        raise Refused("Verification failed. The report, or `linkgate verify`, lists the problems.")
