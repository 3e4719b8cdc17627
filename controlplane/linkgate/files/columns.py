"""Which of a file's columns holds which field."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from linkgate.errors import BadInput
from linkgate.files.rows import REJECT_COLUMNS

# JSON rows can each bring new keys, and memory must stay flat.
_MAX_UNKNOWN_COLUMNS = 5000


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    """`Source ID`, `sourceId` and `source_id` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def listed(names: Iterable[str], limit: int = 30) -> str:
    shown = [repr(name[:60]) for name in names]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


class Columns:
    """Grows as columns are met. A field has several if JSON rows spell it differently."""

    def __init__(
        self, fields: Sequence[str], column_map: Mapping[str, str], aliases: Mapping[str, str]
    ) -> None:
        self._fields = list(fields)
        self._by_spelling = {squash(alias): field for field, alias in aliases.items()}
        self._by_spelling |= {squash(field): field for field in reversed(fields)}
        self.mapped = dict(self._oriented(*pair) for pair in column_map.items())
        self.names: dict[str, None] = {}
        self.holding: dict[str, list[str]] = {}

    def _field_named(self, name: str) -> str | None:
        return name if name in self._fields else self._by_spelling.get(squash(name))

    def field(self, name: str, option: str) -> str:
        """The field that the user means by `name`."""
        if field := self._field_named(name):
            return field
        nearest = difflib.get_close_matches(name, self._fields, 1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {listed(self._fields)}."
        raise BadInput(f"{option} names {name!r}, which is not a field. {hint}")

    def _oriented(self, field: str, column: str) -> tuple[str, str]:
        if not self._field_named(field) and self._field_named(column):
            field, column = column, field
        return self.field(field, "--map FIELD=COLUMN"), column

    def _fields_in(self, column: str) -> list[str]:
        mapped = [field for field, name in self.mapped.items() if squash(name) == squash(column)]
        own = self._field_named(column)
        return mapped or ([own] if own and own not in self.mapped else [])

    def knows(self, column: str) -> bool:
        return bool(self._fields_in(column))

    def add(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column in self.names or column in REJECT_COLUMNS:
                continue
            fields = self._fields_in(column)
            if fields or len(self.names) < _MAX_UNKNOWN_COLUMNS:
                self.names[column] = None
            for field in fields:
                self.holding.setdefault(field, []).append(column)

    def find(self, name: str) -> str | None:
        """The column for a field, or else the column of that name."""
        return next(iter(self.spellings(name)), None)

    def spellings(self, name: str) -> list[str]:
        """Every column for a field, and every column of that name whatever --map has made of it."""
        named = (column for column in self.names if squash(column) == squash(name))
        return list(dict.fromkeys([*self.holding.get(name, ()), *named]))

    def lacks(self, name: str, what: str, advice: str) -> BadInput:
        return BadInput(f"{name} has no column {what}. Its columns: {listed(self.names)}. {advice}")
