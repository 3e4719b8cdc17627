"""CSV that a spreadsheet neither runs nor rewrites, and that reads back to the same values.

Text that a spreadsheet would take for a formula, a date, or a number that it respells gets an
apostrophe in front. Text that ends in a space or an apostrophe gets one behind as well.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

from linkgate.files.json_text import to_json

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What starts a formula, also in full width, and the byte-order mark, which readers drop.
_RISKY_START = frozenset("=+-@\uff1d\uff0b\uff0d\uff20\ufeff")
_RESPELLED = re.compile(
    rf"""(?![1-9]\d{{0,10}}$|0$)                  # a short whole number survives
         (?: [$(]?[\d.,][\d.,:/\ e+%)-]*         # numbers, dates and times
           | {_MONTH}[\ -]?\d+ | \d+[\ -]?{_MONTH}
           | true | false | \#[a-z/0]+[!?]? )""",
    re.IGNORECASE | re.VERBOSE,
)
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


class Verbatim(str):
    """A cell that was marked as text, so it is exactly what its writer meant."""


def _at_risk(text: str) -> bool:
    # Apostrophes are left out so that a guarded cell and its value get the same answer.
    core = text.strip("'")
    return core[:1] in _RISKY_START or core != core.strip() or bool(_RESPELLED.fullmatch(core))


def guard(text: str) -> str:
    if not _at_risk(text):
        return text
    return f"'{text}'" if text[-1] == "'" or text[-1].isspace() else f"'{text}"


def unguard(cell: str) -> str:
    """Undo `guard`, and the `="007"` with which other programs protect an id."""
    text = cell.strip()
    if text[:1] == "'" and _at_risk(text):
        return Verbatim(text[1:].removesuffix("'"))
    if text[:1] == "=" and (formula := _TEXT_FORMULA.fullmatch(text)):
        return Verbatim(formula[1])
    return cell


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float | Decimal) and Decimal(value).is_finite():
        return str(value)
    if isinstance(value, int) and abs(value) < 10**11:
        return str(value)
    return guard(to_json(value) if isinstance(value, dict | list) else str(value))


class SafeCsvWriter:
    """Writes the header at once. Open `out` with `newline=""`.

    Open it as `utf-8-sig` too if it is meant for Excel, which otherwise misreads accents.
    Numbers, booleans and times are written plainly, dicts and lists as JSON, None as a blank.
    """

    def __init__(self, out: IO[str], header: Sequence[str]) -> None:
        self._writer = csv.writer(out)
        self.write(header)

    def write(self, row: Iterable[Any]) -> None:
        self._writer.writerow([_cell(value) for value in row])
