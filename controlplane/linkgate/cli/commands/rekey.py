"""`linkgate rekey`: two records have turned out to be one."""

import click

from linkgate.cli.file_options import merge_file_options
from linkgate.cli.options import database, dsn_option, json_option, patience_option
from linkgate.cli.output import print_json, print_table, printable, progress
from linkgate.database.tables import describe
from linkgate.files import ReadOptions
from linkgate.files.merges import read_merges
from linkgate.review.rekey import Rekeyed, rekey

_MEANINGS = {
    "moved": "have the new id, and all else as it was",
    "collision": "joined a link that the new id had already, which is in review",
    "joined": "joined a link that the new id had already, with nothing to decide",
    "confirmed": "were confirmed, and so took the place of what they met",
    "rival": "met a stored rival, and wait in DB1",
    "retracted": "are not stored, as that link of the new id is retracted",
    "self": "would link the record to itself, and are dropped",
}
_SHOWN = 20


@click.command("rekey")
@click.argument("source", metavar="[FILE]", required=False)
@click.option("--table", required=True, help="The guarded table.")
@click.option("--column", required=True, help="The key column that holds the ids.")
@click.option("--from", "old", metavar="OLD", help="The id that goes.")
@click.option("--to", "new", metavar="NEW", help="The id that stays.")
@click.option("--dataset", help="The records' dataset, where the policy has columns for that.")
@click.option("-m", "--note", required=True, help="Why. The lineage keeps it.")
@click.option("--dry-run", is_flag=True, help="Try each batch, and roll it back.")
@merge_file_options
@patience_option
@dsn_option
@json_option
def command(
    source: str | None,
    table: str,
    column: str,
    old: str | None,
    new: str | None,
    dataset: str | None,
    note: str,
    dry_run: bool,
    options: ReadOptions,
    patience: float,
    as_json: bool,
) -> None:
    """Move a record's links to another id, with their scores, holds, outcomes and retractions.

    For many records give a FILE, or - for standard input, with the columns `from` and `to`.
    Collisions and new rivals go to review.

    \b
    Example:
      linkgate rekey --table db2.entity_links --column source_id \\
          --from moma:17 --to moma:4 -m "One artist, entered twice"
      linkgate rekey merges.csv --table db2.entity_links --column source_id -m "March's merges"
    """
    if (old, new).count(None) != (2 if source else 0):
        raise click.UsageError("Give either --from and --to, or a FILE.")
    connection = database()
    if old is not None and new is not None:
        merges = [(old, new)]
    else:
        id_type = describe(connection, table).key_types.get(column, "text")
        merges = read_merges(source or "-", id_type, options)
    with progress("Records", len(merges)) as advance:
        done = rekey(
            connection,
            table,
            column,
            merges,
            note,
            dataset=dataset,
            dry_run=dry_run,
            patience=patience,
            advance=advance,
        )
    if as_json:
        print_json(vars(done))
    else:
        _print(done)


def _print(done: Rekeyed) -> None:
    if not done.counts:
        click.echo(f"No link of {printable(done.table)} has such an id, or it has moved already.")
        return
    counts = ((name, done.counts[name], meaning) for name, meaning in _MEANINGS.items())
    print_table(["result", "links", "which"], (row for row in counts if row[1]))
    if done.notable:
        click.echo()
        columns = ["result", "from", "to", *([] if done.dry_run else ["item"])]
        print_table(columns, ([*map(link.get, columns)] for link in done.notable[:_SHOWN]))
    if len(done.notable) > _SHOWN:
        click.echo(f"--json lists all {len(done.notable):,}.")
    if done.dry_run:
        click.echo("This was a dry run. Nothing was changed.")
