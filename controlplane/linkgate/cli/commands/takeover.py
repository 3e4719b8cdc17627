"""`linkgate takeover`."""

from dataclasses import asdict

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.lifecycle.takeover import take_over


@click.command("takeover")
@dsn_option
@json_option
def command(as_json: bool) -> None:
    """Make a promoted copy fit to take writes, so that no event id is ever used twice.

    Run it as a superuser on a former logical subscriber, or after a failover that may have lost
    data. It also catches up the guarded tables' own sequences, and proves durable audit.

    \b
    Example:
      linkgate takeover --dsn "host=copy dbname=links"
    """
    result = take_over(database())
    if as_json:
        print_json(asdict(result))
        return
    click.echo(f"Event ids go on from {result.next_event_id}.")
    for name, value in result.sequences.items():
        click.echo(f"Sequence {printable(name)} now stands at {value}.")
    if result.audit_problem:
        problem = printable(result.audit_problem)
        click.echo(f"Warning: durable audit does not work here: {problem}", err=True)
    click.echo("Next: `linkgate verify --checkpoint`.", err=True)
