"""Finds a record, the links that were ever claimed for it, and its entity."""

import json

from linkgate.database import Connection, records
from linkgate.plpython.rules.policy import Policy, Table
from linkgate.review.cases import Link
from linkgate.review.records import (
    End,
    Key,
    Record,
    containing,
    end_at,
    ends_of,
    read_records,
    search_records,
    spellings,
)

_KEYS_MENTIONING = """
    SELECT link_table, link_key FROM linkgate.link_history
    WHERE link_key::text ILIKE %s AND link_table = ANY (%s) LIMIT %s"""
_KEYS_WITH = """
    SELECT link_key FROM linkgate.link_history
    WHERE link_table = %s AND ({}) GROUP BY link_key ORDER BY max(event_id) DESC"""
_EVENTS_FOR_A_RECORD = 20


def find_records(connection: Connection, policy: Policy, text: str, limit: int) -> list[Record]:
    """By any of its fields or, as not every record is mapped, by an id that a link has."""
    found = search_records(connection, policy, text, limit)
    values = [*containing([json.dumps(text, ensure_ascii=False)[1:-1]]), list(policy.tables)]
    ends = {
        end: None
        for table, key in connection.execute(
            _KEYS_MENTIONING, [*values, limit * _EVENTS_FOR_A_RECORD]
        )
        if key.keys() == set(policy.tables[table].key)
        for end in ends_of(policy.tables[table], key)
        if text.casefold() in str(end).casefold()
        and not any(is_same(end, each.end) for each in found)
    }
    found += read_records(connection, policy, ends).values()
    exact = (text,)
    return sorted(found, key=lambda each: (exact not in spellings(each.end), each.title))


def is_same(one: End, other: End) -> bool:
    return one.dataset == other.dataset and one.id in spellings(other)


def keys_of(connection: Connection, table: Table, end: End) -> list[Key]:
    """Of links that may be the record's, the one that changed last first."""
    where = " OR ".join("link_key ->> %s = ANY (%s)" for _ in table.key)
    ids = [id[-1] for id in spellings(end)]
    values = [value for name in table.key for value in (name, ids)]
    rows = connection.execute(_KEYS_WITH.format(where), [table.name, *values])
    return [key for (key,) in rows]


def chain_of(connection: Connection, policy: Policy, link: Link) -> list[Record]:
    """The entity that got the link queued, if that is why it is queued."""
    if not (link.item and link.item["reason"] == "entity_conflict" and link.published):
        return []
    members = entity_of(connection, policy, link, link.records[0].end)
    return sorted(members, key=lambda record: (record.end.dataset or "", record.end.id))


def entity_of(connection: Connection, policy: Policy, link: Link, end: End) -> list[Record]:
    """The records that are published as one with this end of the link, and that one first."""
    table = policy.tables[link.table]
    side = next(n for n, each in enumerate(link.records) if is_same(each.end, end))
    own = link.records[side].end
    # Where the two ends share no ids, the server calls each one's dataset after its columns.
    sides = ["+".join(columns) for columns in table.ends]
    dataset = own.dataset if table.dataset_columns else None if table.shares_ids else sides[side]
    record = own.id[0] if len(own.id) == 1 else json.dumps(own.id)
    members = []
    query = "SELECT * FROM linkgate.entity(%s::regclass, %s, %s)"
    for row in records(connection, query, [table.name, record, dataset]):
        at = side if table.shares_ids else sides.index(row["dataset"])
        is_single = len(link.records[at].end.id) == 1
        id = (row["record"],) if is_single else tuple(json.loads(row["record"]))
        members.append(End(id, row["dataset"]) if table.dataset_columns else end_at(table, at, id))
    return list(read_records(connection, policy, [own, *members]).values())
