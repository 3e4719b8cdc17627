"""Excel workbooks, read as their cells are shown where that changes the meaning."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from linkgate.errors import BadInput
from linkgate.files.header import SEARCHED_ROWS, Header, Known, header_rank, is_blank
from linkgate.files.rows import Record
from linkgate.files.safe_csv import unguard
from linkgate.files.source import missing_extra

_PERCENT_FORMAT = re.compile(r"[0#.,]+ ?%")
# A digit, a locale, quoted text, an escaped character, or one that stands for itself.
_PART_OF_AN_ID_FORMAT = re.compile(r'0|\[\$-\w+\]|"[^"]*"|\\.|[-+() ]')


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unguard(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        pattern = cell.number_format or ""
        if _PERCENT_FORMAT.match(pattern):
            return f"{Decimal(f'{value:.15g}').scaleb(2):f}%"
        if isinstance(value, float):
            # Excel shows 15 digits, so a formula's 28.999999999999996 means 29. A probability
            # just short of 1 is not to become certainty that way.
            shown = float(f"{value:.15g}")
            return value if shown == 1 else shown
        if value >= 10**15:
            return float(value)
        return _padded(value, pattern.partition(";")[0])
    return value


def _padded(number: int, pattern: str) -> int | str:
    """As shown, under a format for ids such as 00000, 000-00-0000 or "ID"0000."""
    parts = _PART_OF_AN_ID_FORMAT.findall(pattern)
    places = parts.count("0")
    if number < 0 or places < 2 or "".join(parts) != pattern:
        return number
    digits = str(number).zfill(places)
    extra = len(digits) - places
    fill = iter([digits[: extra + 1], *digits[extra + 1 :]])
    return "".join(next(fill) if part == "0" else _literal(part) for part in parts)


def _literal(part: str) -> str:
    return "" if part.startswith("[") else part.strip('"') if part.startswith('"') else part[-1]


class Workbook:
    """Picks the sheet whose header fits best, unless one is named."""

    def __init__(self, data: IO[bytes], known: Known, name: str, sheet: str | None) -> None:
        try:
            import openpyxl
        except ImportError:
            raise missing_extra(name, "an Excel workbook", "xlsx") from None
        self._name = name
        with self._reading():
            sheets = openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets
        titles = ", ".join(repr(each.title) for each in sheets)
        if sheet is None:
            sheets = [each for each in sheets if each.sheet_state == "visible"]
        else:
            sheets = [each for each in sheets if each.title.casefold() == sheet.casefold()]
        if not sheets:
            raise BadInput(f"{name} has no such sheet. Give --sheet one of: {titles}.")
        found = [(*self._find_header(each, known), each) for each in sheets]
        rank, self._header_row, row, self._sheet = max(found, key=lambda each: each[0])
        rivals = [repr(each.title) for (hits, _), *_, each in found if hits >= max(2, rank[0] - 1)]
        if len(rivals) > 1:
            raise BadInput(f"{name} has rows on sheets {', '.join(rivals)}. Pick one with --sheet.")
        self.header = Header(row, known, f"{name}, row {self._header_row}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which go unused
                yield
        except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
            raise BadInput(
                f"{self._name} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
            ) from None

    def _rows(self, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
        sheet.reset_dimensions()  # some programs record a smaller sheet than they wrote
        rows = enumerate(sheet.iter_rows(), 1)
        while True:
            with self._reading():
                batch = [(n, [_shown(cell) for cell in row]) for n, row in islice(rows, 100)]
            if not batch:
                return
            yield from (each for each in batch if not is_blank(each[1]))

    def _find_header(self, sheet: Any, known: Known) -> tuple[tuple[int, int], int, list[Any]]:
        top = islice(self._rows(sheet), SEARCHED_ROWS)
        ranked = [(header_rank(row, known), number, row) for number, row in top]
        return max(ranked, key=lambda each: each[0], default=((0, 0), 0, []))

    def records(self) -> Iterator[Record]:
        header = self.header
        for number, row in self._rows(self._sheet):
            if number > self._header_row and not header.holds_no_data(row):
                beside = enumerate(row[header.width :], header.width + 1)
                notes = {f"column {n}": cell for n, cell in beside if not is_blank([cell])}
                yield number, header.cells(row) | notes
