"""Merges from a file: each row says that the record `from` is the record `to`."""

from collections.abc import Iterable

from linkgate.errors import BadInput
from linkgate.files.options import ReadOptions
from linkgate.files.reader import RowFile
from linkgate.files.rows import Cells, Unreadable
from linkgate.files.source import Source

_FIELDS = ("from", "to")


class _MergeFile(RowFile[tuple[str, str]]):
    def _prepare(self) -> Iterable[str]:
        self._require(_FIELDS)
        return ()

    def _row(self, line: int, cells: Cells) -> tuple[str, str]:
        fields = self._complete(self._read_fields(cells))
        return str(fields["from"]), str(fields["to"])


def read_merges(source: Source, id_type: str, options: ReadOptions) -> list[tuple[str, str]]:
    """Every row or none, as half of a list of merges is worse than none of it."""
    merges = []
    with _MergeFile(source, options, _FIELDS, dict.fromkeys(_FIELDS, id_type)) as file:
        for row in file:
            if isinstance(row, Unreadable):
                raise BadInput(f"{file.name}, line {row.line}: {row.reason}. Nothing was changed.")
            assert isinstance(row, tuple)
            merges.append(row)
    return merges
