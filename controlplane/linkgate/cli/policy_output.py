"""How the policy commands show changes and deploys."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from linkgate.cli.output import print_json, printable
from linkgate.plpython.rules.policy_changes import Change
from linkgate.policy.deploy import Deployed


def _value(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def print_changes(changes: Sequence[Change]) -> None:
    for change in changes:
        key = printable(change.key)
        if change.before is None:
            is_entry = isinstance(change.after, dict)
            line = f"+ {key}" if is_entry else f"+ {key} = {_value(change.after)}"
        elif change.after is None:
            line = f"- {key}"
        else:
            line = f"~ {key}: {_value(change.before)} -> {_value(change.after)}"
        if change.amendment:
            line += click.style(f"  [amendment: {printable(change.why)}]", bold=True)
        click.echo(line)


def print_deployed(result: Deployed, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
    elif not result.changed:
        click.echo(f"Nothing changed. Policy version {result.version} stays in force.")
    else:
        if result.version > 1:
            print_changes(result.changes)
        how = " as an amendment" if result.amendment else ""
        click.echo(f"Deployed policy version {result.version}{how}.")
    for table in map(printable, result.to_adopt):
        click.echo(
            f"{table} has rows that readers will not see until they are judged: "
            f"linkgate adopt {shlex.quote(table)}",
            err=True,
        )
