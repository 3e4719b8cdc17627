"""Finds the links of records that have been merged into others, and moves them."""

import json
from functools import partial
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.errors import BAD_ARGUMENT, CANNOT_REVIEW, GateError, required
from ...rules import rivals
from ...rules.link_keys import KeyColumn, key_sql, quote
from ...rules.merges import resolved
from ...store import seats, stories
from ...store.layout import Key
from . import links
from .moves import Move, Moves

_MERGES = 'Give an object of old ids and their new ones, as in {"moma:17": "moma:4"}.'
_KEYS_SQL = """
    SELECT link_key::text FROM linkgate.lineage
    WHERE link_table = $1 AND link_key IS NOT NULL
      AND (link_key ->> $2 IN (SELECT unnest($4)) OR link_key ->> $3 IN (SELECT unnest($4)))
    GROUP BY link_key ORDER BY link_key"""


class _Merges:
    """Says what a link's identity becomes."""

    def __init__(self, judge: Judge, column: str, given: str | None, dataset: str | None) -> None:
        table = judge.layout.table
        if column not in table.key:
            hint = f"Name one of: {', '.join(table.key)}."
            raise GateError(BAD_ARGUMENT, f"{column} is not a key column of {table.name}", hint)
        if bool(table.dataset_columns) != (dataset is not None):
            raise GateError(
                BAD_ARGUMENT,
                f"{table.name} has {'' if dataset is None else 'no '}columns for datasets",
                "Give the records' dataset." if dataset is None else "Leave out the dataset.",
            )
        # By column, the one that has its dataset. Where ids are shared, a record is at either end.
        self.columns: dict[str, str | None] = {column: None}
        for end, names in enumerate(table.ends if table.shares_ids else ()):
            if column in names:
                datasets = table.dataset_columns or (None, None)
                other = table.ends[1 - end][names.index(column)]
                self.columns = {column: datasets[end], other: datasets[1 - end]}
        self._dataset = dataset
        self.ids = _spelled(judge, column, given)

    def moved(self, identity: Key) -> Key:
        return identity | {
            name: self.ids[str(identity[name])]
            for name, dataset in self.columns.items()
            if str(identity.get(name)) in self.ids
            and (dataset is None or str(identity.get(dataset, self._dataset)) == self._dataset)
        }


def rekey(
    gate: Gate,
    table: str | None,
    column: str | None,
    given: str | None,
    note: str | None,
    dataset: str | None,
) -> dict[str, Any]:
    db, note, judge = gate.db, required(note, "note"), gate.judge_of(table)
    merges, layout = _Merges(judge, required(column, "column"), given, dataset), judge.layout
    _require_movable(judge, merges)
    # A link that is first written after this scan is like one written after the rekey.
    ends = [*merges.columns] * 2
    rows = db.query_once(_KEYS_SQL, judge.name, *ends[:2], list(merges.ids))
    keys = list(filter(None, (layout.key_text(json.loads(row["link_key"])) for row in rows)))
    targets = [merges.moved(json.loads(key)) for key in keys]
    targets += [rivals.turned(layout.table, each) for each in targets if layout.table.symmetric]
    if keys:
        stories.lock(db, judge.name, [*keys, *map(layout.key_text, targets)])
        lock = f"LOCK TABLE {layout.sql_name} IN SHARE ROW EXCLUSIVE MODE"
        layout.as_owner(db, lambda: db.plpy.execute(lock))
        judge = gate.judge_of(table)  # the wait may have been long

    found = [link for link in links.read(judge, keys, lock=True).values() if link.story.since_rekey]
    identities = links.identities(judge, found)
    pending = [
        (link, merges.moved(identity))
        for link in found
        if (identity := identities.get(link.key)) and merges.moved(identity) != identity
    ]
    if layout.has_seats:
        seats.vacate(db, judge.name, {k.key: layout.seats(identities[k.key]) for k, _ in pending})
    results = []
    for together in _rounds(judge, pending):
        moves = Moves(gate, judge, note, merges.moved)
        results += moves.make(_with_targets(judge, together))
    return {"table": layout.table.name, "links": results}


def _rounds(judge: Judge, pending: list[tuple[links.Link, Key]]) -> list[list[Any]]:
    """Links that want the same key or seat go one after the other."""
    layout, rounds, free_from = judge.layout, list[list[Any]](), dict[str, int]()
    for link, identity in pending:
        wanted = [layout.key_text(identity), *layout.seats(identity)]
        if layout.table.symmetric:
            wanted.append(layout.key_text(rivals.turned(layout.table, identity)))
        place = max(free_from.get(each, 0) for each in wanted)
        free_from |= dict.fromkeys(wanted, place + 1)
        if place == len(rounds):
            rounds.append([])
        rounds[place].append((link, identity))
    return rounds


def _with_targets(judge: Judge, together: list[tuple[links.Link, Key]]) -> list[Move]:
    layout, oriented = judge.layout, []
    for link, moved in together:
        identity = moved
        if layout.table.symmetric:
            reverse = rivals.turned(layout.table, moved)
            keys = (json.loads(layout.key_text(each)) for each in (reverse, moved))
            identity = reverse if stories.goes_by(judge.db, judge.name, *keys) else moved
        oriented.append((link.key, layout.key_text(identity), identity, identity != moved))
    # An earlier round may have changed either.
    now = links.read(judge, {key for each in oriented for key in each[:2]}, lock=True)
    return [Move(now[old], now[new], to, turned) for old, new, to, turned in oriented]


def _spelled(judge: Judge, name: str, given: str | None) -> dict[str, Any]:
    """By the text of each old id, its new one. Both are as the lineage spells them."""
    db, column = judge.db, judge.layout.columns[name]
    merges = json.loads(given or "null", parse_int=str, parse_float=str)
    if not isinstance(merges, dict) or not all(isinstance(id, str) for id in merges.values()):
        raise GateError(BAD_ARGUMENT, "that is not a list of merges", _MERGES)
    texts = [id for pair in merges.items() for id in pair]
    if not all(map(str.strip, texts)):
        raise GateError(BAD_ARGUMENT, "an id is blank", _MERGES)
    select = (
        f"SELECT {key_sql([KeyColumn(name, column.type)], 'link')} AS key FROM ("
        f" SELECT id::{column.lookup_type} AS {quote(name)}"
        " FROM pg_catalog.unnest($1) AS id) AS link"
    )
    rows = judge.layout.as_owner(db, lambda: db.query_once(select, texts))
    ids = [json.loads(row["key"])[name] for row in rows]
    try:
        final = resolved(zip(map(str, ids[::2]), map(str, ids[1::2]), strict=True))
    except ValueError as error:
        raise GateError(BAD_ARGUMENT, str(error), "Correct the merges.") from None
    by_text = {str(id): id for id in ids}
    return {old: by_text[new] for old, new in final.items()}


def _require_movable(judge: Judge, merges: _Merges) -> None:
    db, layout, name = judge.db, judge.layout, judge.layout.table.name
    if db.scalar("SELECT detached FROM linkgate.guarded_tables WHERE name = $1", judge.name):
        db.query("SELECT linkgate._refuse_detached($1)", name)
    if layout.shard and layout.shard["modulus"] > 1:
        raise GateError(
            CANNOT_REVIEW,
            "a link's key decides its shard, and its history cannot follow it to another",
            "Retract the old links, and have their matchers send the new ones.",
        )
    for column in merges.columns:
        select = (
            f'SELECT FROM {layout.sql_name}, pg_catalog.unnest($1) AS "linkgate id"'
            f" WHERE {layout.columns[column].compared('=', quote('linkgate id'))}"
            f" AND {layout.field('link_stamp')} IS NULL LIMIT 1"
        )
        if layout.as_owner(db, partial(db.query_once, select, list(merges.ids))):
            message = f"one of these records has a link in {name} that is not adopted"
            raise GateError(CANNOT_REVIEW, message, "Run `linkgate adopt` first.")
