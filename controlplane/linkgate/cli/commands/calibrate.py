"""`linkgate calibrate`: run the cycles that are due."""

from dataclasses import asdict

import click

from linkgate.calibration.factors import calibrate
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table, printable
from linkgate.plpython.rules.calibration.scopes import ONE


@click.command("calibrate")
@dsn_option
@json_option
def command(as_json: bool) -> None:
    """Move the factors of the bands that have enough new outcomes.

    \b
    Example:
      linkgate calibrate
    """
    result = calibrate(database())
    if as_json:
        print_json(asdict(result))
        return
    if result.cycles:
        print_table(
            ["scope", "band", "outcomes", "before", "after", "move", "note"],
            (
                [
                    cycle["scope"],
                    f"{cycle['band']}-{cycle['top']}",
                    cycle["n"],
                    f"{cycle['before'] / ONE:.4f}",
                    f"{cycle['factor'] / ONE:.4f}",
                    cycle["move"] + (" (correction)" if cycle["cause"] == "correction" else ""),
                    f"limited by {cycle['limited_by']}" if "limited_by" in cycle else "",
                ]
                for cycle in result.cycles
            ),
        )
    for flood in result.anomalies:
        click.echo(
            f"volume_anomaly: {flood['count']:,} outcomes in an hour for band {flood['band']} of "
            f"{printable(flood['scope'])}. Its factor cannot rise for 24 hours."
        )
    click.echo(f"New outcomes: {result.admitted:,}. Cycles: {len(result.cycles):,}.")
