"""What the readers yield: exactly one of these for each row of the file.

`line` is where the row starts: a line of text, a spreadsheet's row number or a Parquet row's
position, counted from 1. `raw` is the row as the file has it, by column name.
"""

from dataclasses import dataclass
from typing import Any

Cells = dict[str, Any]

# The columns that a rejects file adds to its rows.
LINE_COLUMN = "linkgate_line"
REASON_COLUMN = "linkgate_reason"
TEXT_COLUMN = "linkgate_text"
REJECT_COLUMNS = (LINE_COLUMN, REASON_COLUMN, TEXT_COLUMN)


@dataclass(slots=True)
class Claim:
    """A row for the gate to judge.

    `fields` holds the key, the claim and the table's own columns. Every key column is there; any
    other field that the row leaves blank is absent. `confidence_score` is an int that fits
    `integer`, `requires_review` a bool, and everything else text that PostgreSQL can store:
    `evidence` is JSON and `last_reviewed` is ISO 8601 with an offset, or an infinity.
    """

    line: int
    raw: Cells
    fields: dict[str, Any]


@dataclass(slots=True)
class Outcome:
    """What came of a link. `outcome` is the user's word in lower case with single spaces.

    `at` is written like a claim's `last_reviewed`. A trial's row always has `matcher` and a
    `confidence_score` from 0 to 100; other rows have no score and no context.
    """

    line: int
    raw: Cells
    key: dict[str, Any]
    outcome: str
    at: str | None = None
    matcher: str | None = None
    confidence_score: int | None = None
    context: str | None = None


@dataclass(slots=True)
class Unreadable:
    """A row that cannot be put to the database. `raw` is text if it has no cells."""

    line: int
    raw: Cells | str
    reason: str


@dataclass(slots=True)
class Skipped:
    """A sound row that is no link, or has no outcome yet. Reasons are few, so count by them."""

    line: int
    raw: Cells
    reason: str


@dataclass(slots=True)
class Denial(Skipped):
    """A row which says that two records are not the same. `keys` has the pair both ways round."""

    keys: list[dict[str, Any]]
    grounds: str


Record = tuple[int, Cells] | Unreadable
"""A row split into cells, before any meaning is given to them."""


class BadValue(ValueError):
    """Makes one row unreadable. The message continues a sentence that starts with the value."""
