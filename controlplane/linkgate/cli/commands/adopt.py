"""`linkgate adopt`."""

import shlex
from dataclasses import asdict

import click

from linkgate.cli.options import database
from linkgate.cli.output import print_json, printable, progress
from linkgate.cli.sweep_options import print_counts, require_complete, sweep_options
from linkgate.policy.sweeps import adopt


@click.command("adopt")
@click.argument("table")
@sweep_options
def command(table: str, dry_run: bool, batch_size: int, patience: float, as_json: bool) -> None:
    """Judge the rows that TABLE had before it was guarded, while writers go on.

    A row that passes gets its verdict and is published. One that fails is kept whole, marked legacy
    and queued for review. If it is stopped, run it again.

    \b
    Example:
      linkgate adopt crm.matches --dry-run
      linkgate adopt crm.matches
    """
    with progress("Judging" if dry_run else "Adopting") as advance:
        sweep = adopt(
            database(),
            table,
            dry_run=dry_run,
            batch_size=batch_size,
            patience=patience,
            advance=advance,
        )
    passed, legacy = sweep.links("passed"), sweep.links("legacy")
    if as_json:
        print_json(asdict(sweep))
    elif sweep.complete and not sweep.counts:
        click.echo(f"{printable(sweep.table)} has no rows left to adopt.")
    else:
        print_counts(sweep)
        if dry_run:
            click.echo(f"Would pass: {passed:,}. Would be legacy: {legacy:,}. Nothing was written.")
        else:
            click.echo(f"Passed: {passed:,}. Legacy, and queued for review: {legacy:,}.")
        if any(each.detail in ("outranked", "conflict") for each in sweep.counts):
            click.echo(
                "Some rows have a rival. After adoption, settle them best first: "
                f"linkgate reconcile --table {shlex.quote(printable(sweep.table))}"
            )
    require_complete(sweep)
