"""`linkgate policy`: the policy as a versioned file."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from functools import cache
from pathlib import Path

import click

from linkgate.cli.options import database, dsn_option, json_option, patience_option
from linkgate.cli.output import print_json, print_table, printable, progress
from linkgate.cli.policy_output import print_changes, print_deployed, print_plan
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.policy import Policy
from linkgate.plpython.rules.policy.changes import changes
from linkgate.policy.deploy import deploy, deploy_script, revert
from linkgate.policy.file import policy_text, read_policy, starter_policy, to_toml
from linkgate.policy.plan import LIMIT, RECENT, plan
from linkgate.policy.versions import history, read_version

_VERSION = click.IntRange(0, 2**31 - 1)
_file_argument = click.argument("file", type=click.Path(path_type=Path), default="policy.toml")


def _deploy_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        dsn_option,
        patience_option,
        click.option(
            "--replaces",
            type=_VERSION,
            metavar="VERSION",
            help="Refuse unless this version (0 for none) is in force.",
        ),
        click.option("--amend", is_flag=True, help="Allow changes that loosen the gate."),
        click.option("-m", "--reason", required=True, help="Why. The lineage keeps it."),
    ):
        function = option(function)
    return function


@click.group("policy")
@dsn_option
def command() -> None:
    """Write, check, plan and deploy the policy, and read its history.

    \b
    Example:
      linkgate policy init policy.toml
      linkgate policy plan policy.toml
      linkgate policy deploy policy.toml -m "Guard the artist links"
    """


@command.command("init")
@_file_argument
def init(file: Path) -> None:
    """Write a commented policy with the defaults to FILE (policy.toml), or with - to stdout.

    \b
    Example:
      linkgate policy init policy.toml
    """
    if str(file) == "-":
        click.echo(starter_policy(), nl=False)
        return
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(starter_policy())
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}. Give the path of a new file.") from None
    click.echo(f"Wrote {file}. Name your tables there, then run `linkgate policy plan`.", err=True)


@command.command("check")
@_file_argument
@json_option
def check(file: Path, as_json: bool) -> None:
    """Find every mistake in FILE (policy.toml), with no database.

    \b
    Example:
      linkgate policy check policy.toml
    """
    try:
        policy = read_policy(file)
    except BadInput as error:
        if as_json:
            lines = str(error).split("\n")
            print_json({"file": file, "valid": False, "mistakes": lines[1:] or lines})
        raise
    if as_json:
        print_json({"file": file, "valid": True, "mistakes": []})
    else:
        click.echo(
            f"{file} is valid. Tables: {len(policy.tables)}. Matchers: {len(policy.matchers)}."
        )


@command.command("plan")
@_file_argument
@click.option(
    "--days",
    type=click.IntRange(0, 36500),
    default=RECENT.days,
    show_default=True,
    help="How far back to look for attempts.",
)
@click.option(
    "--limit",
    type=click.IntRange(0, 2**62),
    default=LIMIT,
    show_default=True,
    metavar="ROWS",
    help="The most links of each table, and the most attempts, to judge. 0 judges all.",
)
@dsn_option
@json_option
def plan_file(file: Path, days: int, limit: int, as_json: bool) -> None:
    """Show what deploying FILE (policy.toml) would change, and backtest it. It writes nothing.

    Exit code 1 means that the deploy would be refused even with --amend.

    \b
    Example:
      linkgate policy plan policy.toml
    """
    policy = read_policy(file)
    with progress("Backtesting") as advance:
        found = plan(
            database(), policy, since=timedelta(days), limit=limit or None, advance=advance
        )
    if as_json:
        print_json(asdict(found))
    else:
        print_plan(found, str(file))
    if found.obstacles:
        raise Refused("\n".join(["this policy cannot be deployed yet", *found.obstacles]))


@command.command("deploy")
@_file_argument
@click.option("--sql", "as_sql", is_flag=True, help="Print a script instead, with no database.")
@_deploy_options
def deploy_file(
    file: Path,
    as_sql: bool,
    reason: str,
    amend: bool,
    replaces: int | None,
    patience: float,
    as_json: bool,
) -> None:
    """Put FILE (policy.toml) in force, in one transaction, for each writer's next statement.

    \b
    Example:
      linkgate policy deploy policy.toml -m "Raise the bar for VERIFIED"
      linkgate policy deploy policy.toml -m "Hold fewer drops" --amend --replaces 7
    """
    policy, source = read_policy(file), policy_text(file)
    if as_sql:
        script = deploy_script(
            policy, reason, source=source, amend=amend, replaces=replaces, patience=patience
        )
        if as_json:
            print_json({"sql": script})
        else:
            click.echo(script, nl=False)
        return
    result = deploy(
        database(), policy, reason, source=source, amend=amend, replaces=replaces, patience=patience
    )
    print_deployed(result, as_json)


@command.command("revert")
@click.argument("version", type=_VERSION)
@_deploy_options
def revert_to(
    version: int, reason: str, amend: bool, replaces: int | None, patience: float, as_json: bool
) -> None:
    """Deploy the policy of an earlier VERSION as a new version. No factor rises.

    \b
    Example:
      linkgate policy revert 6 -m "Version 7 staged too much" --amend
    """
    result = revert(database(), version, reason, amend=amend, replaces=replaces, patience=patience)
    print_deployed(result, as_json)


@command.command("log")
@click.option("-n", "--limit", type=click.IntRange(1, 2**31), help="Show only the latest few.")
@dsn_option
@json_option
def log(limit: int | None, as_json: bool) -> None:
    """List the policy's versions, newest first.

    \b
    Example:
      linkgate policy log -n 5
    """
    versions = history(database(), limit)
    if as_json:
        long = ("document", "source")
        print_json([{k: v for k, v in asdict(each).items() if k not in long} for each in versions])
        return
    print_table(
        ["version", "deployed", "role", "changes", "amendment", "reason"],
        (
            [
                each.version,
                f"{each.deployed_at:%Y-%m-%d %H:%M %Z}",
                each.db_role,
                len(each.changes),
                "yes" if each.amendment else "",
                each.reason,
            ]
            for each in versions
        ),
    )


@command.command("show")
@click.argument("version", type=_VERSION, required=False)
@click.option("--resolved", is_flag=True, help="Write out every default, and leave out comments.")
@dsn_option
@json_option
def show(version: int | None, resolved: bool, as_json: bool) -> None:
    """Print the policy in force, or an earlier VERSION, as a file that can be deployed.

    \b
    Example:
      linkgate policy show > policy.toml
    """
    found = read_version(database(), version)
    if as_json:
        print_json(asdict(found))
        return
    click.echo(
        f"Version {found.version}, deployed {found.deployed_at:%Y-%m-%d %H:%M %Z} "
        f"by {printable(found.db_role)}: {printable(found.reason)}",
        err=True,
    )
    click.echo((to_toml(found.document) if resolved else found.text).encode(), nl=False)


@command.command("diff")
@click.argument("old", required=False)
@click.argument("new", required=False)
@dsn_option
@json_option
def diff(old: str | None, new: str | None, as_json: bool) -> None:
    """Compare two policies, each a version number or a file, and mark the amendments.

    With none given it shows the last deploy. A version alone is compared with the policy in force,
    and the policy in force with a file alone. Two files need no database.

    \b
    Example:
      linkgate policy diff 3 5
      linkgate policy diff policy.toml
    """
    connection = cache(database)

    def policy(name: str | None) -> Policy:
        if name is None or name.isdecimal():
            return read_version(connection(), None if name is None else int(name[:18])).policy
        return read_policy(name)

    if old is None:
        found = read_version(connection()).changes
    elif new is None and not old.isdecimal():
        found = changes(policy(None), policy(old))
    else:
        found = changes(policy(old), policy(new))
    if as_json:
        print_json([asdict(change) for change in found])
    elif found:
        print_changes(found)
    else:
        click.echo("No differences.")
