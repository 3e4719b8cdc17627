"""Follows links outward from one record, through the published view, with the caller's rights."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...gate.gate import Gate
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError
from ...rules.entities import Record
from ...rules.link_keys import INTEGERS, quote
from ...rules.names import PUBLISHED
from ...store.ends import End, ends_of, records_of, template_values, text_sql
from ...store.layout import Column, Layout
from ..deploy import end_indexes
from ..deploy.views import view_name

# The view lets a comparison reach an index only if it cannot leak a hidden row. These types' can't.
# Each has the type that it is looked up as, and the texts that can be one of its values.
_INDEXABLE = {
    **dict.fromkeys(INTEGERS, ("int8", r"-?[0-9]{1,19}")),
    **dict.fromkeys(("text", "varchar"), ("text", r"(?s).*")),
    "uuid": ("uuid", r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
}
_ENDS = ("first_dataset", "first_record", "second_dataset", "second_record")
_SCANS = 8  # with no index each step reads the table, so after this many one read gives the rest
_VALUES = 1000


class Entity(NamedTuple):
    start: set[Record]  # the records of the id that was asked for
    members: list[Row]
    links: list[Row]  # its own, and perhaps others


def entity(gate: Gate, table: str | None, record: str | None, dataset: str | None) -> list[Any]:
    links = Links(gate.db, gate.db.as_owner(lambda: gate.judge_of(table)).layout)
    members = [] if record is None else follow(links, record, dataset).members
    return [list(row.values()) for row in members]


def follow(links: "Links", record: str, dataset: str | None) -> Entity:
    reached = links.records_named(record, dataset)
    found: dict[tuple[tuple[Record, Record], str | None], Row] = {}
    start, frontier, steps = set(reached), set(reached), 0
    while frontier:
        steps += 1
        if steps > _SCANS and not links.are_indexed():
            found = {_identity(row): row for row in links.all()}
            break
        rows = {_identity(row): row for row in links.of(frontier)}
        found |= rows
        frontier = {each for ends, _ in rows for each in ends} - reached
        reached |= frontier
    members = links.entities(list(found.values()))
    ids = {row["entity_id"] for row in members if Record(row["dataset"], row["record"]) in start}
    if len(ids) > 1:
        raise GateError(
            BAD_ARGUMENT,
            f"several datasets of {links.layout.table.name} have a record {record}",
            f"Give its dataset too: {', '.join(sorted(str(each.dataset) for each in start))}.",
        )
    members = [row for row in members if row["entity_id"] in ids]
    return Entity(start, members, list(found.values()))


def _identity(row: Row) -> tuple[tuple[Record, Record], str | None]:
    """A key of more columns than its ends can link two records twice."""
    return records_of(row), row.get("key")


class Links:
    """A table's published links, as far as the caller may see them."""

    def __init__(self, db: Backend, layout: Layout) -> None:
        if not layout.table.ends:
            raise GateError(
                BAD_ARGUMENT,
                f"{layout.table.name} has no entities, as its key is not two columns",
                "Give its `ends` in the policy.",
            )
        self.db, self.layout, self._ends = db, layout, ends_of(layout)
        self._values = template_values(layout)
        self._select = f"SELECT {', '.join(self.columns())} FROM {self.source()} AS published"
        self._are_indexed: bool | None = None
        db.query(f"{self._select} LIMIT 0")  # refuses a caller with no right, whatever the record

    def source(self) -> str:
        return view_name(self.layout.table, PUBLISHED)

    def columns(self) -> list[str]:
        return [f"{self._values[name]} AS {name}" for name in _ENDS]

    def read(self, select: str, *values: Any) -> Sequence[Row]:
        return self.db.query(select, *values)

    def records_named(self, id: str, dataset: str | None) -> set[Record]:
        return {
            record
            for place, end in enumerate(self._ends)
            if (parts := _parts(end, id))
            for row in self._at(end, [parts])
            if _parts(end, (record := records_of(row)[place]).id) == parts
            and dataset in (None, record.dataset)
        }

    def of(self, records: set[Record]) -> Iterator[Row]:
        for place, end in enumerate(self._ends):
            ids = {each.id for each in records if end.name in (None, each.dataset)}
            rows = self._at(end, [parts for id in ids if (parts := _parts(end, id))])
            yield from (row for row in rows if records_of(row)[place] in records)

    def all(self) -> Sequence[Row]:
        return self.read(self._select)

    def are_indexed(self) -> bool:
        if self._are_indexed is None:
            self._are_indexed = all(end_indexes.serving(self.db, self.layout)) and all(
                column.type in _INDEXABLE for end in self._ends for column in end.columns
            )
        return self._are_indexed

    def entities(self, links: list[Row]) -> Sequence[Row]:
        if not links:
            return []
        return self.db.query(
            "SELECT * FROM linkgate._entities($1, $2, $3, $4, {numbered}, {qualified})".format(
                **self._values
            ),
            *([link[name] for link in links] for name in _ENDS),
            types=["text[]"] * 4,
        )

    def _at(self, end: End, ids: list[list[str]]) -> Iterator[Row]:
        """The links with one of these ids at that end. With several columns, perhaps others too."""
        where = " AND ".join(_among(each, place) for place, each in enumerate(end.columns, 1))
        size = int(_VALUES ** (1 / len(end.columns)))  # an index tries every combination
        size = size if len(ids) <= size or self.are_indexed() else len(ids)
        for first in range(0, len(ids), size):
            values = map(list, zip(*ids[first : first + size], strict=True))
            yield from self.read(f"{self._select} WHERE {where}", *values)


def _among(column: Column, place: int) -> str:
    if column.type in _INDEXABLE:
        type = _INDEXABLE[column.type][0]
        return f"published.{quote(column.name)} = ANY (${place}::{type}[])"
    return f"{text_sql(column, 'published')} = ANY (${place})"


def _parts(end: End, id: str) -> list[str] | None:
    """The text of each of the end's columns. None if no record there can have this id."""
    try:
        parts = [id] if len(end.columns) == 1 else json.loads(id, parse_int=str, parse_float=str)
    except (RecursionError, ValueError):
        return None
    fits = isinstance(parts, list) and len(parts) == len(end.columns)
    return parts if fits and all(map(_can_hold, end.columns, parts)) else None


def _can_hold(column: Column, text: object) -> bool:
    type, pattern = _INDEXABLE.get(column.type, _INDEXABLE["text"])
    if not isinstance(text, str) or not re.fullmatch(pattern, text):
        return False
    return type != "int8" or -(2**63) <= int(text) < 2**63
