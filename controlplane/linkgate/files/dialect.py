"""A matcher's own output format, which says in other columns what a claim's fields say."""

from collections.abc import Sequence
from typing import Any, Protocol

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.columns import Columns
from linkgate.files.rows import Cells


class Dialect(Protocol):
    used: list[str | None]
    """The file's columns that it accounts for."""
    id_columns: list[str]
    inherited: Cells
    """Cells that the file states once for all its rows."""
    notes: list[str]

    def ids(self, cells: Cells) -> dict[str, str | None]:
        """The key's fields that no column holds by name."""

    def not_a_link(self, cells: Cells) -> str | None:
        """The reason, if the row claims no identity."""

    def fields(self, cells: Cells) -> dict[str, Any]:
        """Used where the row has no value of its own. None is no value."""


def unfilled_sides(key: Sequence[str], columns: Columns, kind: str) -> list[tuple[str, int]]:
    """Key columns that must come from a pair's ids: 0 for the left and 1 for the right."""
    unfilled = [column for column in key if column not in columns.holding]
    if len(key) == 2:
        return [(column, key.index(column)) for column in unfilled]
    if len(unfilled) not in (0, 2):
        raise BadInput(
            f"{kind} gives two ids, but the table's key is ({', '.join(key)}). "
            "Fill its columns with --map FIELD=COLUMN."
        )
    return [(column, side) for side, column in enumerate(unfilled)]


@values.or_null
def probability(value: Any) -> int | None:
    """As a score. pandas writes a blank in JSON as NaN."""
    return None if value != value else values.score(value, 1)
