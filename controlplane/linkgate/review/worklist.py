"""Shares the queue out among reviewers. Finding the next item reads only as far as that item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from linkgate.database import Connection, records, scalar
from linkgate.database.transactions import transact
from linkgate.plpython.rules.policy import Policy
from linkgate.review.queue import QUEUE, Filters, Item, conditions
from linkgate.review.records import containing, search_records, spellings

_AT_A_TIME = 10
_RECORDS_SEARCHED = 5000
_MENTIONS = """(
    link_key::text ILIKE ALL (%s) OR EXISTS (
        SELECT FROM jsonb_each_text(link_key) WHERE value = ANY (%s::text[])))"""
_UNSURE = """EXISTS (
    SELECT FROM (
        SELECT * FROM linkgate.link_history WHERE link_key = item.link_key OFFSET 0) AS said
    WHERE said.link_table = item.link_table AND event_id > latest_event
      AND result = 'indeterminate' AND db_role = current_user)"""


@dataclass(frozen=True)
class Selection:
    filters: Filters
    search: str = ""  # words of an id, or of a record's fields


def reserve(connection: Connection, subjects: Sequence[str], holder: str) -> str | None:
    """The first that nobody else has. The holder gives up the one that it had."""
    query = "SELECT linkgate.reserve(%s::text[], %s)"
    taken: str | None = transact(
        connection, lambda: scalar(connection, query, [list(subjects), holder])
    )
    return taken


def subject_of(item: Item) -> str:
    return f"item {item['id']}"


def next_item(
    connection: Connection, policy: Policy, selection: Selection, after: int, holder: str
) -> Item | None:
    """Passes over what others have open, and what this reviewer has been unsure of."""
    while items := listed(connection, policy, selection, after, _AT_A_TIME):
        wanted = {subject_of(item): item for item in items if not item["unsure"]}
        if subject := reserve(connection, list(wanted), holder):
            return wanted[subject]
        after = items[-1]["id"]
    reserve(connection, [], holder)
    return None


def listed(
    connection: Connection, policy: Policy, selection: Selection, after: int, limit: int
) -> list[Item]:
    where, values = conditions(QUEUE, selection.filters)
    if words := selection.search.split():
        found = search_records(connection, policy, selection.search, _RECORDS_SEARCHED)
        ids = [id[-1] for record in found for id in spellings(record.end)]
        where, values = f"{where} AND {_MENTIONS}", [*values, containing(words), ids]
    query = f"""
        SELECT *, {_UNSURE} AS unsure FROM (
            SELECT id, link_table, link_key, reason, matcher, opened_at, latest_event
            FROM linkgate.review_queue WHERE id > %s AND {where} ORDER BY id LIMIT %s
        ) AS item ORDER BY id"""
    return records(connection, query, [after, *values, limit])


def waiting(connection: Connection) -> dict[str, dict[str, Any]]:
    """How many items each table has for each reason, commonest first."""
    counts: dict[str, dict[str, int]] = {}
    query = "SELECT link_table, reason, count(*) FROM linkgate.review_queue GROUP BY 1, 2"
    for table, reason, count in connection.execute(f"{query} ORDER BY 3 DESC, 2"):
        counts.setdefault(table, {})[reason] = count
    return counts
