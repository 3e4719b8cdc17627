"""`linkgate review`: the queue, decisions on it, and spot checks."""

import functools
import json
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from linkgate.cli.disk_list import DiskList
from linkgate.cli.options import database, dsn_option, given_dsn, json_option
from linkgate.cli.output import print_json, printable, progress
from linkgate.cli.review_output import print_choices, print_decided, print_item, print_items
from linkgate.cli.review_pass import Pass
from linkgate.cli.stopping import unwinding_on_sigterm
from linkgate.database.tables import describe
from linkgate.errors import BadInput, Refused
from linkgate.policy.versions import read_version
from linkgate.review import queue
from linkgate.review.cases import read_case
from linkgate.review.decide import Decided, Decision, decide
from linkgate.review.description import described, records_of_items
from linkgate.review.queue import CONFIRMED, DB1, QUEUE, RETRACTED, Filters, QueueView
from linkgate.review.sample import draw, what_to_do_with, write_sheet

Command = Callable[..., None]

_ID = click.IntRange(1, 2**63 - 1)
_LISTED = 100
_NOT_OPEN = "It may have been decided already. `linkgate review list` shows what is waiting."
_NO_ITEM = (
    "`linkgate explain` tells where that link stands. To `confirm` or `retract` a link that has no "
    "item, give --table and --key alone."
)


def _key(_context: click.Context, _parameter: click.Parameter, given: str | None) -> str | None:
    try:
        if given is None or isinstance(json.loads(given), dict):
            return given
    except (ValueError, RecursionError):
        pass
    raise click.BadParameter('give a JSON object, like {"source_id": "a", "target_id": "b"}.')


def _filters(function: Command) -> Command:
    """The command gets them, with any ids, as `filters`."""

    @click.option("--table", help="Only links of this table.")
    @click.option("--key", metavar="JSON", callback=_key, help="Only the link with this key.")
    @click.option("--matcher", help="Only this matcher's.")
    @click.option("--reason", help="Such as conflict, disagreement, score_drop or failed_outcome.")
    @click.option("--cause", help="Such as claim, matcher, factor, policy, rival or tie.")
    @dsn_option
    @functools.wraps(function)
    def run(**given: Any) -> None:
        chosen = {each.name: given.pop(each.name) for each in fields(Filters) if each.name in given}
        function(filters=Filters(**chosen), **given)

    return run


@click.group("review", invoke_without_command=True)
@click.option("-m", "--note", help="The note for every decision. Default: ask each time.")
@_filters
def command(filters: Filters, note: str | None) -> None:
    """Decide doubtful links and label samples, in a browser or here.

    With no command, it goes through the queue with the keyboard.

    \b
    Example:
      linkgate review --matcher name_similarity --cause factor
    """
    subcommand = click.get_current_context().invoked_subcommand
    if subcommand is None:
        connection = database()
        Pass(connection, queue.resolved(connection, filters), note).run()
    elif filters != Filters() or note is not None:
        raise click.UsageError(f"Put the filters and the note after `{subcommand}`.")


@command.command("list")
@click.option("--db1", is_flag=True, help="List the claims that wait in DB1 instead.")
@click.option("--confirmed", is_flag=True, help="List confirmed links instead.")
@click.option("--retracted", is_flag=True, help="List retracted links instead.")
@click.option(
    "--limit", type=click.IntRange(0), help=f"0 lists all. Default: {_LISTED}, or all with --json."
)
@_filters
@json_option
def list_items(
    filters: Filters, db1: bool, confirmed: bool, retracted: bool, limit: int | None, as_json: bool
) -> None:
    """List open items, oldest first.

    \b
    Example:
      linkgate review list --table db2.entity_links --cause factor
    """
    if db1 + confirmed + retracted > 1:
        raise click.UsageError("Give only one of --db1, --confirmed and --retracted.")
    shelf = DB1 if db1 else CONFIRMED if confirmed else RETRACTED if retracted else QUEUE
    if limit is None and not as_json:
        limit = _LISTED
    connection = database()
    filters = queue.resolved(connection, filters)
    items = queue.find(connection, filters, shelf, limit=limit or None)
    if as_json:
        print_json(items)
    elif items:
        policy = read_version(connection).policy
        print_items(items, shelf, records_of_items(connection, policy, items))
        total = queue.count(connection, filters, shelf) if len(items) == limit else len(items)
        seen = max(item["latest_event"] for item in items)
        click.echo(f"Showing {len(items):,} of {total:,}. Latest event: {seen}.", err=True)
    else:
        click.echo("Nothing matches.")


@command.command("show")
@click.argument("id", type=_ID)
@dsn_option
@json_option
def show(id: int, as_json: bool) -> None:
    """Show an item's records, claims, rivals and earlier outcomes. A * marks each difference.

    \b
    Example:
      linkgate review show 1204
    """
    connection = database()
    items = queue.find(connection, Filters(ids=[id]), whole=True)
    if not items:
        raise Refused(f"Review item {id} is not open. {_NOT_OPEN}")
    policy = read_version(connection).policy
    case = read_case(connection, policy, items[0]["link_table"], items[0]["link_key"])
    item = described(connection, policy, items[0], case)
    if as_json:
        print_json(item)
        return
    print_item(item)
    print_choices(item)


def _deciding(action: str, shelf: QueueView, summary: str, example: str) -> None:
    @command.command(
        action, help=f"{summary}\n\n\b\nExample:\n  linkgate review {action} {example}"
    )
    @click.argument("ids", nargs=-1, type=_ID)
    @click.option("-m", "--note", required=True, help="Why. The lineage keeps it.")
    @click.option("--all", "everything", is_flag=True, help="Every item, with no filter.")
    @click.option("--outcome", metavar="WORD", help="Also record whether the link is true.")
    @click.option("--seen", type=_ID, metavar="EVENT", help="Refuse items newer than this event.")
    @click.option("--dry-run", is_flag=True, help="Report, and change nothing.")
    @_filters
    @json_option
    def run(filters: Filters, everything: bool, as_json: bool, **given: Any) -> None:
        if filters == Filters() and not everything:
            raise click.UsageError("Name the items by id or with a filter, or pass --all.")
        connection, decision = database(), Decision(action, **given)
        filters = queue.resolved(connection, filters)
        items = DiskList(queue.names(connection, filters, shelf))
        if action == "confirm" and filters.ids and not filters.cause:
            items.extend(queue.names(connection, filters, DB1))
        if filters.table and filters.key and not items and _names_a_link(action, filters):
            items.append({"link_table": filters.table, "link_key": json.loads(filters.key)})
        missing = set(filters.ids)
        if missing:
            missing.difference_update(item.get("id") for item in items)
        results = DiskList(
            Decided({"id": id}, error=f"it is not among those waiting. {_NOT_OPEN}")
            for id in sorted(missing)
        )
        with progress(action.capitalize(), len(items)) as advance:
            for result in decide(connection, decision, items):
                results.append(result)
                advance(1)
        print_decided(decision, results, as_json)
        if filters.key and not results:
            click.echo(_NO_ITEM, err=True)
        if any(each.error for each in results) or (filters.key and not results):
            click.get_current_context().exit(1)


def _names_a_link(action: str, filters: Filters) -> bool:
    """A table and a key alone need no review item, and the server says what is wrong with them."""
    alone = Filters(table=filters.table, key=filters.key)
    return action not in ("approve", "reject") and filters == alone


_deciding(
    "approve",
    QUEUE,
    "Make the changes that items propose.\n\nIt applies a held claim, swaps a stored link for its "
    "strongest rival, or drops a withdrawn link. Any other item is closed, and its link kept.",
    "--cause factor --dry-run -m 'The new factor is right'",
)
_deciding(
    "reject",
    QUEUE,
    "Close items and keep their stored links.",
    "1204 --outcome success -m 'The stored link is right'",
)
_deciding(
    "confirm",
    QUEUE,
    "Say that you have checked links, and that they are true.\n\nEach is stored at 100, its rivals "
    "give way, and no matcher changes it. Name it by an id from `list` or `list --db1`, or by "
    "--table and --key.",
    "1204 --outcome success -m 'Checked in the catalogue'",
)
_deciding(
    "unconfirm",
    CONFIRMED,
    "Take confirmations back, so that the matchers' claims decide again.\n\n`list --confirmed` has "
    "their ids.",
    "1290 -m 'Confirmed by mistake'",
)
_deciding(
    "retract",
    QUEUE,
    "Remove the links of items for good, or any stored link by --table and --key.",
    "--reason failed_outcome -m 'Checked by hand'",
)
_deciding(
    "reinstate",
    RETRACTED,
    "Let matchers claim retracted links again. `list --retracted` has their ids.",
    "1310 -m 'Retracted by mistake'",
)
_deciding(
    "promote",
    DB1,
    "Store claims that wait in DB1 for their weak evidence. `list --db1` has their ids.",
    "--matcher agent --reason weak_evidence -m 'Checked in the catalogue'",
)


@command.command("sample")
@click.option("--table", required=True, help="The guarded table.")
@click.option("-n", "--size", type=click.IntRange(1, 10**6), default=100, show_default=True)
@click.option("--seed", default="0", show_default=True, help="Another seed draws another sample.")
@click.option("--matcher", help="Only this matcher's claims.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new CSV file. Default: standard output.",
)
@dsn_option
@json_option
def sample(
    table: str, size: int, seed: str, matcher: str | None, output: Path | None, as_json: bool
) -> None:
    """Draw a spot check across matchers and bands, DB1 included and thin bands first.

    Fill in the sheet's outcome column, and give it to `linkgate outcomes`.

    \b
    Example:
      linkgate review sample --table db2.entity_links -n 200 -o sheet.csv
    """
    connection = database()
    guarded = describe(connection, table)
    rows = draw(connection, guarded, size, seed, matcher)
    if output:
        try:  # an old sheet may hold someone's work
            with output.open("x", encoding="utf-8-sig", newline="") as out:
                write_sheet(out, guarded, rows)
        except OSError as error:
            raise BadInput(f"Cannot write {output}: {error.strerror}. Give a new name.") from None
    if as_json:
        print_json(rows)
    elif not output:
        write_sheet(sys.stdout, guarded, rows)
    click.echo(f"Claims drawn: {len(rows):,}.", err=True)
    if rows:
        click.echo(printable(what_to_do_with(output, guarded.name)), err=True)
    else:
        click.echo("Only a claim that has no outcome and is not outranked can be drawn.", err=True)


@command.command("serve")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--sign-in", is_flag=True, help="Ask each reviewer for a database role and password.")
@click.option("--url", help="The address that reviewers open, if a proxy or a name is in between.")
@dsn_option
def serve(port: int, host: str, sign_in: bool, url: str | None) -> None:
    """Review in a browser, with both records side by side.

    Whoever has the printed address works as the DSN's role, unless you pass --sign-in.

    \b
    Example:
      linkgate review serve --sign-in --url https://review.example.org
    """
    from linkgate.web import Access, open_site  # Flask would slow every other command down

    with unwinding_on_sigterm(), open_site(Access(given_dsn(), sign_in), host, port, url) as site:
        if url and url.lower().startswith("http:"):
            click.echo("Warning: without TLS, others on the network can read it all.", err=True)
        site.announce_and_wait(click.echo)
