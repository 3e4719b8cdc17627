"""What has happened to links, and what people have said of them."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from psycopg.types.json import Jsonb

from linkgate.database import Connection, records
from linkgate.review.queue import Item
from linkgate.review.records import Key

OUTCOME_KINDS = ("outcome", "finding")
UNDOING = "undo "  # before the run label of the answer that is taken back
_EVENTS = """
    SELECT place, event.*
    FROM jsonb_array_elements(%s) WITH ORDINALITY AS wanted (key, place), LATERAL (
        SELECT * FROM linkgate.link_history WHERE link_key = wanted.key OFFSET 0) AS event
    WHERE link_table = %s ORDER BY event_id"""


class Outcome(NamedTuple):
    outcome: str
    db_role: str
    at: datetime

    def __str__(self) -> str:
        return f"{self.outcome} ({self.db_role}, {self.at:%Y-%m-%d})"


def histories(connection: Connection, table: str, keys: Sequence[Key]) -> list[list[Item]]:
    """Each link's events, oldest first."""
    found: list[list[Item]] = [[] for _ in keys]
    for event in records(connection, _EVENTS, [Jsonb(list(keys)), table]):
        found[event.pop("place") - 1].append(event)
    return found


def outcomes_in(history: Sequence[Item]) -> list[Outcome]:
    """One answer is logged once for each matcher, and listed once. One undone is left out."""
    undoings = {run for each in history if (run := each["run"] or "").startswith(UNDOING)}
    undone = undoings | {run.removeprefix(UNDOING) for run in undoings}
    events = (e for e in history if e["kind"] in OUTCOME_KINDS and e["run"] not in undone)
    runs = groupby(events, lambda each: (each["result"], each["db_role"]))
    return [Outcome(*said, list(same)[-1]["at"]) for said, same in runs]
