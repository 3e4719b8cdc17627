"""Outcomes go to linkgate.record_outcomes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.types.json import Jsonb

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable
from linkgate.database.transactions import transact
from linkgate.files import Outcome, OutcomeFile, RejectsWriter
from linkgate.loading.batches import FAILED, Advance, Result, Send, Summary, run_batches

BATCH_ROWS = 1000


def load_outcomes(
    connection: Connection,
    table: GuardedTable,
    file: OutcomeFile,
    *,
    dry_run: bool = False,
    rejects: RejectsWriter | None = None,
    advance: Advance | None = None,
) -> Summary:
    """Each batch commits on its own, or in a dry run is rolled back."""
    summary = Summary()
    with outcome_sender(dry_run, connection, table, summary) as send:
        run_batches(file, BATCH_ROWS, send, summary, rejects, advance)
    return summary


@contextmanager
def outcome_sender(
    dry_run: bool, connection: Connection, table: GuardedTable, summary: Summary
) -> Iterator[Send[Outcome]]:
    def send(outcomes: list[Outcome]) -> dict[int, Result]:
        query = "SELECT linkgate.record_outcomes(%s::oid, %s)"
        values = [table.oid, Jsonb([_item(each) for each in outcomes])]
        answers = transact(connection, lambda: scalar(connection, query, values), roll_back=dry_run)
        results = {}
        for place, answer in enumerate(answers):
            if answer["status"] == "invalid":
                results[place] = Result(FAILED, "invalid", f"{answer['error']}. {answer['hint']}")
            elif answer["status"] == "no_claim":
                results[place] = Result("skipped", "no_claim", _no_claim(outcomes[place]))
            else:
                summary.counts[answer["status"], answer["outcome"]] += 1
        return results

    yield send


def _no_claim(row: Outcome) -> str:
    by = "" if row.matcher is None else f" by the matcher {row.matcher}"
    when = "" if row.at is None else f" made by {row.at}"
    return f"this link has no valid claim{by}{when}"


def _item(row: Outcome) -> dict[str, Any]:
    item = {"key": row.key, "outcome": row.outcome}
    if row.confidence_score is None:
        return item | {"at": row.at, "matcher": row.matcher}
    trial = {"matcher": row.matcher, "claimed_score": row.confidence_score, "context": row.context}
    return item | {"trial": trial}
