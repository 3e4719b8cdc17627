"""`linkgate archive`."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click

from linkgate.cli.audit_options import PATH
from linkgate.cli.options import database, dsn_option, json_option, patience_option
from linkgate.cli.output import print_json, printable, progress
from linkgate.retention.archive import archive


def _time(_context: click.Context, _parameter: click.Parameter, given: str) -> datetime:
    try:
        time = datetime.fromisoformat(given.strip())
    except ValueError:
        raise click.BadParameter("Write it as 2026-01-31 or 2026-01-31T09:00:00Z.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@click.command("archive")
@click.option(
    "--before",
    metavar="DATE",
    required=True,
    callback=_time,
    help="Free what had been superseded by this ISO date or time. UTC, unless it has a zone.",
)
@click.option("-o", "--output", "folder", metavar="DIR", type=PATH, required=True, help="Where to.")
@click.option("-m", "--note", default="Archived", show_default=True, help="The lineage keeps it.")
@click.option("--dry-run", is_flag=True, help="Only count what would be freed.")
@patience_option
@dsn_option
@json_option
def command(
    before: datetime, folder: Path, note: str, dry_run: bool, patience: float, as_json: bool
) -> None:
    """Export the lineage, verify the file, and free the old events that nothing needs.

    Their hashes stay, so `verify` passes against earlier checkpoints. Keep every file in DIR:
    `verify --archive DIR` checks their content too.

    \b
    Example:
      linkgate archive --before 2026-01-01 -o archive --dry-run
      linkgate archive --before 2026-01-01 -o archive -m "Yearly"
    """
    result = archive(database(), before, folder, note, dry_run, patience, progress)
    if as_json:
        print_json(asdict(result))
        return
    if result.file:
        click.echo(f"Wrote and verified {printable(result.file)}. Keep it: it is the only copy.")
    if not result.events:
        click.echo("Every event from before then is archived already, or still needed.")
        return
    click.echo(
        f"{'Would free' if dry_run else 'Freed'} {result.events:,} events and "
        f"{result.audit_rows:,} audit rows, which held {result.bytes / 1e6:,.1f} MB."
    )
    if not dry_run:
        click.echo("After a VACUUM new events use that space. VACUUM FULL gives it back.")
