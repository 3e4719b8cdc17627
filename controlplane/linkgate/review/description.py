"""Adds to review items what a person needs in order to read them, as plain data."""

from collections.abc import Sequence

from linkgate.database import Connection
from linkgate.plpython.rules.policy import Policy
from linkgate.review.cases import Case, Link
from linkgate.review.lookup import chain_of
from linkgate.review.queue import Item
from linkgate.review.records import Record, records_of


def described(connection: Connection, policy: Policy, item: Item, case: Case) -> Item:
    """A whole item, with the records and outcomes of its link and of each rival."""
    chain = chain_of(connection, policy, case.link)
    rivals = [_rival(link) for link in case.rivals]
    return item | _link(case.link) | {"rivals": rivals, "entity": list(map(_record, chain))}


def records_of_items(
    connection: Connection, policy: Policy, items: Sequence[Item]
) -> list[list[Record]]:
    """An item of a table that is no longer guarded has none."""
    found: dict[int, list[Record]] = {}
    for table in {item["link_table"] for item in items} & policy.tables.keys():
        own = {n: item["link_key"] for n, item in enumerate(items) if item["link_table"] == table}
        shown = records_of(connection, policy, table, list(own.values()))
        found.update(zip(own, shown, strict=True))
    return [found.get(place, []) for place in range(len(items))]


def _rival(link: Link) -> Item:
    best = next(iter(link.claims), {})
    claim = {name: best.get(name) for name in ("matcher", "claimed_score", "score")}
    return {"key": link.key, **claim, "stored": link.stored, **_link(link)}


def _link(link: Link) -> Item:
    return {
        "records": list(map(_record, link.records)),
        "earlier_outcomes": [each._asdict() for each in link.outcomes],
        "known_false": link.known_false,
        "confirmed": link.confirmed,
    }


def _record(record: Record) -> Item:
    return {
        "id": str(record.end),
        "dataset": record.end.dataset,
        "fields": record.fields,
        "url": record.url,
        "problem": record.problem,
    }
