"""The two records that a link joins, read where the policy says and with the reviewer's rights."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote as percent_encoded

import psycopg

from linkgate.database import Connection, records
from linkgate.plpython.rules.link_keys import quote
from linkgate.plpython.rules.names import normalise, split_table_name
from linkgate.plpython.rules.policy import Policy, Records, Table
from linkgate.plpython.rules.policy.records import PLACEHOLDER
from linkgate.review.guarded import with_datasets

Key = Mapping[str, Any]
Id = tuple[str, ...]

_WHOLE = re.compile("-?[0-9]{1,19}")
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NOT_FOUND = "No record has this id."
_ACCENT = r"[\u0300-\u036f]"
_UNACCENTED = f"""
    CASE WHEN octet_length({{0}}) = length({{0}}) THEN {{0}}
    ELSE regexp_replace(normalize({{0}}, NFD), '{_ACCENT}', '', 'g') END"""


class End(NamedTuple):
    """One end of a link, as its key names it."""

    id: Id
    dataset: str | None = None

    def __str__(self) -> str:
        return " ".join(self.id)


@dataclass(frozen=True)
class Record:
    end: End
    source: str | None = None  # the name of its mapping
    fields: dict[str, str | None] = field(default_factory=dict)  # by label
    url: str | None = None
    problem: str | None = None  # why a mapped record has no fields

    @property
    def title(self) -> str:
        return next(iter(self.fields.values()), None) or str(self.end)


def ends_of(table: Table, key: Key) -> list[End]:
    """`key` may hold the dataset columns too. A table with no known ends has one: its whole key."""
    if not table.ends:
        return [End(tuple(str(key[name]) for name in table.key))]
    ends = []
    for side, columns in enumerate(table.ends):
        column = table.dataset_columns[side] if table.dataset_columns else None
        id = tuple(str(key[name]) for name in columns if name != column)
        dataset = key.get(column) if column else None
        ends.append(end_at(table, side, id) if dataset is None else End(id, str(dataset)))
    return ends


def end_at(table: Table, side: int, id: Id) -> End:
    """Where no column names the dataset."""
    if table.records:
        return End(id, table.records[side])
    return End(id, id[0].partition(":")[0] if len(id) == 1 and ":" in id[0] else None)


def spellings(end: End) -> list[Id]:
    """A link and a record's own table need not agree on the dataset's prefix."""
    if end.dataset is None or len(end.id) != 1:
        return [end.id]
    bare = end.id[0].removeprefix(f"{end.dataset}:")
    return list(dict.fromkeys([end.id, (bare,), (f"{end.dataset}:{bare}",)]))


def records_of(
    connection: Connection, policy: Policy, table: str, keys: Sequence[Key]
) -> list[list[Record]]:
    """The records of each link."""
    guarded = policy.tables[table]
    ends = [ends_of(guarded, key) for key in with_datasets(connection, guarded, keys)]
    found = read_records(connection, policy, (end for own in ends for end in own))
    return [[found[end] for end in own] for own in ends]


def side_by_side(shown: Sequence[Mapping[str, str | None]]) -> dict[str, list[str | None]]:
    """Each label's value in each record's fields."""
    labels: dict[str, str] = {}
    rows: dict[str, list[str | None]] = {}
    for place, fields in enumerate(shown):
        for label, value in fields.items():
            first = labels.setdefault(normalise(label), label)
            rows.setdefault(first, [None] * len(shown))[place] = value
    return rows


def read_records(connection: Connection, policy: Policy, ends: Iterable[End]) -> dict[End, Record]:
    """Every end gets a record. One that is unmapped, missing or unreadable has only its id."""
    found = {end: Record(end) for end in ends}
    by_mapping = defaultdict(list)
    for end in found:
        if end.dataset in policy.records:
            by_mapping[end.dataset].append(end)
    for name, own in by_mapping.items():
        mapping = policy.records[name]
        ids = {id for end in own for id in spellings(end) if len(id) == len(mapping.id)}
        try:
            rows, problem = _by_id(connection, mapping, ids), _NOT_FOUND
        except _Unreadable as error:
            rows, problem = {}, str(error)
        for end in own:
            row = next((rows[id] for id in spellings(end) if id in rows), None)
            found[end] = _record(mapping, end, row) if row else Record(end, name, problem=problem)
    return found


def search_records(connection: Connection, policy: Policy, text: str, limit: int) -> list[Record]:
    """Up to `limit` of each dataset, whose id and fields hold every word of `text`."""
    found, searched = [], "{0}"
    if connection.info.parameter_status("server_encoding") == "UTF8":  # normalize() needs it
        text, searched = re.sub(_ACCENT, "", unicodedata.normalize("NFD", text)), _UNACCENTED
    for name, mapping in policy.records.items():
        columns = ", ".join(f"record.{_name(each)}" for each in (*mapping.id, *mapping.fields))
        whole = searched.format(f"concat_ws(' ', {columns})")
        condition = f"WHERE {whole} ILIKE ALL (%s) LIMIT %s"
        try:
            rows = _select(connection, mapping, condition, [containing(text.split()), limit])
        except _Unreadable:
            continue  # the page of each of its records says why
        found += [_record(mapping, End(_id(mapping, row), name), row) for row in rows]
    return found


def containing(words: Iterable[str]) -> list[str]:
    """LIKE patterns in which the words' own % and _ are plain."""
    escapes = str.maketrans({each: "\\" + each for each in "\\%_"})
    return [f"%{word.translate(escapes)}%" for word in words]


class _Unreadable(Exception):
    pass


def _name(identifier: str) -> str:
    return quote(identifier).replace("%", "%%")


def _id(mapping: Records, row: Mapping[str, Any]) -> Id:
    return tuple(row[name] or "" for name in mapping.id)


def _by_id(connection: Connection, mapping: Records, ids: set[Id]) -> dict[Id, dict[str, Any]]:
    """Whole numbers and UUIDs are looked up as such, so that their index serves."""
    types = ", ".join(
        f"pg_typeof((NULL::{_relation(mapping)}).{_name(c)})::text" for c in mapping.id
    )
    (kinds,) = _query(connection, mapping, f"SELECT ARRAY[{types}] AS types", [])
    conditions, values = [], []
    for place, (column, type) in enumerate(zip(mapping.id, kinds["types"], strict=True)):
        wanted = [id[place] for id in ids]
        if type in ("smallint", "integer", "bigint"):
            conditions.append(f"record.{_name(column)} = ANY (%s::int8[])")
            values.append([id for id in wanted if _WHOLE.fullmatch(id) and abs(int(id)) < 2**63])
        elif type == "uuid":
            conditions.append(f"record.{_name(column)} = ANY (%s::uuid[])")
            values.append([id for id in wanted if _UUID.fullmatch(id)])
        else:
            conditions.append(f"record.{_name(column)}::text = ANY (%s::text[])")
            values.append(wanted)
    rows = _select(connection, mapping, f"WHERE {' AND '.join(conditions)}", values)
    return {_id(mapping, row): row for row in rows}


def _relation(mapping: Records) -> str:
    return ".".join(map(_name, split_table_name(mapping.table)))


def _select(
    connection: Connection, mapping: Records, condition: str, values: Sequence[Any]
) -> list[dict[str, Any]]:
    in_url = (name for name in PLACEHOLDER.findall(mapping.url or "") if name != "id")
    names = dict.fromkeys((*mapping.id, *mapping.fields, *in_url))
    columns = ", ".join(f"record.{_name(name)}::text" for name in names)
    query = f"SELECT {columns} FROM {_relation(mapping)} AS record {condition}"
    return _query(connection, mapping, query, values)


def _query(
    connection: Connection, mapping: Records, query: str, values: Sequence[Any]
) -> list[dict[str, Any]]:
    try:
        # A view can call any function, and must not make a decision in the reviewer's name.
        with connection.transaction(force_rollback=True):
            connection.execute("SET LOCAL transaction_read_only = on")
            return records(connection, query, values)
    except psycopg.Error as error:
        if connection.closed:
            raise
        advice = (
            "Ask for the right to read it."
            if isinstance(error, psycopg.errors.InsufficientPrivilege)
            else f"Check the policy's [records.{mapping.name}]."
        )
        message = f"{mapping.table} cannot be read: {error.diag.message_primary}. {advice}"
        raise _Unreadable(message) from None


def _record(mapping: Records, end: End, row: Mapping[str, Any]) -> Record:
    labels = mapping.labels or mapping.fields
    fields = dict(zip(labels, (row[name] for name in mapping.fields), strict=True))
    return Record(end, mapping.name, fields, _url(mapping, {**row, "id": row[mapping.id[-1]]}))


def _url(mapping: Records, row: Mapping[str, Any]) -> str | None:
    # A browser takes dots for a step up the path, however they are encoded.
    names = PLACEHOLDER.findall(mapping.url or "")
    if not mapping.url or any(row[name] in (None, "", ".", "..") for name in names):
        return None
    return PLACEHOLDER.sub(lambda name: percent_encoded(row[name[1]], safe=""), mapping.url)
