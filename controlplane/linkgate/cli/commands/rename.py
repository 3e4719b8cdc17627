"""`linkgate rename`."""

import click

from linkgate.cli.options import database, dsn_option, json_option, patience_option
from linkgate.cli.output import print_json, printable
from linkgate.lifecycle.renaming import rename


@click.command("rename")
@click.argument("table")
@click.argument("new_name")
@click.option("-m", "--note", required=True, help="Why. The lineage keeps it.")
@click.option("--dry-run", is_flag=True, help="Try it, and roll it back.")
@patience_option
@dsn_option
@json_option
def command(
    table: str, new_name: str, note: str, dry_run: bool, patience: float, as_json: bool
) -> None:
    """Rename a guarded table, or move it to another schema, with its views and all its history.

    A NEW_NAME with no schema stays in the table's.

    \b
    Example:
      linkgate rename db2.entity_links art.artist_links -m "One schema for each subject"
    """
    result = rename(database(), table, new_name, note, dry_run=dry_run, patience=patience)
    was, name = printable(result["was"]), printable(result["table"])
    views = printable(", ".join(result["views"]))
    if as_json:
        print_json(result)
    elif not result["changed"]:
        click.echo(f"{was} was already renamed to {name}.")
    elif dry_run:
        click.echo(f"{was} would become {name}, and its views {views}. Nothing was changed.")
    else:
        click.echo(f"{was} is now {name}, in policy version {result['version']}. Views: {views}.")
        click.echo("Change the name in your policy file too, before its next deploy.")
    if (roles := printable(", ".join(result["roles_shut_out"]))) and not as_json:
        click.echo(f"Grant USAGE on the new schema to {roles}, or their grants are of no use.")
