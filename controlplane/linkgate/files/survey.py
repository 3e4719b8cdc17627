"""The first pass: counts rows, gathers columns and settles what no single row can."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.columns import Columns
from linkgate.files.options import DateOrder, ReadOptions
from linkgate.files.rows import BadValue, Record, Unreadable
from linkgate.files.times import possible_dates

_SCALE_ADVICE = (
    "Pass --score-scale 1 if scores run from 0 to 1, or --score-scale 100 if from 0 to 100."
)
_ORDER_ADVICE = "Pass --date-order dmy for day first, or --date-order mdy for month first."


@dataclass
class _Scores:
    name: str
    first_one: str | None = None
    any_above_one: bool = False

    def see(self, line: int, column: str, value: Any) -> None:
        if self.any_above_one and (type(value) is int or (type(value) is str and value.isdigit())):
            return
        try:
            number = values.number(value)
        except BadValue:
            return
        if values.is_percentage(value):
            return
        if 0 < number < 1:
            raise BadInput(f"{_at(self.name, line, column, value)} has no scale. {_SCALE_ADVICE}")
        if number == 1 and not self.first_one:
            self.first_one = _at(self.name, line, column, value)
        self.any_above_one |= number > 1

    def settle(self) -> None:
        if self.first_one and not self.any_above_one:
            raise BadInput(
                f"{self.first_one} could be certainty or 1 in 100, as no score is higher. "
                + _SCALE_ADVICE
            )


@dataclass
class _Dates:
    name: str
    first_doubt: str | None = None
    proofs: dict[DateOrder, str] = field(default_factory=dict)

    def see(self, line: int, column: str, value: Any) -> None:
        dates = possible_dates(value)
        if len(dates) == 1 and (order := next(iter(dates))) not in self.proofs:
            self.proofs[order] = f"{value.strip()!r} on line {line}"
        elif not self.first_doubt and len(set(dates.values())) > 1:
            readings = " or ".join(f"{day.day} {day:%B}" for day in dates.values())
            self.first_doubt = f"{_at(self.name, line, column, value)} could be {readings}"

    def settle(self) -> DateOrder | None:
        if not self.first_doubt:
            return None
        if len(self.proofs) == 1:
            return next(iter(self.proofs))
        mixed = f", and the file has both {' and '.join(self.proofs.values())}" * bool(self.proofs)
        raise BadInput(f"{self.first_doubt}{mixed}. {_ORDER_ADVICE}")


def _at(name: str, line: int, column: str, value: Any) -> str:
    return f"{name}, line {line}: {column} {str(value).strip()!r}"


def check_scale(default: str, options: ReadOptions) -> None:
    """A score given as an option is open to the same doubt as one in the file."""
    if (
        not (options.score_scale or values.is_percentage(default))
        and 0 < values.number(default) <= 1
    ):
        raise BadInput(f"--default confidence_score={default} has no scale. {_SCALE_ADVICE}")


@dataclass(frozen=True)
class Survey:
    total: int
    date_order: DateOrder | None
    notes: list[str]


def survey(
    records: Iterator[Record],
    name: str,
    columns: Columns,
    time_fields: Sequence[str],
    options: ReadOptions,
) -> Survey:
    """Adds to `columns`. Raises BadInput if the scores' scale or the dates' order is in doubt."""
    scores, dates = _Scores(name), _Dates(name)

    def watched() -> Iterable[tuple[str, _Scores | _Dates]]:
        if options.score_scale is None:
            yield from ((each, scores) for each in columns.holding.get("confidence_score", ()))
        if options.date_order is None:
            yield from ((each, dates) for f in time_fields for each in columns.holding.get(f, ()))

    total = 0
    watching = list(watched())
    seen = columns.names.keys()
    for record in records:
        total += 1
        if isinstance(record, Unreadable):
            continue
        line, cells = record
        if not cells.keys() <= seen:
            columns.add(cells)
            watching = list(watched())
        for column, watcher in watching:
            if (value := cells.get(column)) is not None:
                watcher.see(line, column, value)
    scores.settle()
    if order := dates.settle():
        return Survey(total, order, [f"Dates are read as {order}, like {dates.proofs[order]}."])
    return Survey(total, options.date_order, [])
