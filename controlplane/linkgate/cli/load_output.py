"""What `load` and `outcomes` share: their options, their progress and their summary."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import psycopg

from linkgate.cli.output import print_json, print_table, printable, progress
from linkgate.errors import LinkgateError
from linkgate.files import RejectsWriter
from linkgate.files.reader import RowFile
from linkgate.loading.batches import Summary
from linkgate.loading.spool import FAILED

table_option = click.option("--table", required=True, metavar="TABLE", help="The guarded table.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Report, and write nothing.")
rejects_option = click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep each row that did not pass in this file, with its line and reason.",
)

_MEANINGS = {
    "outranked": "a rival is at least as strong, so the claim waits in DB1",
    "conflict": "stronger than a stored rival. `linkgate reconcile` or a reviewer swaps them",
    "confirmed": "a reviewer has confirmed the link, which stays as it is",
    "weaker_claim": "the link keeps another matcher's claim, which is at least as strong",
    "disagreement": "speculative, where another matcher's claim is stored, so a reviewer is asked",
    "rejected": "a reviewer has turned this change down already",
    "unchanged": "its matcher had claimed just this, beside the file's other matchers",
    "known_false": "stored but not published, because its latest outcome is a failure",
}


def load_and_report(
    file: RowFile[Any],
    load: Callable[..., Summary],
    path: Path | None,
    dry_run: bool,
    json: bool,
    next_step: str = "",
) -> None:
    """Exits with 1 on a finding or a failed row. A blocked or held row has not failed.

    `next_step` is told if any outcome was new.
    """
    for note in file.notes:
        click.echo(printable(note), err=True)
    done = 0
    with (
        RejectsWriter(path, file) if path else nullcontext() as rejects,
        progress("Checking" if dry_run else "Loading", file.total) as show,
    ):

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            show(rows)

        try:
            summary = load(dry_run=dry_run, rejects=rejects, advance=advance)
        except (KeyboardInterrupt, psycopg.Error, LinkgateError):
            if done and not dry_run:
                message = f"Stopped after {done:,} of {file.total:,} rows. It is safe to run again."
                click.echo(message, err=True)
            raise
    (_print_json if json else _print_text)(summary, dry_run)
    for line, why in summary.examples:
        click.echo(f"Line {line}: {printable(why[:400])}", err=True)
    if rejects:
        click.echo(f"Rows kept in {path}: {rejects.count:,}.", err=True)
    elif summary.total(FAILED):
        click.echo("To keep every row that did not pass, add --rejects FILE.", err=True)
    if next_step and not dry_run and summary.total("recorded") + summary.total("corrected"):
        click.echo(printable(next_step), err=True)
    if summary.finding:
        click.echo(printable(summary.finding), err=True)
    if summary.finding or summary.total(FAILED):
        click.get_current_context().exit(1)


def _ordered(summary: Summary) -> list[tuple[str, str, int]]:
    rows = [(status, reason, count) for (status, reason), count in summary.counts.items() if count]
    return sorted(rows, key=lambda row: (row[0] != "passed", row[0], -row[2], row[1]))


def _print_json(summary: Summary, dry_run: bool) -> None:
    results = [
        {"status": status, "reason": reason or None, "rows": count}
        for status, reason, count in _ordered(summary)
    ]
    whole = {"rows": summary.rows, "dry_run": dry_run, "results": results, "flags": summary.flags}
    if summary.withdrawn is not None:
        whole["withdrawn"] = [each._asdict() for each in summary.withdrawn]
    if summary.decisions:
        whole["decisions"] = summary.decisions
    print_json(whole)


def _print_text(summary: Summary, dry_run: bool) -> None:
    flags = ", ".join(f"{count:,} {flag}" for flag, count in sorted(summary.flags.items()))
    if rows := _ordered(summary):
        print_table(
            ["status", "rows", "reason"],
            ([status, f"{count:,}", reason or flags] for status, reason, count in rows),
        )
    for name in dict.fromkeys([*summary.flags, *(reason for _, reason, _ in rows)]):
        if name in _MEANINGS:
            click.echo(f"{name}: {_MEANINGS[name]}.")
    if decided := ", ".join(f"{n:,} {name}" for name, n in sorted(summary.decisions.items())):
        click.echo(f"Links: {decided}.")
    for matcher, links, queued in summary.withdrawn or ():
        who = "the unnamed matcher" if matcher is None else printable(matcher)
        then = f", of which {queued:,} are stored until `linkgate reconcile`" if queued else ""
        click.echo(f"Links withdrawn by {who}: {links:,}{then}.")
    click.echo(f"Rows: {summary.rows:,}." + " This was a dry run: nothing was written." * dry_run)
