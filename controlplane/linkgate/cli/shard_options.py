"""The list of shards, as commands take it."""

from pathlib import Path

import click

from linkgate.cli.options import given_dsn
from linkgate.sharding.fleet import Fleet
from linkgate.sharding.shard_list import read_shards

shards_option = click.option(
    "--shards",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Send each row to its shard in this list, in place of one database.",
)


def open_fleet(path: Path, writes: bool = True) -> Fleet:
    """Its connections close when the command ends."""
    if given_dsn() is not None:
        raise click.UsageError("The list of shards names the databases. Leave out --dsn.")
    fleet = Fleet(read_shards(path), writes)
    click.get_current_context().call_on_close(fleet.close)
    return fleet
