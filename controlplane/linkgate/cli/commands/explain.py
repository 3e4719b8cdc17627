"""`linkgate explain`."""

import click

from linkgate.audit.explain import explain, paragraphs
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.database.tables import known_name


@click.command("explain")
@click.argument("table")
@click.argument("key")
@click.option("--at", metavar="TIME", help="Tell it as it stood at this time.")
@dsn_option
@json_option
def command(table: str, key: str, at: str | None, as_json: bool) -> None:
    """Tell why a link stands as it does: its claim, evidence, factor, seal and reviews.

    KEY is a JSON object of the table's key columns. With --json, every pair behind the factor is
    listed.

    \b
    Example:
      linkgate explain db2.entity_links '{"source_id": "moma:1", "target_id": "nga:7"}'
    """
    connection = database()
    story = explain(connection, known_name(connection, table), key, at)
    if as_json:
        print_json(story)
    else:
        click.echo("\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs(story)))
