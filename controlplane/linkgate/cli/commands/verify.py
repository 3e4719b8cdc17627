"""`linkgate verify`."""

from dataclasses import asdict
from pathlib import Path

import click

from linkgate.audit.checkpoints import read_checkpoint, read_checkpoints
from linkgate.audit.notes import PublicKey
from linkgate.audit.verify import Verification, verify, verify_file
from linkgate.cli.audit_options import PATH, archive_option, public_key_option, required_key
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable, progress
from linkgate.errors import Refused

_MAX_PRINTED = 20


@click.command("verify")
@click.option("--file", type=PATH, help="Check this export, with no database.")
@click.option(
    "--checkpoint",
    "checkpoint_paths",
    type=PATH,
    multiple=True,
    help="A checkpoint that the log must extend, or a folder of them. Repeatable.",
)
@click.option(
    "--since",
    type=PATH,
    help="Go on from this checkpoint, or a folder's latest, which an earlier run verified.",
)
@archive_option
@public_key_option
@dsn_option
@json_option
def command(
    file: Path | None,
    checkpoint_paths: tuple[Path, ...],
    since: Path | None,
    archives: tuple[Path, ...],
    public_key: PublicKey | None,
    as_json: bool,
) -> None:
    """Check every hash, seal, factor, score, audit row and stored link. Exits 1 on a problem.

    It only reads, as linkgate_auditor, and works on a standby.

    \b
    Example:
      linkgate verify --checkpoint checkpoints --public-key audit.key.pub
      linkgate verify --file lineage.jsonl.gz
    """
    if file and since:
        raise click.UsageError("An export is always read whole. Use --checkpoint, not --since.")
    if archives and since:
        raise click.UsageError("--since reads no archived event. Use --checkpoint with --archive.")
    checkpoints = [
        each
        for path in checkpoint_paths
        for each in read_checkpoints(path, required_key(public_key))
    ]
    if file:
        result = verify_file(file, checkpoints, progress, archives)
    else:
        start = read_checkpoint(since, required_key(public_key)) if since else None
        result = verify(database(), checkpoints, start, progress, archives)
    if as_json:
        print_json({"ok": result.ok, **asdict(result)})
    else:
        _print(result, with_links=not file)
    if not result.ok:
        click.get_current_context().exit(Refused.exit_code)


def _print(result: Verification, with_links: bool) -> None:
    if result.ok:
        click.echo("Verified: no problems.")
    else:
        plural = "s. The first may be the cause of the rest" if result.problem_count > 1 else ""
        click.echo(f"FAILED: {result.problem_count:,} problem{plural}.")
        # Checkpoints come late in the list, and say what nothing else can.
        shown = [
            problem
            for place, problem in enumerate(result.problems)
            if place < _MAX_PRINTED or problem.check == "checkpoint"
        ]
        for problem in shown:
            click.echo(f"  {printable(problem)}")
        if len(shown) < result.problem_count:
            click.echo(f"  and {result.problem_count - len(shown):,} more")
    links = f", {result.links:,} stored links" if with_links else ""
    click.echo(
        f"Checked {result.events:,} events, {result.scores:,} scores, {result.factors:,} factors, "
        f"{result.audit_rows:,} audit rows{links}, {result.seals:,} seals and "
        f"{result.checkpoints:,} checkpoints."
    )
    click.echo(f"The tree has {result.tree_size:,} events; {result.unsealed:,} wait to be sealed.")
    for certificate in result.certificates:
        click.echo(printable(certificate.sentence))
    if result.erasures:
        click.echo(
            f"{result.erasures:,} recorded erasures account for {result.erased:,} erased and "
            f"{result.redacted:,} redacted events."
        )
    if result.archived:
        click.echo(
            f"{result.archived:,} events are archived, of which {result.restored:,} were read back."
        )
    for note in result.notes:
        click.echo(f"Note: {printable(note)}")
    if not result.checkpoints:
        click.echo("Note: Only --checkpoint can show a cut-off tail or a consistent rewrite.")
