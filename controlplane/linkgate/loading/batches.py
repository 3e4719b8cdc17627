"""Takes a file a batch at a time, and accounts for every row."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from linkgate.files import Claim, Outcome, RejectsWriter, Skipped, Unreadable
from linkgate.files.reader import RowFile

Row = TypeVar("Row", Claim, Outcome)
Advance = Callable[[int], None]

# A row with this result was neither judged nor recorded, so its owner has something to mend.
FAILED = "failed"
_BATCH_CHARACTERS = 8_000_000
_EXAMPLES = 5


class Result(NamedTuple):
    """What became of one row that the database did not simply take."""

    status: str
    reason: str
    detail: str = ""


Send = Callable[[list[Row]], dict[int, Result]]


@dataclass
class Summary:
    rows: int = 0
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by status and reason
    flags: Counter[str] = field(default_factory=Counter)  # of the claims that passed
    examples: list[tuple[int, str]] = field(default_factory=list)  # the first few lines at fault

    def total(self, status: str) -> int:
        return sum(count for (own, _), count in self.counts.items() if own == status)


def run_batches(
    file: RowFile[Row],
    size: int,
    send: Send[Row],
    summary: Summary,
    rejects: RejectsWriter | None,
    advance: Advance | None,
) -> None:
    """`send` counts the rows that it succeeds with, and returns the others by their place."""
    for batch in _batches(file, size):
        rows = [row for row in batch if not isinstance(row, Skipped | Unreadable)]
        results = send(rows) if rows else {}
        places = iter(range(len(rows)))
        for row in batch:
            result: Result | None
            if isinstance(row, Skipped):
                result = Result("skipped", row.reason)
            elif isinstance(row, Unreadable):
                result = Result(FAILED, "unreadable", row.reason)
            else:
                result = results.get(next(places))
            if result is None:
                continue
            summary.counts[result.status, result.reason] += 1
            why = ": ".join(filter(None, result[1:]))
            if result.detail and len(summary.examples) < _EXAMPLES:
                summary.examples.append((row.line, why))
            if rejects:
                rejects.write(row.line, row.raw, why)
        summary.rows += len(batch)
        if advance:
            advance(len(batch))


def _batches(file: RowFile[Row], size: int) -> Iterator[list[Row | Skipped | Unreadable]]:
    batch: list[Row | Skipped | Unreadable] = []
    characters = 0
    for row in file:
        batch.append(row)
        characters += _length(row)
        if len(batch) == size or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _length(row: Claim | Outcome | Skipped | Unreadable) -> int:
    if isinstance(row.raw, str):
        return len(row.raw)
    # A cell costs memory however short it is.
    return 16 * len(row.raw) + len(repr(row.raw))
