"""A file of the rows that did not pass, to be mended and loaded again."""

import os
from pathlib import Path
from typing import Any, Self

from linkgate.errors import BadInput
from linkgate.files.json_text import to_json
from linkgate.files.reader import RowFile
from linkgate.files.rows import LINE_COLUMN, REASON_COLUMN, REJECT_COLUMNS, TEXT_COLUMN, Cells
from linkgate.files.safe_csv import SafeCsvWriter
from linkgate.files.text import KEEP_BAD
from linkgate.files.values import marked_if_damaged

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def _as_read(value: Any) -> Any:
    """The reader ignored the spaces around a cell, and took the number 9.0 for the id 9."""
    if type(value) is float and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value.strip() if type(value) is str else value


class RejectsWriter:
    """JSON Lines if `path` ends in .jsonl, .ndjson or .json, and otherwise CSV.

    Each row keeps its columns after `linkgate_line` and `linkgate_reason`. One that could not be
    split into cells is kept whole in `linkgate_text`. The readers ignore all three. Open this after
    `file` and before writing to the database, so that a bad path costs nothing.
    """

    def __init__(self, path: str | os.PathLike[str], file: RowFile[Any]) -> None:
        path = Path(path)
        as_json = path.suffix.lower() in _JSON_SUFFIXES
        if file.is_at(path):
            raise BadInput(f"{path} is the file being read. Give --rejects another name.")
        try:
            # Undecodable bytes stay unreadable, as an escape in JSON and as themselves in CSV.
            # Replacing them would let a damaged id load on the next run.
            encoding, errors = ("utf-8", "backslashreplace") if as_json else ("utf-8-sig", KEEP_BAD)
            self._out = path.open("w", encoding=encoding, errors=errors, newline="")
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
        self._header = [LINE_COLUMN, REASON_COLUMN, *file.columns, TEXT_COLUMN]
        self._csv = None if as_json else SafeCsvWriter(self._out, self._header)
        self._id_columns = file.id_columns
        self.count = 0

    def write(self, line: int, raw: Cells | str, reason: str) -> None:
        """`line` and `raw` are the row's own. `reason` may be the reader's or the gate's."""
        row: Cells = {LINE_COLUMN: line, REASON_COLUMN: reason}
        if isinstance(raw, str):
            row[TEXT_COLUMN] = raw
        else:
            row |= {name: value for name, value in raw.items() if name not in REJECT_COLUMNS}
        try:
            row |= {name: marked_if_damaged(row[name]) for name in self._id_columns if name in row}
            self._write(row)
        except RecursionError:
            flat = {name: v for name, v in row.items() if not isinstance(v, dict | list)}
            self._write(flat | {REASON_COLUMN: f"{reason} (nested values are too deep to copy)"})
        self.count += 1

    def _write(self, row: Cells) -> None:
        if self._csv:
            self._csv.write(_as_read(row.get(column)) for column in self._header)
        else:
            self._out.write(to_json(row) + "\n")

    def close(self) -> None:
        self._out.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
