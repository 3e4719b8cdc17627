"""`linkgate detach`: free a table for a migration."""

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.lifecycle.detaching import detach


@click.command("detach")
@click.argument("table")
@click.option("-m", "--note", required=True, help="Why. The lineage keeps it.")
@dsn_option
@json_option
def command(table: str, note: str, as_json: bool) -> None:
    """Allow any DDL on a guarded table. It refuses writes until `linkgate attach`.

    \b
    Example:
      linkgate detach db2.entity_links -m "Retype evidence as jsonb"
    """
    result = detach(database(), table, note)
    if as_json:
        print_json(result)
    else:
        state = "is now" if result["changed"] else "was already"
        click.echo(f"{printable(result['table'])} {state} detached.")
