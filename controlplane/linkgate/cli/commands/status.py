"""`linkgate status`: drift and lag."""

from dataclasses import asdict
from pathlib import Path

import click

from linkgate.audit.checkpoint_lag import MAX_LAG, add_checkpoint_lag
from linkgate.cli.audit_options import PATH
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table, printable
from linkgate.lifecycle.prometheus import exposition
from linkgate.lifecycle.status import Status, TableStatus, status

_PUBLISHED = {
    "links": "published",
    "known_false": "known false",
    "conflicts": "conflicts",
    "entity_conflicts": "entity conflicts",
}


@click.command("status")
@click.option("--prometheus", is_flag=True, help="Print the figures in Prometheus text format.")
@click.option(
    "--checkpoint",
    type=PATH,
    envvar="LINKGATE_CHECKPOINT_DIR",
    help="The folder of checkpoints, to report their lag. Default: LINKGATE_CHECKPOINT_DIR.",
)
@click.option(
    "--max-checkpoint-lag",
    type=click.FloatRange(0),
    default=MAX_LAG,
    show_default=True,
    metavar="SECONDS",
    help="Warn when an event has waited longer than this for a checkpoint.",
)
@dsn_option
@json_option
def command(
    prometheus: bool, checkpoint: Path | None, max_checkpoint_lag: float, as_json: bool
) -> None:
    """Compare the live gate with what was deployed, and report lag.

    Exits 1 on drift, which `linkgate install` repairs. It only reads, so an auditor can run it,
    also on a standby.

    \b
    Example:
      linkgate status --checkpoint checkpoints --prometheus > linkgate.prom
    """
    if prometheus and as_json:
        raise click.UsageError("Choose --json or --prometheus, not both.")
    connection = database()
    found = status(connection)
    if checkpoint:
        add_checkpoint_lag(found, connection, checkpoint, max_checkpoint_lag)
    if prometheus:
        click.echo(exposition(found), nl=False)
    elif as_json:
        print_json(asdict(found))
    else:
        _print(found, checkpoint is not None)
    if found.drift:
        click.get_current_context().exit(1)


def _row(table: TableStatus) -> list[object]:
    figures = (table.published and getattr(table.published, name) for name in _PUBLISHED)
    return [table.name, table.state, table.unadopted, *figures]


def _print(found: Status, has_checkpoints: bool) -> None:
    def lag(count: int | None, what: str, seconds: float | None) -> str:
        if count is None:
            return "unknown"
        return f"{count:,} {what}" + (f", the oldest for {seconds:,.0f} s" if count else "")

    unsigned = lag(found.unsigned_events, "events unsigned", found.checkpoint_lag_seconds)
    print_table(
        ["linkgate", printable(found.installed_package) + (" (standby)" if found.standby else "")],
        [
            ["policy", f"version {found.policy_version}" if found.policy_version else "none"],
            ["audit", found.audit or "none"],
            ["seals", lag(found.unsealed_events, "events waiting", found.seal_lag_seconds)],
            ["checkpoints", unsigned if has_checkpoints else "not checked: give --checkpoint"],
            [
                "calibration",
                lag(found.calibration_waiting, "outcomes due", found.calibration_lag_seconds),
            ],
            ["review", lag(found.review_open, "items open", found.review_oldest_seconds)],
        ],
    )
    if found.tables:
        click.echo()
        print_table(
            ["table", "state", "unadopted rows", *_PUBLISHED.values()], map(_row, found.tables)
        )
    for each in found.certificates:
        since = f"\n{each.since.sentence}" if each.since else ""
        click.echo(f"\n{printable(each.certificate.sentence)}{since}")
    click.echo()
    for warning in found.warnings:
        click.echo(f"Warning: {printable(warning)}")
    for drift in found.drift:
        click.echo(f"Drift: {printable(drift)}")
    if not found.drift:
        click.echo("No drift.")
    elif found.subscriber:
        click.echo("This is a logical copy, which gets no DDL. Make the copy again.")
    else:
        click.echo("Run `linkgate install` to repair it.")
