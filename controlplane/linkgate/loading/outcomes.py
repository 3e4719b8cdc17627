"""Outcomes go to linkgate.record_outcomes, or with a reviewer's note to decide_outcomes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from psycopg.types.json import Jsonb

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable
from linkgate.database.transactions import transact
from linkgate.files import Outcome, OutcomeFile, RejectsWriter
from linkgate.loading.batches import Advance, Send, Summary, run_batches
from linkgate.loading.repeats import RepeatedOutcomes
from linkgate.loading.spool import FAILED, Result

BATCH_ROWS = 4000
_NO_CLAIM, _REFUSED = "no_claim", "refused"
_A_CLAIMED_KEY = """
    SELECT link_key FROM linkgate.decisions WHERE link_table = %s AND score IS NOT NULL LIMIT 1"""


def load_outcomes(
    connection: Connection,
    table: GuardedTable,
    file: OutcomeFile,
    *,
    dry_run: bool = False,
    rejects: RejectsWriter | None = None,
    advance: Advance | None = None,
    note: str | None = None,
) -> Summary:
    """Each batch commits on its own, or in a dry run is rolled back.

    With a `note`, each success is confirmed too, and each failure retracted.
    """
    summary = Summary()
    with outcome_sender(dry_run, note, connection, table, summary) as send:
        send_outcomes([connection], table, file, send, summary, rejects, advance)
    return summary


def send_outcomes(
    connections: Sequence[Connection],
    table: GuardedTable,
    file: OutcomeFile,
    send: Send[Outcome],
    summary: Summary,
    rejects: RejectsWriter | None,
    advance: Advance | None,
) -> None:
    """Sets the summary's finding if no row matches a claim, as when ids are spelled otherwise."""
    unmatched: list[Outcome] = []
    matched = False

    def send_either_way(rows: list[Outcome]) -> dict[int, Result]:
        nonlocal matched
        results = send(rows)
        if file.unordered and not table.mirror and (places := _without_claim(results)):
            again = send([replace(rows[at], key=file.both_ways(rows[at].key)[-1]) for at in places])
            for at, place in enumerate(places):
                if at not in again:
                    del results[place]
                elif again[at].reason == _REFUSED:
                    results[place] = again[at]
        matched |= sum(each.unfit for each in results.values()) < len(rows)
        if not unmatched:
            unmatched.extend(rows[at] for at in _without_claim(results)[:1])
        return results

    reverse = dict(zip(table.key, table.key[::-1], strict=True)) if file.unordered else {}
    repeats = RepeatedOutcomes(table.key_types, table.mirror or reverse)
    # A confirmation is refused for a confirmed rival, which a later batch may retract.
    run_batches(
        file,
        BATCH_ROWS,
        send_either_way,
        summary,
        rejects,
        advance,
        repeats=repeats,
        retried=_REFUSED,
    )
    if unmatched and not matched:
        summary.finding = _mismatch(connections, table, unmatched[0])


def _without_claim(results: dict[int, Result]) -> list[int]:
    return sorted(place for place, result in results.items() if result.reason == _NO_CLAIM)


def _mismatch(connections: Sequence[Connection], table: GuardedTable, row: Outcome) -> str:
    def shown(key: dict[str, Any]) -> str:
        return json.dumps({name: key.get(name) for name in table.key}, ensure_ascii=False)

    start = f"No row matches a claim. Line {row.line} has the key {shown(row.key)}"
    for connection in connections:
        if stored := connection.execute(_A_CLAIMED_KEY, [table.name]).fetchone():
            return (
                f"{start}, and a claim in {table.name} has {shown(stored[0])}. "
                "Spell the ids alike, and check --table, --map and any matcher or time."
            )
    return f"{start}, but {table.name} has no valid claims. Load them first, or check --table."


@contextmanager
def outcome_sender(
    dry_run: bool, note: str | None, connection: Connection, table: GuardedTable, summary: Summary
) -> Iterator[Send[Outcome]]:
    rehearsing = dry_run and note is not None  # a decision bears on those of later batches

    def send(outcomes: list[Outcome]) -> dict[int, Result]:
        query = "SELECT linkgate.record_outcomes(%s::oid, %s)"
        values: list[Any] = [table.oid, Jsonb([_item(each) for each in outcomes])]
        if note is not None:
            query, values = "SELECT linkgate.decide_outcomes(%s::oid, %s, %s)", [*values, note]
        alone = dry_run and not rehearsing
        answers = transact(connection, lambda: scalar(connection, query, values), roll_back=alone)
        results = {}
        for place, answer in enumerate(answers):
            if (decision := answer.get("decision")) not in (None, _REFUSED):
                summary.decisions[decision] += 1
            if decision == _REFUSED:
                why = f"the outcome counts, but {answer['error']}. {answer['hint']}"
                results[place] = Result(FAILED, _REFUSED, why)
            elif answer["status"] == "invalid":
                why = f"{answer['error']}. {answer['hint']}"
                results[place] = Result(FAILED, "invalid", why, unfit=True)
            elif answer["status"] == _NO_CLAIM and not decision:
                why = _no_claim(outcomes[place])
                results[place] = Result("skipped", _NO_CLAIM, why, unfit=True)
            else:
                status = "recorded" if answer["status"] == _NO_CLAIM else answer["status"]
                summary.counts[status, answer["outcome"]] += 1
        return results

    with connection.transaction(force_rollback=True) if rehearsing else nullcontext():
        yield send


def _no_claim(row: Outcome) -> str:
    by = "" if row.matcher is None else f" by the matcher {row.matcher}"
    when = "" if row.at is None else f" made by {row.at}"
    return f"this link has no valid claim{by}{when}"


def _item(row: Outcome) -> dict[str, Any]:
    item = {"key": row.key, "outcome": row.outcome}
    if row.confidence_score is None:
        given = {"at": row.at, "matcher": row.matcher}
        return item | {name: value for name, value in given.items() if value is not None}
    trial = {"matcher": row.matcher, "claimed_score": row.confidence_score, "context": row.context}
    return item | {"trial": trial}
