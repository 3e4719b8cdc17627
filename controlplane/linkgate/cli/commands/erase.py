"""`linkgate erase`."""

import json
from dataclasses import asdict
from typing import Any

import click

from linkgate.cli.options import database, dsn_option, json_option, patience_option
from linkgate.cli.output import print_json, printable
from linkgate.database import connect
from linkgate.database.tables import known_name
from linkgate.retention.erase import Erased, erase
from linkgate.worker.db1 import deliver

_OUT_OF_REACH = """\
Not reached: backups, exports, archives, proofs and other files, the server's log, and the WAL.
Old row versions and statistics stay until VACUUM (FULL, ANALYZE).
Each event's hash stays, and lets someone who can guess that whole event confirm the guess."""


def _record(_context: click.Context, _parameter: click.Parameter, given: str) -> Any:
    try:
        columns = json.loads(given, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return given
    return columns if isinstance(columns, dict) else given


@click.command("erase")
@click.option("--table", required=True, help="A table that is guarded, or once was.")
@click.option(
    "--record",
    metavar="ID",
    required=True,
    callback=_record,
    help="The record's id, or a JSON object of the key columns that name it.",
)
@click.option("-m", "--note", required=True, help="Why. The lineage keeps it, without the id.")
@click.option("--yes", is_flag=True, help="Do not ask. An erasure cannot be undone.")
@click.option("--dry-run", is_flag=True, help="Only count what would go.")
@click.option(
    "--db1-dsn",
    metavar="DSN",
    envvar="LINKGATE_DB1_DSN",
    help="A separate DB1, to erase from now and not at the worker's next turn. "
    "Default: LINKGATE_DB1_DSN, else none.",
)
@click.option("--source-name", metavar="NAME", help="The worker's --source-name, if it has one.")
@patience_option
@dsn_option
@json_option
def command(
    table: str,
    record: Any,
    note: str,
    yes: bool,
    dry_run: bool,
    db1_dsn: str | None,
    source_name: str | None,
    patience: float,
    as_json: bool,
) -> None:
    """Remove a record's links, keys, evidence and notes, also from the lineage, audit and DB1.

    Hashes and what the factors need stay, so `verify` passes against earlier checkpoints.

    \b
    Example:
      linkgate erase --table db2.entity_links --record moma:4609 -m "Request 17" --dry-run
      linkgate erase --table db2.entity_links --record moma:4609 -m "Request 17" --yes
    """
    if as_json and not (yes or dry_run):
        raise click.UsageError("With --json nothing can be asked. Give --yes or --dry-run.")
    connection, context = database(), click.get_current_context()
    table = known_name(connection, table)
    db1 = context.with_resource(connect(db1_dsn)) if db1_dsn and not dry_run else None
    if not (yes or dry_run):
        _print(erase(connection, table, record, note, True, patience))
        click.confirm("Erase it for good?", abort=True)
    result = erase(connection, table, record, note, dry_run, patience)
    if db1:
        deliver(connection, db1, source_name, wait=True)
    if as_json:
        print_json(asdict(result))
        return
    _print(result)
    if result.event_id:
        if not db1:
            click.echo("A separate DB1, if there is one, follows at the worker's next turn.")
        click.echo(_OUT_OF_REACH)


def _print(result: Erased) -> None:
    table = printable(result.table)
    if result.links or result.redacted:
        click.echo(
            f"{'Would erase' if result.dry_run else 'Erased'} {result.links:,} links of {table} "
            f"({result.stored:,} stored) with {result.erased:,} events and {result.audit_rows:,} "
            f"audit rows, and the id in {result.redacted:,} events of other links."
            + (f" Event {result.event_id} records it." if result.event_id else "")
        )
    else:
        click.echo(f"No link or event of {table} holds that id, so there is nothing to erase.")
    for id in result.earlier_ids:
        click.echo(f"That includes {printable(id)}, which was merged into this record.")
    for id in result.later_ids:
        click.echo(f"Left: {printable(id)}, into which it was merged. Erase that too if need be.")
    if result.rows_left:
        click.echo(f"Left: the id in {result.rows_left:,} rows of other links. Edit those rows.")
    for left in result.events_left:
        where = f" of {printable(left['table'])}" if left["table"] else ""
        step = " Erase it there too." if left["table"] not in (None, result.table) else ""
        click.echo(f"Left: the id in {left['events']:,} {left['kind']} events{where}.{step}")
    if not result.searched_text:
        click.echo("Such an id could mean anything in a note, so only keys were searched for it.")
