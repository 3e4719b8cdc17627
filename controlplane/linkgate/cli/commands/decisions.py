"""`linkgate decisions`: what became of one run's claims."""

from dataclasses import asdict

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table
from linkgate.client import run_summary
from linkgate.database import records

_WITH_REASON = """
    SELECT * FROM linkgate.run_decisions(%s, %s::timestamptz)
    WHERE coalesce(reason, 'passed') = %s ORDER BY event_id"""
_COLUMNS = ["event_id", "link_table", "link_key", "matcher", "claimed_score", "score"]


@click.command("decisions")
@click.option("--run", required=True, metavar="LABEL", help="The run's label.")
@click.option("--since", metavar="TIME", help="Leave out earlier uses of the label.")
@click.option("--reason", help="List the decisions with this reason, or those that `passed`.")
@dsn_option
@json_option
def command(run: str, since: str | None, reason: str | None, as_json: bool) -> None:
    """Count a labelled run's decisions by reason.

    A run is labelled by `load --run` or SET linkgate.run. A plain writer sees its own runs. A
    passing claim that is repeated unchanged leaves no decision, and so is not counted.

    \b
    Example:
      linkgate decisions --run nightly-2026-03-04 --reason score_drop
    """
    if reason:
        rows = records(database(), _WITH_REASON, [run, since, reason])
        columns = _COLUMNS
    else:
        rows = [asdict(each) for each in run_summary(database(), run, since=since)]
        columns = ["link_table", "status", "held", "reason", "decisions"]
    if as_json:
        print_json(rows)
    elif rows:
        rows = [row | {"held": "held" * row["held"]} for row in rows]
        print_table(columns, ([row[name] for name in columns] for row in rows))
    else:
        click.echo("No such decisions. A claim that passes again unchanged leaves none.")
