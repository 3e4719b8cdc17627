"""`linkgate shards`: one control plane for several gated databases."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import click

from linkgate.cli.options import json_option, patience_option
from linkgate.cli.output import print_json, printable, progress
from linkgate.cli.policy_output import audit_lines, print_changes, starter_lines
from linkgate.cli.shard_options import open_fleet
from linkgate.database import connect
from linkgate.errors import LinkgateError, Refused
from linkgate.lifecycle.install import Installed
from linkgate.policy.deploy import Deployed
from linkgate.policy.file import policy_text, read_policy
from linkgate.sharding import coordinator, oversight, rollout, sharing
from linkgate.sharding.fleet import Attempt
from linkgate.sharding.shard_list import read_shards

T = TypeVar("T")

_PROBLEMS_SHOWN = 10
_list_option = click.option(
    "--shards",
    "path",
    type=click.Path(path_type=Path),
    default="shards.toml",
    show_default=True,
    metavar="FILE",
    help="The list of shards.",
)


def _report(
    attempts: Sequence[Attempt[T]],
    as_json: bool,
    lines: Callable[[T], Sequence[str]],
    is_sound: Callable[[T], bool] = lambda _: True,
) -> None:
    """Exits with 1 for a finding or a partial result. If every shard failed, with their code."""
    entries: list[dict[str, Any]] = []
    width = max(len(each.shard.name) for each in attempts)
    for each in attempts:
        value: Any = each.value
        ok = value is not None and is_sound(value)
        members = {"error": str(each.error)} if each.error else asdict(value)
        entries.append({"shard": each.shard.name, "ok": ok, **members})
        if not as_json:
            text = f"FAILED: {each.error}".split("\n") if each.error else lines(value)
            for place, line in enumerate(text):
                click.echo(f"{'' if place else each.shard.name:{width}}  {printable(line)}")
    if as_json:
        print_json(entries)
    if failed := [entry["shard"] for entry in entries if not entry["ok"]]:
        error = LinkgateError(
            f"{len(failed)} of {len(entries)} shards need attention: {', '.join(failed)}. "
            "Then run this again, which goes on from where each shard stands."
        )
        codes = [each.error.exit_code if each.error else Refused.exit_code for each in attempts]
        error.exit_code = min(codes)
        raise error


@click.group("shards")
def command() -> None:
    """Run the gate on several databases that each hold a hash partition of the links.

    \b
    Example:
      linkgate shards install --starter
      linkgate shards keygen >> policy.toml
      linkgate shards deploy policy.toml -m "Share outcomes" --amend
    """


@command.command()
@click.option("--starter", is_flag=True, help="Also create and guard three tables in schema db2.")
@click.option("--audit-role", metavar="ROLE", help="The login that durable audit connects as.")
@_list_option
@json_option
def install(starter: bool, audit_role: str | None, path: Path, as_json: bool) -> None:
    """Install or upgrade the gate on each shard, and tie it to its remainder. Needs a superuser.

    \b
    Example:
      linkgate shards install --starter
    """

    def lines(result: Installed) -> list[str]:
        state = "installed" if result.code_changed else "already installed"
        return [
            f"{state}, code {result.code_hash[:12]}",
            *(f"Repaired: {each}" for each in result.repairs),
            *starter_lines(result),
            *audit_lines(result),
        ]

    _report(rollout.install_shards(open_fleet(path), starter, audit_role), as_json, lines)


@command.command()
@_list_option
@json_option
def keygen(path: Path, as_json: bool) -> None:
    """Make each shard's signing key, unless it exists, and print the section for the policy.

    \b
    Example:
      linkgate shards keygen >> policy.toml
    """
    public_keys = sharing.create_keys(read_shards(path))
    if as_json:
        print_json(public_keys)
    else:
        click.echo(f"\n{sharing.policy_section(public_keys)}", nl=False)


@command.command()
@click.argument("file", type=click.Path(path_type=Path), default="policy.toml")
@click.option("-m", "--reason", required=True, help="Why. Each lineage keeps it.")
@click.option("--amend", is_flag=True, help="Allow changes that loosen the gate.")
@click.option("--dry-run", is_flag=True, help="Report, and change nothing.")
@patience_option
@_list_option
@json_option
def deploy(
    file: Path, reason: str, amend: bool, dry_run: bool, patience: float, path: Path, as_json: bool
) -> None:
    """Put FILE (policy.toml) in force on every shard. Run it again to finish a partial rollout.

    If any shard would refuse the policy, none is changed. One that is down holds up no other.

    \b
    Example:
      linkgate shards deploy policy.toml -m "Raise the bar for VERIFIED"
    """
    attempts = rollout.roll_out(
        open_fleet(path),
        read_policy(file),
        reason,
        source=policy_text(file),
        amend=amend,
        dry_run=dry_run,
        patience=patience,
    )

    def lines(result: Deployed) -> list[str]:
        verb = "would deploy" if dry_run else "deployed"
        return [
            f"{verb if result.changed else 'already has it, as'} version {result.version}",
            *(f"has rows to judge: linkgate adopt {shlex.quote(t)}" for t in result.to_adopt),
            *audit_lines(result),
        ]

    changed = next((each.value for each in attempts if each.value and each.value.changed), None)
    if changed and changed.version > 1 and not as_json:
        print_changes(changed.changes)
    _report(attempts, as_json, lines)


@command.command()
@_list_option
@json_option
def share(path: Path, as_json: bool) -> None:
    """Give each shard the others' new outcomes, and calibrate. Run it on a schedule.

    \b
    Example:
      linkgate shards share
    """

    def lines(result: sharing.Received) -> list[str]:
        return [
            f"outcomes imported: {result.outcomes:,}, cycles: {result.cycles:,}",
            *(
                f"FAILED to import from {name}: {' '.join(str(error).split())}"
                for name, error in result.missed.items()
            ),
        ]

    _report(sharing.share(open_fleet(path)), as_json, lines, lambda result: not result.missed)


@command.command()
@_list_option
@json_option
def status(path: Path, as_json: bool) -> None:
    """Show each shard's state. Exits 1 on drift, a partial rollout or a shard that is down.

    \b
    Example:
      linkgate shards status
    """

    def lines(result: oversight.ShardStatus) -> list[str]:
        found = result.status
        policy = f"policy {found.policy_version} ({(result.policy_digest or '')[:12]})"
        return [
            f"{policy if found.policy_version else 'no policy'}, code {result.code_hash[:12]}, "
            f"unsealed events: {found.unsealed_events}, open reviews: {found.review_open}",
            *(f"PROBLEM: {each}" for each in result.problems),
            *(f"Warning: {each}" for each in result.warnings),
        ]

    attempts = oversight.compare(open_fleet(path, writes=False))
    _report(attempts, as_json, lines, lambda result: not result.problems)


@command.command()
@_list_option
@json_option
def verify(path: Path, as_json: bool) -> None:
    """Verify each shard, against its checkpoints if the list names them, and look for stray links.

    \b
    Example:
      linkgate shards verify
    """

    def lines(result: oversight.ShardVerification) -> list[str]:
        found = result.verification
        hidden = found.problem_count - _PROBLEMS_SHOWN
        return [
            f"{'verified' if result.ok else 'FAILED'}: {found.events:,} events, "
            f"{found.links:,} stored links, {found.checkpoints:,} checkpoints",
            *map(str, found.problems[:_PROBLEMS_SHOWN]),
            *([f"and {hidden:,} more, which `linkgate verify` shows"] if hidden > 0 else []),
            *(f"{table} holds links of another shard: {n:,}" for table, n in result.strays.items()),
            *(f"Note: {note}" for note in found.notes),
        ]

    attempts = oversight.verify_shards(open_fleet(path, writes=False), progress)
    _report(attempts, as_json, lines, lambda result: result.ok)


@command.command("coordinator")
@click.option("--apply", "dsn", metavar="DSN", help="Run it in this database, and print nothing.")
@_list_option
@json_option
def coordinator_ddl(dsn: str | None, path: Path, as_json: bool) -> None:
    """Print the SQL that shows each guarded table's shards as one table, over postgres_fdw.

    It holds no login: give each role that uses the coordinator its own user mappings.

    \b
    Example:
      linkgate shards coordinator > coordinator.sql
      linkgate shards coordinator --apply "host=hub dbname=links"
    """
    if dsn is not None and not dsn.strip():
        raise click.UsageError("--apply is blank. Give the coordinator's connection string.")
    fleet = open_fleet(path)
    planned = coordinator.plan(fleet)
    if dsn:
        with connect(dsn) as connection:
            planned.apply(connection)
    servers = [coordinator.server_name(shard) for shard in fleet.shards]
    if as_json:
        print_json({"sql": planned.script, "applied": bool(dsn), "notes": planned.notes})
        return
    if not dsn:
        click.echo(planned.script, nl=False)
    for note in planned.notes:
        click.echo(printable(note), err=True)
    click.echo(f"Each role needs a CREATE USER MAPPING for {', '.join(servers)}.", err=True)
