"""`linkgate uninstall`: take the gate out."""

from dataclasses import asdict

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.lifecycle.uninstall import uninstall


@click.command("uninstall")
@click.option(
    "--drop-lineage", is_flag=True, help="Also drop the lineage, the audit and the seals, for good."
)
@dsn_option
@json_option
def command(drop_lineage: bool, as_json: bool) -> None:
    """Remove the gate, and keep every row of your tables. Needs a superuser.

    \b
    Example:
      linkgate uninstall
    """
    result = uninstall(database(), drop_lineage)
    if as_json:
        print_json(asdict(result))
        return
    for table in result.tables:
        click.echo(f"No longer guarded: {printable(table)}")
    if result.lineage_kept:
        click.echo("Uninstalled. The lineage stays in schema linkgate, for a later install.")
    else:
        click.echo("Uninstalled, and dropped the lineage.")
