"""What reading claims and reading outcomes have in common."""

import os
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Generic, Self, TypeVar

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.columns import Columns, listed
from linkgate.files.formats import open_table
from linkgate.files.json_rows import json_record
from linkgate.files.options import ReadOptions
from linkgate.files.rows import (
    REJECT_COLUMNS,
    TEXT_COLUMN,
    BadValue,
    Cells,
    Record,
    Skipped,
    Unreadable,
)
from linkgate.files.source import Source, open_source, source_name
from linkgate.files.survey import check_scale, survey
from linkgate.files.times import TimeReader
from linkgate.files.values import Convert, is_missing

Row = TypeVar("Row")

TableColumns = Iterable[str] | Mapping[str, str]
"""Column names, or names with their types as `format_type` spells them. The default is text."""

_BY_TYPE: dict[str, Convert] = {
    "boolean": values.or_null(values.boolean),
    "json": values.jsonb,
    "jsonb": values.jsonb,
    **dict.fromkeys(("smallint", "integer", "bigint"), values.or_null(values.integer)),
    **dict.fromkeys(("numeric", "real", "double"), values.or_null(values.numeric)),
}
_TIME_TYPES = ("date", "timestamp", "timestamptz")


class BadRow(Exception):
    """The message is the row's reason for being unreadable."""


def typed(columns: TableColumns) -> dict[str, str]:
    return dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns, "text")


def base_type(name: str) -> str:
    return name if name.endswith("]") else name.replace("(", " ").partition(" ")[0]


def read_cell(cells: Cells, column: str | None, convert: Convert) -> Any:
    """None for a blank. A bad value becomes a BadRow that names it."""
    if column is None or is_missing(value := cells.get(column)):
        return None
    try:
        return convert(value)
    except BadValue as error:
        shown = value.strip() if isinstance(value, str) else value
        shown = "" if isinstance(shown, dict | list) else f" {str(shown)[:60]!r}"
        raise BadRow(f"{column}{shown} {error}") from None


class RowFile(ABC, Generic[Row]):
    """A file that has been through its first pass. Iterate it, as often as needed, and close it.

    Attributes:
        name: The path, or "standard input".
        format: csv, tsv, json, jsonl, xlsx or parquet.
        total: How many rows iteration yields, of all kinds.
        columns: The file's columns, as it spells them.
        id_columns: Those that hold the key's text.
        ignored_columns: Those that match nothing.
        notes: Sentences for the user on what was ignored or assumed.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        key: Sequence[str],
        types: Mapping[str, str],
        *,
        roles: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        """`types` has every field. `roles` are other columns that mean something."""
        self.name = source_name(source)
        self._source = source
        self.options = options
        self.key = tuple(key)
        self._types = {field: base_type(kind) for field, kind in types.items()}
        self._columns = Columns([*types, *roles], options.column_map, aliases or {})
        with ExitStack() as stack:
            data = open_source(source, stack)
            self._table = open_table(data, self.name, self._columns.knows, options)
            self.format = self._table.format
            self._columns.add(self._table.columns)
            time_fields = [field for field, kind in self._types.items() if kind in _TIME_TYPES]
            found = survey(self._records(), self.name, self._columns, time_fields, options)
            self.total, self.notes = found.total, found.notes
            self._read_time = values.or_null(TimeReader(found.date_order, options.zone()))
            self._plan_reading()
            self._stack = stack.pop_all()

    def _plan_reading(self) -> None:
        columns = self._columns
        self._plan = [
            (field, column, self._converter(field))
            for field in self._types
            for column in columns.holding.get(field, ())
        ]
        self._defaults = dict(self._default(*pair) for pair in self.options.defaults.items())
        self._matcher = self.options.matcher and self._default("matcher", self.options.matcher)[1]
        self.id_columns = [column for _, column, read in self._plan if read is values.identifier]
        used = {column for _, column, _ in self._plan}
        if columns.names:
            for field, column in columns.mapped.items():
                if field not in columns.holding:
                    raise columns.lacks(self.name, repr(column), f"Correct --map {field}=...")
            used.update(self._prepare())
        self.columns = list(columns.names)
        self.ignored_columns = [column for column in self.columns if column not in used]
        if not self.total:
            self.notes.append(f"{self.name} has no rows.")
        if self._table.encoding == "cp1252" and not self.options.encoding:
            self.notes.append("The text is read as cp1252. If it is not, pass --encoding.")
        if self._matcher and "matcher" in columns.holding:
            self.notes.append("--matcher replaces the file's own matcher column.")

    def _converter(self, field: str) -> Convert:
        kind = self._types[field]
        if field == "confidence_score":
            return values.or_null(partial(values.score, scale=self.options.score_scale or 100))
        if kind in _TIME_TYPES:
            return self._read_time
        return _BY_TYPE.get(kind, values.identifier if field in self.key else values.text)

    def _default(self, name: str, value: str) -> tuple[str, Any]:
        field = self._columns.field(name, "--default")
        if field not in self._types:
            raise BadInput(f"--default cannot set {name!r}. Use {listed(self._types)}.")
        try:
            converted = read_cell({field: value}, field, self._converter(field))
        except BadRow as error:
            raise BadInput(f"In the options, {error}.") from None
        if field == "confidence_score" and converted is not None:
            check_scale(value, self.options)
        if converted is None:
            raise BadInput(f"In the options, {field} is blank. Give it a value.")
        return field, converted

    def _require(self, fields: Iterable[str]) -> None:
        for field in fields:
            if field not in self._columns.holding and field not in self._defaults:
                advice = f"Name the one that holds it with --map {field}=COLUMN."
                raise self._columns.lacks(self.name, f"for {field}", advice)

    @abstractmethod
    def _prepare(self) -> Iterable[str]:
        """Check that the columns are enough. Returns those used other than as a field."""

    @abstractmethod
    def _row(self, line: int, cells: Cells) -> Row | Skipped:
        """May raise BadRow."""

    def _records(self) -> Iterator[Record]:
        for record in self._table.records():
            if isinstance(record, tuple) and TEXT_COLUMN in record[1]:
                yield _from_rejects(*record)
            else:
                yield record

    def _read_fields(self, cells: Cells, only: Sequence[str] = ()) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        plan = [step for step in self._plan if step[0] in only] if only else self._plan
        for field, column, convert in plan:
            value = read_cell(cells, column, convert)
            if value is not None and fields.setdefault(field, value) != value:
                raise BadRow(f"{listed(self._columns.holding[field])} give {field} two values")
        return fields

    def _typed_ids(self, ids: Mapping[str, str | None]) -> dict[str, Any]:
        """The key's fields that a dialect supplies, spelled as they would be in a column."""
        found = {
            field: read_cell({field: value}, field, self._converter(field))
            if self._types[field] != "text"
            else value
            for field, value in ids.items()
        }
        return {field: value for field, value in found.items() if value is not None}

    def _complete(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self._defaults:
            fields = self._defaults | fields
        if self._matcher:
            fields["matcher"] = self._matcher
        for column in self.key:
            if column not in fields:
                raise BadRow(f"{column} is missing, and it is part of the key")
        return fields

    def both_ways(self, fields: Mapping[str, Any]) -> list[dict[str, Any]]:
        """A row's key, then the same reversed if it is a pair of one type."""
        ends = [fields[name] for name in self.key]
        is_pair = len(self.key) == 2 and len({self._types[name] for name in self.key}) == 1
        orders = [ends, ends[::-1]] if is_pair else [ends]
        return [dict(zip(self.key, order, strict=True)) for order in orders]

    def __iter__(self) -> Iterator[Row | Skipped | Unreadable]:
        for record in self._records():
            if isinstance(record, Unreadable):
                yield record
                continue
            try:
                yield self._row(*record)
            except BadRow as error:
                yield Unreadable(*record, str(error))

    def is_at(self, path: str | os.PathLike[str]) -> bool:
        """Whether writing to `path` would destroy this file."""
        source = self._source
        try:
            if source == "-":
                read = os.fstat(sys.stdin.fileno())
            else:
                read = os.stat(source if isinstance(source, str | os.PathLike) else source.fileno())
            return stat.S_ISREG(read.st_mode) and os.path.samestat(read, os.stat(path))
        except OSError:
            return False

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _from_rejects(line: int, cells: Cells) -> Record:
    """A line that had no cells is mended either in its text or by filling in the columns."""
    text = cells[TEXT_COLUMN]
    if is_missing(text) or any(k not in REJECT_COLUMNS and not is_missing(cells[k]) for k in cells):
        return line, cells
    if str(text).lstrip().startswith("{"):
        return json_record(line, str(text))
    return Unreadable(line, str(text), f"the row is still in {TEXT_COLUMN}; fill in its columns")
