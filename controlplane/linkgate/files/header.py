"""The header of a CSV file or a sheet: where it is, and rows named by it."""

from collections.abc import Callable, Sequence
from typing import Any

from linkgate.errors import BadInput
from linkgate.files.rows import Cells
from linkgate.files.safe_csv import unguard

Known = Callable[[str], bool]
"""Whether a column's name means something to the reader."""

SEARCHED_ROWS = 50


def _name(cell: Any) -> str:
    return "" if cell is None else unguard(str(cell)).strip()


def header_rank(row: Sequence[Any], known: Known) -> tuple[int, int]:
    """The header is the row that names most known columns or, failing that, the widest."""
    names = {_name(cell) for cell in row} - {""}
    hits = sum(map(known, names))
    return hits, 0 if hits > 1 else len(names)


def is_blank(row: Sequence[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


class Header:
    def __init__(self, row: Sequence[Any], known: Known, where: str) -> None:
        self._row = list(row)
        self._unnamed: list[str] = []
        self._names: list[str] = []
        for position, name in enumerate(map(_name, row), 1):
            if not name:
                name = f"column {position}"
                self._unnamed.append(name)
            elif name in self._names:
                if known(name):
                    raise BadInput(f"{where}: two columns are named {name!r}. Rename or drop one.")
                name = f"{name} (column {position})"
            self._names.append(name)
        self.width = len(self._names)
        self.columns = [name for name in self._names if name not in self._unnamed]

    def holds_no_data(self, row: list[Any]) -> bool:
        """A blank row, or the header again where two files were joined."""
        first = row[0] if row else None
        if isinstance(first, str) and first.strip():
            return row == self._row
        return is_blank(row) or row == self._row

    def cells(self, row: Sequence[Any]) -> Cells:
        """A short row lacks its last cells: spreadsheets leave out trailing blanks."""
        cells = dict(zip(self._names, row, strict=False))
        for name in self._unnamed:
            if is_blank([cells.get(name)]):
                cells.pop(name, None)
        return cells
