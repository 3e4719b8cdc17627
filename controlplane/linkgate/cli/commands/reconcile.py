"""`linkgate reconcile`."""

from dataclasses import asdict
from functools import partial

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table, printable, stages
from linkgate.database.space import reclaim
from linkgate.database.tables import describe
from linkgate.errors import Refused
from linkgate.review.reconcile import BATCH_SIZE, Change, Reconciled, explained, reconcile


@click.command("reconcile")
@click.option("--table", required=True, help="The guarded table.")
@click.option("--apply", "applying", is_flag=True, help="Make the changes, in your name.")
@click.option("-m", "--note", help="Why. The lineage keeps it. Needed with --apply.")
@click.option(
    "--batch-size",
    type=click.IntRange(1, 100_000),
    default=BATCH_SIZE,
    show_default=True,
    metavar="LINKS",
    help="The most links changed in a transaction.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 32),
    default=2,
    show_default=True,
    help="Connections that share the changes, on a table whose links cannot be rivals.",
)
@dsn_option
@json_option
def command(
    table: str, applying: bool, note: str | None, batch_size: int, jobs: int, as_json: bool
) -> None:
    """Make the published table reflect your labels.

    It calibrates, and prints what would be added, removed and moved between tiers. With --apply it
    applies today's factors, retracts the known false, settles rivals best first, drops the
    withdrawn, and offers freed records to their next claim. Score drops, disagreements and
    writers' flags are left for a person. If it is stopped, run it again.

    \b
    Example:
      linkgate reconcile --table db2.entity_links
      linkgate reconcile --table db2.entity_links --apply -m "After the March spot check"
    """
    if applying and not (note and note.strip()):
        raise click.UsageError("--apply needs a note for the lineage: add -m NOTE.")
    connection, *others = (database() for _ in range(jobs if applying else 1))
    with stages("Calibrating") as tell:
        advance = partial(tell, f"Reconciling {printable(table)}")
        done = reconcile(
            connection, table, note if applying else None, batch_size, advance, tell, others
        )
        if applying:
            changed = sum(each.links for each in done.changes)
            reclaim(connection, changed, describe(connection, table).oid)
    if as_json:
        totals = {change: done.links(change) for change in ("added", "removed", "moved")}
        print_json(asdict(done) | totals)
    else:
        _print(done)
    if done.refused:
        reasons = "; ".join(printable(f"{r['key']}: {r['error']}") for r in done.refusals)
        raise Refused(
            f"{done.table} itself refused {done.refused:,} of the changes ({reasons}). Every other "
            "is made. Mend that, or retract those links, and run this again."
        )
    if done.overtaken:
        raise Refused(
            f"Writers kept changing {done.overtaken:,} of the links. Every other change is made. "
            "Run this again."
        )


def _print(done: Reconciled) -> None:
    if not done.changes:
        click.echo(f"Nothing to change: {done.published_before:,} links are published.")
    else:
        print_table(["change", "links", "why", "example"], map(_line, done.changes))
        tense = "Published" if done.applied else "Would be published"
        click.echo(f"{tense}: {done.published_after:,} links, from {done.published_before:,}.")
    if done.entity_conflicts:
        click.echo(
            f"Queued the weakest link of {done.entity_conflicts:,} entities that hold two records "
            "of one dataset: see `linkgate review list --reason entity_conflict`."
        )
    if done.changes and not done.applied:
        click.echo("No link was changed. To do it, add --apply -m NOTE.")


def _line(each: Change) -> list[object]:
    example = " ".join(map(str, (each.example or {}).values()))
    return [each.change, f"{each.links:,}", explained(each), example]
