"""`linkgate schema`."""

import click

from linkgate.cli.output import print_json
from linkgate.client.claim_schema import claim_schema


@click.command("schema")
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as it always does.")
def command() -> None:
    """Print the JSON Schema of a claim. It needs no database.

    \b
    Example:
      linkgate schema > claim.schema.json
    """
    print_json(claim_schema())
