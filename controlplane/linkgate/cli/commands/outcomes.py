"""`linkgate outcomes`: a file of what came of links."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click

from linkgate.cli.file_options import outcome_file_options
from linkgate.cli.load_output import dry_run_option, load_and_report, rejects_option, table_option
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.shard_options import open_fleet, shards_option
from linkgate.database import Connection
from linkgate.database.space import reclaim
from linkgate.database.tables import GuardedTable, describe
from linkgate.files import OutcomeFile, ReadOptions, read_outcomes
from linkgate.loading import load_outcomes
from linkgate.loading.batches import Summary
from linkgate.sharding.routing import ShardedTable


@click.command("outcomes")
@click.argument("source", metavar="FILE")
@table_option
@click.option(
    "--trial",
    is_flag=True,
    help="Load a new matcher's admission trial. Each row gives its confidence_score too.",
)
@click.option("--decide", is_flag=True, help="Also confirm each success and retract each failure.")
@click.option("-m", "--note", help="Why. The lineage keeps it. Needed with --decide.")
@dry_run_option
@rejects_option
@outcome_file_options
@dsn_option
@shards_option
@json_option
def command(
    source: str,
    table: str,
    trial: bool,
    decide: bool,
    note: str | None,
    dry_run: bool,
    rejects: Path | None,
    options: ReadOptions,
    shards: Path | None,
    as_json: bool,
) -> None:
    """Record the outcomes in FILE, or - for standard input, for calibration.

    A row has the link's key and an outcome, such as success or failure. The exit code is 1 if a
    row is unreadable or invalid, if none matches a claim, or if a decision is refused. Splink's
    labels load as they are. Afterwards, `linkgate reconcile` brings the table up to date.

    \b
    Example:
      linkgate outcomes checked.csv --table db2.entity_links
      linkgate outcomes checked.csv --table db2.entity_links --decide -m "Checked by hand"
    """
    if decide and not (note and note.strip()):
        raise click.UsageError("--decide needs a note for the lineage: add -m NOTE.")
    if note is not None and not decide:
        raise click.UsageError("A note goes with a decision. Add --decide, or leave out -m.")
    if decide and trial:
        raise click.UsageError("A trial decides no link. Give only one of --decide and --trial.")
    if shards:
        sharded = ShardedTable(open_fleet(shards), table)
        guarded, loader = sharded.table, partial(sharded.load_outcomes)
    else:
        connection = database()
        guarded = describe(connection, table)
        loader = partial(_load, connection, guarded)
    with read_outcomes(source, guarded.key_types, options, trial=trial) as file:
        load = partial(loader, file, note=note)
        where = " on each shard" if shards else ""
        next_step = (
            "Next, to see what these outcomes change in the table, run "
            f"`linkgate reconcile --table {shlex.quote(guarded.name)}`{where}."
        )
        if not decide:
            next_step += " To publish a true link that waits in DB1, add --decide."
        load_and_report(file, load, rejects, dry_run, as_json, "" if trial else next_step)


def _load(connection: Connection, table: GuardedTable, file: OutcomeFile, **given: Any) -> Summary:
    summary = load_outcomes(connection, table, file, **given)
    if not given["dry_run"]:
        reclaim(connection, summary.total("recorded") + summary.total("corrected"), table.oid)
    return summary
