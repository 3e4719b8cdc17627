"""CSV and TSV, in which one stray quote costs one row."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

from linkgate.errors import BadInput
from linkgate.files.header import SEARCHED_ROWS, Header, Known, header_rank, is_blank
from linkgate.files.json_text import DECODER, JSON_ERRORS
from linkgate.files.rows import Record, Unreadable
from linkgate.files.safe_csv import unguard
from linkgate.files.text import BOM, MAX_ROW_CHARS, TOO_LONG, Overlong, numbered_lines

_DELIMITERS = ",\t;|"
_CODE_FENCE = "```"
_MAX_COMMENT_LINES = 20_000
_MAX_SEARCHED_CHARS = 2**21

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))


def _parse(lines: Iterable[str], delimiter: str, *, strict: bool) -> tuple[list[str], int]:
    """The first row (empty if malformed), and how many lines it took."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return [], reader.line_num


def _is_json(cell: str) -> bool:
    try:
        return isinstance(DECODER.decode(cell), dict | list)
    except JSON_ERRORS:
        return False


def _is_comment(line: str) -> bool:
    return line.lstrip('"').startswith("#")


class Delimited:
    """Finds the header and the delimiter together, below any title or comments."""

    def __init__(self, data: IO[bytes], encoding: str, known: Known, name: str) -> None:
        self._data, self._encoding, self._name = data, encoding, name
        top = self._top_lines()
        best = (-1, 0), 0, ",", [""], 1
        for index, line in enumerate(top):
            if line.startswith("# ") and not any(d in line.strip() for d in _DELIMITERS):
                continue
            for delimiter in _DELIMITERS:
                row, span = _parse(top[index : index + 10], delimiter, strict=True)
                if not row:
                    row, span = _parse([line], delimiter, strict=False)
                if (rank := header_rank(row, known)) > best[0]:
                    best = rank, index, delimiter, row, span
        _, index, self.delimiter, row, span = best
        self._header_end = index + span
        self.header = Header(row, known, f"{name}, line {index + 1}")
        self.comments = [self._comment(line) for line in top[:index] if _is_comment(line)]

    def _top_lines(self) -> list[str]:
        top: list[str] = []
        rows = size = 0
        for _, line in islice(numbered_lines(self._data, self._encoding), _MAX_COMMENT_LINES):
            top.append(line)
            size += len(line)
            rows += bool(line.strip(f"{_DELIMITERS} \r\n")) and not _is_comment(line)
            if rows == SEARCHED_ROWS or size > _MAX_SEARCHED_CHARS:
                break
        return top

    def _comment(self, line: str) -> str:
        """A spreadsheet pads a comment with empty cells, and may quote it."""
        if line.startswith('"'):
            line = self.delimiter.join(_parse([line], self.delimiter, strict=False)[0])
        return line.rstrip(f"{self.delimiter}\r\n")[1:]

    def records(self) -> Iterator[Record]:
        header, delimiter = self.header, self.delimiter
        lines = islice(numbered_lines(self._data, self._encoding), self._header_end, None)
        put_back: deque[tuple[int, str]] = deque()

        def next_line() -> tuple[int, str] | None:
            return put_back.popleft() if put_back else next(lines, None)

        def continued(first: str, borrowed: list[tuple[int, str]]) -> Iterator[str]:
            yield first
            size = len(first)
            while size < MAX_ROW_CHARS and (following := next_line()):
                borrowed.append(following)
                size += len(following[1])
                yield following[1]

        for number, whole in iter(next_line, None):
            line = whole.removeprefix(BOM)
            text = line.rstrip("\r\n")
            if isinstance(whole, Overlong):
                yield Unreadable(number, text, TOO_LONG)
                continue
            borrowed: list[tuple[int, str]] = []
            if '"' not in line:
                row = text.split(delimiter)
            else:
                row, _ = _parse(continued(line, borrowed), delimiter, strict=True)
                if not row or (borrowed and not self._fits(row, exactly=True)):
                    put_back.extendleft(reversed(borrowed))
                    borrowed, row = [], self._repair(text)
                elif borrowed and self._swallows_rows(row, [line, *(x for _, x in borrowed)]):
                    raise BadInput(
                        f"{self._name}, line {number}: a quote opens a cell that runs to line "
                        f"{borrowed[-1][0]}, but each of these lines looks like a whole row. "
                        'If they are rows, write each such cell as "12"" pipe", in quotes and with '
                        "its own quote doubled. If it is one cell, take out its line breaks."
                    )
            if not row:
                yield Unreadable(number, text, "a quote is unclosed or out of place")
            elif len(row) > header.width and not self._fits(row, exactly=False):
                reason = f"{len(row)} cells under {header.width} columns"
                yield Unreadable(number, text, f"{reason}; quote any cell that has {delimiter!r}")
            elif not header.holds_no_data(row) and text != _CODE_FENCE:
                if "'" in line or "=" in line or borrowed:
                    row = [unguard(cell) for cell in row]
                yield number, header.cells(row)

    def _fits(self, row: list[str], *, exactly: bool) -> bool:
        width = self.header.width
        return is_blank(row[width:]) and (len(row) >= width or not exactly)

    def _swallows_rows(self, row: list[str], lines: list[str]) -> bool:
        """Two stray quotes in a column join one row's left part to a later row's right part."""
        if all(_is_json(cell) for cell in row if "\n" in cell or "\r" in cell):
            return False
        # Cells are counted with quotes as mere characters, and as quotes.
        *others, last = (
            (line.count(self.delimiter) + 1, len(_parse([line], self.delimiter, strict=False)[0]))
            for line in lines
            if line.strip()
        )
        # The last line completes the row. The others may lack their trailing blanks.
        width = len(row)
        return width in last and all(max(n) > width / 2 and min(n) <= width for n in others)

    def _repair(self, text: str) -> list[str]:
        """Allow spaces after a closing quote, and TSV in which a quote is only a character."""
        trimmed = re.sub(rf'"[^\S\t]+(?={re.escape(self.delimiter)}|$)', '"', text)
        row, _ = _parse([trimmed], self.delimiter, strict=True)
        if not row and self.delimiter == "\t" and text.count("\t") + 1 == self.header.width:
            return text.split("\t")
        return row
