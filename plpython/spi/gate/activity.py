"""What a backend remembers between a statement's triggers.

No event is kept here: errors and nested writes would lose or invent some. The lineage comes from
the transition tables, and these notes only save work that cannot be needed.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from ...rules.claims import Claim
from ...rules.verdict import Verdict


class Decision(NamedTuple):
    row: dict[str, Any]
    claim: Claim
    verdict: Verdict
    at: float  # Unix seconds
    item: int | None = None  # the review item of a hold


class Ticket(NamedTuple):
    """Lets linkgate's own write through. It lives in Python, where SQL cannot forge one."""

    # approved or promoted (store this claim and verdict), cleared (drop the flag and the hold),
    # rescored or adopted (judge the row again), retract or db1 (delete it)
    purpose: str
    claim: Claim | None = None
    verdict: Verdict | None = None
    # Of the judge that gave the verdict, because a new epoch may begin before the write.
    stamp: Callable[[Verdict, str], list[Any]] | None = None


# An inserted row as it was written, its verdict, and when that was given.
Insert = tuple[dict[str, Any], Verdict, float]


class Frame:
    """One statement on one table, at one trigger depth."""

    def __init__(self) -> None:
        # An upsert's BEFORE UPDATE directly follows its BEFORE INSERT, but sees calibrated values.
        self.last_insert: Insert | None = None
        self.refused: dict[str, int] = {}  # by reason
        self._interrupted: list[Insert | None] = []

    def enter(self) -> None:
        """A function in an upsert's SET list may write this table between those two firings."""
        self._interrupted.append(self.last_insert)
        self.last_insert = None

    @property
    def is_open(self) -> bool:
        return bool(self._interrupted)

    def leave(self) -> None:
        self.last_insert = self._interrupted.pop() if self._interrupted else None


class Activity:
    """One table in the current transaction. A flag may be set needlessly, but is never missing."""

    def __init__(self) -> None:
        self.inserted = False
        self.reclaimed = False  # an update stored a new claim
        self.touched = False  # an update stored none
        self.flagged = False
        self.deferred = False  # a failing insert was passed on to its upsert's update
        self.has_retractions = False
        self.start_statement()

    def start_statement(self) -> None:
        """At each statement that the client sends, however many that runs in turn."""
        self.frames: defaultdict[int, Frame] = defaultdict(Frame)  # by trigger depth
        self.rows = 0
        self.allowed: dict[str, bool] = {}  # by matcher
