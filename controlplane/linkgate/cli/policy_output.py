"""How the policy commands show changes and deploys."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import click

from linkgate.cli.output import print_json, print_table, printable
from linkgate.lifecycle.install import Installed
from linkgate.plpython.rules.policy.changes import Change
from linkgate.policy.backtest import Backtest
from linkgate.policy.deploy import Deployed
from linkgate.policy.plan import Conflicts, Plan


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


def starter_lines(result: Installed) -> list[str]:
    if not result.starter:
        return []
    added = ", ".join(result.starter.added)
    return [f"Added to the policy: {added}."] * bool(added) + [
        f"Left out {table}, which a policy removed. To guard it, deploy a policy that lists it."
        for table in result.starter.left_out
    ]


def audit_lines(result: Installed | Deployed) -> list[str]:
    return [f"Warning: {result.audit_warning}"] if result.audit_warning else []


def warn_of_audit(result: Installed | Deployed) -> None:
    for line in audit_lines(result):
        click.echo(printable(line), err=True)


def print_deployed(result: Deployed, as_json: bool) -> None:
    warn_of_audit(result)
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


def print_plan(plan: Plan, file: str) -> None:
    if not plan.changes:
        click.echo(f"No differences from policy version {plan.replaces}.")
        _print_notes(plan)
        return
    click.echo(f"Changes from version {plan.replaces}:" if plan.replaces else "The first policy:")
    print_changes(plan.changes)
    if plan.factors:
        click.echo("\nFactors:")
        alike = groupby(plan.factors, lambda each: (each.scope, each.before, each.after))
        print_table(
            ["scope", "before", "after", "bands"],
            (
                [
                    scope,
                    "new" if before is None else f"{before:.4f}",
                    f"{after:.4f}",
                    ", ".join(str(each.band) for each in bands),
                ]
                for (scope, before, after), bands in alike
            ),
        )
    _print_backtest("Stored links", plan.stored)
    _print_backtest("Recent attempts", plan.attempts)
    for each in plan.conflicts:
        _print_conflicts(each)
    _print_notes(plan)
    if not plan.obstacles:
        options = f"--replaces {plan.replaces}{' --amend' if plan.amendment else ''}"
        click.echo(f"\nTo deploy: linkgate policy deploy {shlex.quote(file)} {options} -m REASON")


def _print_notes(plan: Plan) -> None:
    for note in plan.notes:
        click.echo(f"\nNote: {printable('. '.join(note.splitlines()))}")


def _print_conflicts(conflicts: Conflicts) -> None:
    table = printable(conflicts.table)
    click.echo(f"\nConflicts in {table}: a stored rival beats {conflicts.links:,} of its links.")
    for each in conflicts.examples:
        click.echo(f"  {printable(each['key'])} loses to {printable(each['rival'])}")
    click.echo(
        f"The deploy removes none. Settle them after it: linkgate reconcile --table "
        f"{shlex.quote(table)}"
    )


def _print_backtest(what: str, result: Backtest) -> None:
    click.echo(f"\n{what}: {result.changed:,} of {result.judged:,} verdicts would change.")
    for shift in result.shifts:
        how = f"{shift.before} -> {shift.after}"
        if shift.before == shift.after:
            how = f"{shift.after}, with another score"
        click.echo(f"  {shift.count:,} in {printable(shift.table)}: {how}")
        for each in shift.examples:
            claimant = "" if each.matcher is None else f" by {printable(each.matcher)}"
            scores = (
                "none" if s is None else str(s) for s in (each.score_before, each.score_after)
            )
            click.echo(
                f"      {printable(each.key)} claimed {each.claimed_score}{claimant}, "
                f"score {' -> '.join(scores)}"
            )
