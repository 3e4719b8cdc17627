"""Sends a file a batch at a time, one row for each link and matcher, and accounts for every row."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from linkgate.files import RejectsWriter, Skipped, Unreadable
from linkgate.loading.repeats import Repeats, Row
from linkgate.loading.spool import REPEATED, Result, Spool, Strength, open_spool

Advance = Callable[[int], None]
Send = Callable[[list[Row]], dict[int, Result]]
"""Counts the rows that it succeeds with, and returns the others by their place in the list."""

_EXAMPLES = 5
# How many of a link's rows are tried, while each proves unfit. A file may have a million.
_CHOICES = 3


class Withdrawn(NamedTuple):
    matcher: str | None
    links: int
    queued: int  # those of them whose stored row is this matcher's


@dataclass
class Summary:
    rows: int = 0
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by status and reason
    flags: Counter[str] = field(default_factory=Counter)  # of the claims that passed
    examples: list[tuple[int, str]] = field(default_factory=list)  # the first few lines at fault
    finding: str | None = None  # what is wrong with the file as a whole
    withdrawn: list[Withdrawn] | None = None  # by a complete load
    decisions: Counter[str] = field(default_factory=Counter)  # made from outcomes

    def total(self, status: str) -> int:
        return sum(count for (own, _), count in self.counts.items() if own == status)


def run_batches(
    rows: Iterable[Row | Skipped | Unreadable],
    size: int,
    send: Send[Row],
    summary: Summary,
    rejects: RejectsWriter | None,
    advance: Advance | None,
    *,
    repeats: Repeats[Row],
    strength: Strength[Row] | None = None,
    retried: str | None = None,
    then: Callable[[Spool[Row]], None] | None = None,
) -> None:
    """Whatever order `strength` gives the sending, results are told in the file's.

    Rows whose reason is `retried` are sent once more at the end. `then` is called only if every
    row has been dealt with, and the summary is whole.
    """
    sent = 0

    def send_due(spool: Spool[Row], advance: Advance | None) -> None:
        nonlocal sent
        for batch in spool.batches(size):
            places = list(batch)
            results = send(list(batch.values()))
            spool.record({places[at]: result for at, result in results.items()})
            if advance:
                sent += len(batch)
                advance(len(batch))

    with open_spool(repeats, strength) as spool:
        summary.rows = spool.fill(rows)
        try:
            for choice in range(_CHOICES):
                if choice:
                    spool.choose_again()
                send_due(spool, advance)
            if retried:
                spool.try_again(retried)
                send_due(spool, None)
        finally:  # an interrupted load keeps its rejects
            _account(spool, summary, rejects)
        if advance:
            advance(summary.rows - sent)
        if then:
            then(spool)


def _account(spool: Spool[Row], summary: Summary, rejects: RejectsWriter | None) -> None:
    for row, (status, reason, detail, _), is_reject in spool.results():
        summary.counts[status, reason] += 1
        why = f"{reason}: {detail}" if detail else reason
        is_news = reason != REPEATED or summary.counts[status, reason] == 1
        if detail and is_news and len(summary.examples) < _EXAMPLES:
            summary.examples.append((row.line, why))
        if rejects and is_reject:
            rejects.write(row.line, row.raw, why)
