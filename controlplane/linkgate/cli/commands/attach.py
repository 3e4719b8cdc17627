"""`linkgate attach`: put a detached table back under the gate."""

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.lifecycle.detaching import attach


@click.command("attach")
@click.argument("table")
@click.option("-m", "--note", required=True, help="Why. The lineage keeps it.")
@dsn_option
@json_option
def command(table: str, note: str, as_json: bool) -> None:
    """Check a detached table, and put it back under the gate.

    \b
    Example:
      linkgate attach db2.entity_links -m "evidence is jsonb now"
    """
    result = attach(database(), table, note)
    if as_json:
        print_json(result)
    else:
        state = "is now" if result["changed"] else "was already"
        click.echo(f"{printable(result['table'])} {state} attached.")
