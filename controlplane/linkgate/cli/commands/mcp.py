"""`linkgate mcp`."""

from importlib.util import find_spec

import click

from linkgate.agents.desk import Desk
from linkgate.cli.options import dsn_option, given_dsn
from linkgate.database import connect
from linkgate.database.tables import describe
from linkgate.errors import BadInput
from linkgate.plpython.rules.claims import MAX_NAME_LENGTH


@click.command("mcp")
@click.option("--table", required=True, help="The guarded table that the agent writes to.")
@click.option("--matcher", metavar="NAME", required=True, help="The name that its claims carry.")
@dsn_option
def command(table: str, matcher: str) -> None:
    """Serve the gate to an AI agent over MCP, on standard input and output.

    Connect as a plain writer of the table. The agent can check, submit, find and explain links. It
    cannot review, record outcomes or change the policy. Needs the mcp extra.

    \b
    Example:
      linkgate mcp --table db2.entity_links --matcher agent
    """
    if not find_spec("mcp"):
        raise BadInput(
            "This needs the mcp extra. From the linkgate checkout, run: pip install '.[mcp]'"
        )
    if not matcher.strip() or len(matcher) > MAX_NAME_LENGTH:
        raise click.UsageError(f"--matcher needs a name of 1 to {MAX_NAME_LENGTH} characters.")
    with connect(given_dsn()) as connection:
        guarded = describe(connection, table)
        # This also refuses a role that may not write, or not under this name.
        if not Desk(connection, guarded, matcher).my_calibration()["declared"]:
            click.echo(
                f"The policy does not declare the matcher {matcher}, so it shares a history with "
                "every other undeclared name. `linkgate policy init` shows how to declare it.",
                err=True,
            )
    from linkgate.agents.server import serve

    serve(given_dsn(), guarded, matcher)
