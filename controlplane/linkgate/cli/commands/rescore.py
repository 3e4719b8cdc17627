"""`linkgate rescore`."""

from dataclasses import asdict

import click

from linkgate.cli.options import database
from linkgate.cli.output import print_json, printable, progress
from linkgate.cli.sweep_options import print_counts, require_complete, sweep_options
from linkgate.policy.sweeps import guarded_tables, rescore


@click.command("rescore")
@click.option("--table", "tables", multiple=True, help="Only this table. May be repeated.")
@click.option("--matcher", help="Only the links that this matcher claimed.")
@sweep_options
def command(
    tables: tuple[str, ...],
    matcher: str | None,
    dry_run: bool,
    batch_size: int,
    patience: float,
    as_json: bool,
) -> None:
    """Judge stored links again under today's policy and factors, while writers go on.

    A link that would fall too far is held for review. If it is stopped, run it again: it writes
    only the links whose verdict differs.

    \b
    Example:
      linkgate rescore --dry-run
      linkgate rescore --table db2.entity_links --matcher name_similarity
    """
    connection, sweeps = database(), []
    for table in tables or guarded_tables(connection):
        with progress(f"Rescoring {printable(table)}") as advance:
            sweep = rescore(
                connection,
                table,
                matcher=matcher,
                dry_run=dry_run,
                batch_size=batch_size,
                patience=patience,
                advance=advance,
            )
        sweeps.append(sweep)
        if sweep.counts and not as_json:
            click.echo(printable(sweep.table))
            print_counts(sweep)
    if as_json:
        print_json([asdict(sweep) for sweep in sweeps])
    else:
        judged, changed, held = (
            sum(sweep.links(outcome) for sweep in sweeps) for outcome in (None, "changed", "held")
        )
        verdicts = f"Changed: {changed:,}. Held for review: {held:,}."
        if dry_run:
            verdicts = f"Would change: {changed:,}. Would be held: {held:,}. Nothing was written."
        click.echo(f"Judged: {judged:,}. {verdicts}")
    for sweep in sweeps:
        require_complete(sweep)
