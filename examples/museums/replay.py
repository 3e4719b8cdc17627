"""Replays a file of claims and a file of outcomes through the gate, and scores the verdicts."""

import json
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import click
from psycopg.types.json import Jsonb

import linkgate
from linkgate.calibration.factors import calibrate
from linkgate.cli.output import print_json, progress
from linkgate.database import connect, scalar
from linkgate.errors import LinkgateError
from linkgate.files import Unreadable, read_claims, read_outcomes
from linkgate.files.rows import Skipped
from linkgate.lifecycle.install import install
from linkgate.policy.deploy import deploy
from linkgate.policy.file import read_policy
from linkgate.server import temporary_server

TABLE = "db2.entity_links"
KEY = ("source_id", "target_id")
VALUES = {"success": 1.0, "partial": 0.5, "failure": 0.0}
BINS = 10
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def rows_of(file):
    """A figure from part of a file would mislead, so an unreadable row stops the replay."""
    with file:
        for row in file:
            if isinstance(row, Unreadable):
                raise click.ClickException(f"{file.name}, line {row.line}: {row.reason}.")
            if not isinstance(row, Skipped):
                yield row


def key_of(fields):
    return tuple(fields[name] for name in KEY)


def as_link(claim):
    link = claim.fields | {"last_reviewed": datetime.now(UTC), "requires_review": False}
    return link | {"evidence": json.loads(link.get("evidence", "null"))}


def replay(connection, claims, words, batch_size, calibrating):
    """Yields a report for each claim. A batch is judged before its outcomes are known."""
    with progress("Replaying", len(claims)) as advance:
        for start in range(0, len(claims), batch_size):
            batch = claims[start : start + batch_size]
            yield from linkgate.submit_many(connection, TABLE, map(as_link, batch))
            if calibrating:
                outcomes = [
                    {"key": dict(zip(KEY, key, strict=True)), "outcome": words[key]}
                    for key in (key_of(claim.fields) for claim in batch)
                    if key in words
                ]
                query = "SELECT linkgate.record_outcomes(%s, %s)"
                connection.execute(query, [TABLE, Jsonb(outcomes)])
                calibrate(connection)
            advance(len(batch))


def figures(scored):
    """`scored` has a report and an outcome's value for each claim."""
    gaps = defaultdict(float)
    for report, value in scored:
        score = report.score or 0  # an invalid claim has none
        gaps[min(score * BINS // 100, BINS - 1)] += score / 100 - value
    true = [report.passed for report, value in scored if value == 1]
    false = [report.passed for report, value in scored if value == 0]
    return {
        "scored": len(scored),
        "false_links": len(false),
        "false_let_in": sum(false),
        "true_links": len(true),
        "true_let_in": sum(true),
        "ece": round(sum(map(abs, gaps.values())) / len(scored), 4),
    }


def measure(claims_path, outcomes_path, policy_path, batch_size, calibrating, dsn):
    policy = read_policy(policy_path)
    claims = list(rows_of(read_claims(claims_path, KEY)))
    words = {key_of(row.key): row.outcome for row in rows_of(read_outcomes(outcomes_path, KEY))}
    if unknown := sorted(word for word in set(words.values()) if not policy.outcome_of(word)):
        raise click.ClickException(f"Add {unknown[0]!r} under [outcomes] in the policy.")
    values = [VALUES.get(policy.outcome_of(words.get(key_of(c.fields), ""))) for c in claims]
    half = len(claims) // 2
    if all(value is None for value in values[half:]):
        raise click.ClickException("No claim in the second half has an outcome. Check the keys.")
    with ExitStack() as stack:
        connection = stack.enter_context(
            connect(dsn or stack.enter_context(temporary_server()).dsn())
        )
        if scalar(connection, "SELECT to_regnamespace('linkgate') IS NOT NULL"):
            raise click.ClickException("That database has linkgate in it. Give an empty one.")
        install(connection, starter=True)
        deploy(connection, policy, "Replay", amend=True)
        reports = list(replay(connection, claims, words, batch_size, calibrating))
    pairs = zip(reports[half:], values[half:], strict=True)
    return figures([(report, value) for report, value in pairs if value is not None])


@click.command()
@click.argument("claims", type=FILE)
@click.argument("outcomes", type=FILE)
@click.option("--policy", type=FILE, default=Path(__file__).with_name("policy.toml"))
@click.option("--batch", type=click.IntRange(1), default=250, show_default=True)
@click.option(
    "--calibration/--no-calibration", default=True, help="Without it, only the rules act."
)
@click.option("--dsn", help="An empty database to use. Default: a throwaway embedded server.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(claims, outcomes, policy, batch, calibration, dsn, as_json):
    """Write CLAIMS a batch at a time, recording OUTCOMES and calibrating after each."""
    try:
        found = measure(claims, outcomes, policy, batch, calibration, dsn)
    except LinkgateError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        print_json(found)
        return
    click.echo(f"Claims scored, from the second half: {found['scored']:,}")
    for kind in ("false", "true"):
        let_in, total = found[f"{kind}_let_in"], found[f"{kind}_links"]
        share = f" ({let_in / total:.1%})" if total else ""
        click.echo(f"{kind.capitalize()} links let in: {let_in:,} of {total:,}{share}")
    click.echo(f"Expected calibration error: {found['ece']:.3f}")


if __name__ == "__main__":
    main()
