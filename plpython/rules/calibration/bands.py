"""What calibration remembers: each band's factor, and what limits its rises."""

from collections import defaultdict
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..policy import ConsequenceClass
from .pairs import History
from .scopes import BandKey, Scope

SECOND = 1_000_000  # times are microseconds since 1970
HOUR = 3600 * SECOND
DAY = 24 * HOUR


@dataclass
class Band:
    factor: int
    rises: dict[int, int] = field(default_factory=dict)  # by time, for the last day
    arrivals: dict[int, int] = field(default_factory=dict)  # pairs by second, for the last hour
    frozen_until: int = 0

    def allowance(self, limits: ConsequenceClass, now: int) -> int:
        """How much further the daily cap lets the factor rise."""
        self.rises = {time: rise for time, rise in self.rises.items() if time > now - DAY}
        return max(0, limits.max_relax_per_day - sum(self.rises.values()))

    def move(self, factor: int, now: int) -> None:
        if factor > self.factor:
            self.rises[now] = self.rises.get(now, 0) + factor - self.factor
        self.factor = factor

    def receive(self, times: Iterable[int]) -> int:
        """Count pairs recorded at these times, and return the most that any hour then held."""
        seconds = sorted(self.arrivals.items())
        total, oldest, peak = sum(self.arrivals.values()), 0, 0
        for time in sorted(times):
            second = time - time % SECOND
            if seconds and seconds[-1][0] >= second:  # a late commit counts with the newest
                second = seconds[-1][0]
                seconds[-1] = (second, seconds[-1][1] + 1)
            else:
                seconds.append((second, 1))
            total += 1
            while seconds[oldest][0] <= second - HOUR:
                total -= seconds[oldest][1]
                oldest += 1
            peak = max(peak, total)
        self.arrivals = dict(seconds[oldest:])
        return peak

    def inherit(self, other: "Band") -> None:
        """Take on another band's limits, so that a new policy resets none of them."""
        for own, theirs in ((self.rises, other.rises), (self.arrivals, other.arrivals)):
            own.update({time: max(count, own.get(time, 0)) for time, count in theirs.items()})
        self.frozen_until = max(self.frozen_until, other.frozen_until)


@dataclass
class State:
    """The server fills these on demand from its tables. A missing history is an empty one."""

    bands: MutableMapping[BandKey, Band] = field(default_factory=dict)
    histories: MutableMapping[BandKey, History] = field(
        default_factory=lambda: defaultdict(History)
    )
    # The factor by claimed score that each matcher had when the policy last dropped it.
    retired: dict[str, list[int]] = field(default_factory=dict)


class Draft(NamedTuple):
    """An event for the lineage, without who acted."""

    kind: str
    body: dict[str, Any]

    @classmethod
    def about(cls, kind: str, scope: Scope, scores: range, **members: Any) -> "Draft":
        where = {"scope": scope.name, "matcher": scope.matcher, "context": scope.context}
        body = {**where, "band": scores[0], "top": scores[-1], **members}
        return cls(kind, {name: value for name, value in body.items() if value is not None})
