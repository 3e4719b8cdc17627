"""`linkgate seal`."""

from dataclasses import asdict

import click

from linkgate.audit.sealing import seal
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, progress
from linkgate.database.space import reclaim


@click.command("seal")
@dsn_option
@json_option
def command(as_json: bool) -> None:
    """Append committed events to the Merkle tree. Writers never wait for it.

    \b
    Example:
      linkgate seal
    """
    connection = database()
    with progress("Sealing") as advance:
        sealed = seal(connection, advance)
        reclaim(connection, sealed.events)
    if as_json:
        print_json(asdict(sealed))
    else:
        click.echo(f"Sealed {sealed.events:,} events. The tree has {sealed.tree_size:,}.")
        click.echo(f"Root: {sealed.root}")
