"""Applies one decision to many items. An item that fails stops no other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import psycopg
from psycopg.types.json import Jsonb

from linkgate.database import Connection, explain_error, scalar
from linkgate.database.transactions import transact
from linkgate.errors import BadInput
from linkgate.policy.versions import read_version
from linkgate.review.queue import Item
from linkgate.review.records import Key

# Few enough that no writer waits long for a link, and that one failure wastes little.
_ITEMS_IN_A_TRANSACTION, _LINKS_IN_A_TRANSACTION = 500, 25
_ON_ITEMS = ("approve", "reject", "retract")  # which the server decides in sets
# SQLSTATEs, or their classes, that would fail every item alike.
_FATAL = ("08", "25", "53", "57", "58")
NAMES = ("id", "latest_event", "link_table", "link_key")
_ITEMS = """
    jsonb_to_recordset(%(items)s) AS item (
        id int8, latest_event int8, link_table text, link_key jsonb)"""


@dataclass(frozen=True)
class Decision:
    action: str  # approve, reject, confirm, unconfirm, retract, reinstate or promote
    note: str
    outcome: str | None = None  # what is true of the link, whatever becomes of the proposal
    seen: int | None = None  # the latest event that the reviewer has looked at
    dry_run: bool = False


@dataclass(frozen=True)
class Decided:
    item: Item
    link: str | None = None  # what became of it
    error: str | None = None
    outcome: str | None = None  # recorded, corrected, unchanged or no_claim
    queued_again: bool = False  # it is still stored, though its outcome is a failure
    displaced: Sequence[Key] = ()  # the rivals that gave way to it


def outcome_words(connection: Connection) -> dict[str, list[str]]:
    """The policy's words for each of the four outcomes."""
    return dict(read_version(connection).document["outcomes"])


def decide(connection: Connection, decision: Decision, items: Iterable[Item]) -> Iterator[Decided]:
    """A dry run makes each decision and rolls it back, so it meets the same refusals."""
    if not decision.note.strip():
        raise BadInput("The note is blank. Say why: the lineage keeps it.")
    if decision.action == "confirm" and decision.outcome is not None:
        policy = read_version(connection).policy
        if policy.outcome_of(decision.outcome) != "success":
            words = ", ".join(policy.document["outcomes"]["success"])
            raise BadInput(f"A confirmed link is true. Its outcome is one of: {words}.")
    size = _ITEMS_IN_A_TRANSACTION if decision.action in _ON_ITEMS else _LINKS_IN_A_TRANSACTION
    left = iter(items)
    while taken := list(islice(left, size)):
        batch = []
        for item in taken:
            if decision.seen is not None and (item.get("latest_event") or 0) > decision.seen:
                yield Decided(item, error=f"it is newer than event {decision.seen}. Look at it.")
            else:
                batch.append(item)
        if batch:
            yield from _decide_batch(connection, decision, batch)


def is_fatal(error: psycopg.Error) -> bool:
    return not error.sqlstate or error.sqlstate.startswith(_FATAL)


def _decide_batch(connection: Connection, decision: Decision, items: list[Item]) -> list[Decided]:
    try:
        return transact(
            connection, lambda: _apply(connection, decision, items), roll_back=decision.dry_run
        )
    except psycopg.Error as error:
        if is_fatal(error):
            raise
        if len(items) == 1:
            return [Decided(items[0], error=". ".join(str(explain_error(error)).splitlines()))]
        halves = (items[: len(items) // 2], items[len(items) // 2 :])
        return [each for half in halves for each in _decide_batch(connection, decision, half)]


def _apply(connection: Connection, decision: Decision, items: list[Item]) -> list[Decided]:
    if decision.action in _ON_ITEMS and items[0].get("id") is not None:
        query = (
            "SELECT jsonb_array_elements(linkgate.decide_items(%(action)s, %(items)s, %(note)s))"
        )
    else:
        call = f"{decision.action}(link_table::regclass, link_key, %(note)s)"
        query = f"SELECT linkgate.{call} FROM {_ITEMS}"
    # The outcome comes first, because a decision queues a link again that has failed.
    statuses = _record(connection, items, decision.outcome) if decision.outcome is not None else {}
    named = [{name: item.get(name) for name in NAMES} for item in items]
    values = {"action": decision.action, "items": Jsonb(named), "note": decision.note}
    results = connection.execute(query, values).fetchall()
    return [
        Decided(
            item,
            result["link"],
            outcome=statuses.get(place),
            queued_again="queued_again" in result,
            displaced=result.get("displaced", ()),
        )
        for place, (item, (result,)) in enumerate(zip(items, results, strict=True))
    ]


def _record(connection: Connection, items: list[Item], word: str) -> dict[int, str]:
    """Each outcome's status, by its item's place."""
    statuses = {}
    for table in sorted({item["link_table"] for item in items}):
        own = {place: item for place, item in enumerate(items) if item["link_table"] == table}
        outcomes = Jsonb([{"key": item["link_key"], "outcome": word} for item in own.values()])
        query = "SELECT linkgate.record_outcomes(%s::regclass, %s)"
        for place, answer in zip(own, scalar(connection, query, [table, outcomes]), strict=True):
            if answer["status"] == "invalid":
                raise BadInput(f"{answer['error']}. {answer['hint']}")
            statuses[place] = answer["status"]
    return statuses
