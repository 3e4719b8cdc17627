"""`linkgate assess`: how far some evidence can be trusted."""

import os
from pathlib import Path
from typing import Any

import click

from linkgate.cli.options import database, dsn_option, given_dsn, json_option
from linkgate.cli.output import print_json, print_table, printable
from linkgate.client.assessment import assess, read_evidence
from linkgate.database import Connection
from linkgate.plpython.rules.evidence.levels import ACTIONS
from linkgate.plpython.rules.policy import Policy, parse
from linkgate.policy.file import read_policy

_NAME_A_DATABASE = ("LINKGATE_DSN", "PGHOST", "PGDATABASE", "PGSERVICE")


def _judge(policy: Path | None) -> Connection | Policy:
    if policy:
        return read_policy(policy)
    if given_dsn() is not None or any(map(os.environ.get, _NAME_A_DATABASE)):
        return database()
    click.echo("No database or --policy was given, so the default policy applies.", err=True)
    return parse({})


def _print(found: dict[str, Any], stakes: str) -> None:
    click.echo(printable(found["wording"]))
    click.echo(f"Level: {found['level']}. At {stakes} stakes: {found['action']}.")
    if found["signals"]:
        click.echo()
        print_table(
            ["signal", "level", "corroborates"],
            (
                [
                    each["name"],
                    each["level"],
                    "yes" if each["counted"] else f"no: {each['why_not']}",
                ]
                for each in found["signals"]
            ),
        )
    notes = [
        *(f"Error: {error}" for error in found.get("errors", ())),
        *(f"Trap: {trap['message']}" for trap in found["traps"]),
        *(f"Next: {step}" for step in found["to_earn"]),
    ]
    if notes:
        click.echo("\n".join(["", *map(printable, notes)]))


@click.command("assess")
@click.argument("evidence")
@click.option(
    "--stakes",
    type=click.Choice(list(ACTIONS)),
    help="Default: those of --matcher's class, else moderate.",
)
@click.option("--matcher", metavar="NAME", help="Weigh it as this matcher's. Default: the claim's.")
@click.option("--score", type=click.IntRange(0, 100), help="The score that would be claimed.")
@click.option(
    "--policy",
    type=click.Path(path_type=Path),
    help="Use this policy file and no database. Default: the database's, if one is named.",
)
@dsn_option
@json_option
def command(
    evidence: str,
    stakes: str | None,
    matcher: str | None,
    score: int | None,
    policy: Path | None,
    as_json: bool,
) -> None:
    """Say how far EVIDENCE can be trusted, what looks like a trap, and what would improve it.

    EVIDENCE is a JSON array of signals or a whole claim: as text, in a file, or - for standard
    input. The exit code is 2 if it is not valid.

    \b
    Example:
      linkgate assess '[{"signal_name": "name", "weight": 1, "source": "model_knowledge"}]'
    """
    text, claimed, claimant = read_evidence(evidence)
    stakes = stakes or (None if matcher else "moderate")
    score = claimed if score is None else score
    found = assess(_judge(policy), text, stakes, score, matcher or claimant)
    if as_json:
        print_json(found)
    else:
        _print(found, stakes or found["stakes"])
    if found.get("errors"):
        click.get_current_context().exit(2)
