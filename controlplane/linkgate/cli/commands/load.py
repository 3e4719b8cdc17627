"""`linkgate load`: a file of claims, through the gate."""

from functools import partial
from pathlib import Path

import click

from linkgate.cli.file_options import claim_file_options
from linkgate.cli.load_output import dry_run_option, load_and_report, rejects_option, table_option
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.shard_options import open_fleet, shards_option
from linkgate.database.tables import describe
from linkgate.files import ReadOptions
from linkgate.loading import load_claims, open_claims
from linkgate.sharding.routing import ShardedTable


@click.command("load")
@click.argument("source", metavar="FILE")
@table_option
@click.option("--run", metavar="LABEL", help="Label the decisions, for `linkgate decisions`.")
@click.option(
    "--complete",
    is_flag=True,
    help="The file is all that its matchers now claim: withdraw their other links.",
)
@dry_run_option
@rejects_option
@click.option(
    "--clear-blanks",
    is_flag=True,
    help="Store NULL for a blank in one of the table's own columns. Default: keep what is stored.",
)
@claim_file_options
@dsn_option
@shards_option
@json_option
def command(
    source: str,
    table: str,
    run: str | None,
    complete: bool,
    dry_run: bool,
    rejects: Path | None,
    clear_blanks: bool,
    options: ReadOptions,
    shards: Path | None,
    as_json: bool,
) -> None:
    """Upsert the claims in FILE, or - for standard input, and count the verdicts by reason.

    FILE is JSON Lines, JSON, CSV, TSV, xlsx or Parquet, gzipped or not. Splink's predictions and
    SSSOM load as they are. The exit code is 1 if a row could not be put to the gate, or if
    --complete has reason to doubt the file. It then withdraws nothing.

    \b
    Example:
      linkgate load links.csv --table db2.entity_links --rejects rejects.csv
    """
    if shards:
        sharded = ShardedTable(open_fleet(shards), table)
        guarded, loader = sharded.table, partial(sharded.load_claims)
    else:
        connection = database()
        guarded = describe(connection, table)
        loader = partial(load_claims, connection, guarded)
    with open_claims(source, guarded, options) as file:
        load = partial(loader, file, run=run, clear_blanks=clear_blanks, complete=complete)
        load_and_report(file, load, rejects, dry_run, as_json)
