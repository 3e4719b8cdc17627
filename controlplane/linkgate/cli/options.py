"""Options that many commands share."""

import click

from linkgate.database import Connection, connect
from linkgate.database.transactions import PATIENCE

_DSN = "linkgate.dsn"


def _remember_dsn(context: click.Context, _parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[_DSN] = value


dsn_option = click.option(
    "--dsn",
    metavar="DSN",
    expose_value=False,
    callback=_remember_dsn,
    help="The database. Default: LINKGATE_DSN, else libpq's environment.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
patience_option = click.option(
    "--patience",
    type=click.FloatRange(0, 86400),
    default=PATIENCE,
    show_default=True,
    metavar="SECONDS",
    help="How long to keep trying for a lock.",
)


def given_dsn() -> str | None:
    """The innermost --dsn, which may stand before or after the subcommand."""
    dsn: str | None = click.get_current_context().meta.get(_DSN)
    return dsn


def database() -> Connection:
    """A connection that closes when the command ends."""
    return click.get_current_context().with_resource(connect(given_dsn()))
