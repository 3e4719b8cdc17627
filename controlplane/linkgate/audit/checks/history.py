"""What one link's events say must be stored for it."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from linkgate.audit.checks.bodies import LegacyClaim, LinkBody

ARRIVAL = "arrival"  # stands for an event with which a rekey brought a row, at any version


class Row(NamedTuple):
    """A link's columns, by the names of their fields. last_reviewed moves with no event."""

    confidence_score: int | None
    confidence_tier: str | None
    match_method: str | None
    matcher: str | None
    context: str | None
    evidence: str | None
    claimed_score: int | None
    claimed_tier: str | None
    evidence_level: str | None
    link_version: int | None
    link_legacy: bool | None
    link_stamp: str | None
    link_hold: int | None = None
    requires_review: bool | None = None


def evidence_digest(text: bytes) -> str:
    return sha256(text).hexdigest()


def summary(kind: str, body: LinkBody) -> tuple[Any, ...]:
    """The little of an event that History.add needs. A row has its evidence as a digest."""
    if kind == "application":
        return (
            *(body.score, body.tier, body.method, body.matcher, body.context),
            evidence_digest(bytes(body.evidence)),
            *(body.claimed_score, body.claimed_tier, body.level, body.version),
            *(False, bytes(body.stamp).decode()),
        )
    if kind == "legacy":
        kept = body.stored or LegacyClaim()
        return (
            *(kept.confidence_score, kept.confidence_tier, kept.match_method),
            *(kept.matcher, kept.context, kept.evidence),
            *(None, None, None, body.version, True, "[]"),
        )
    if kind == "queue":
        return body.item, body.proposal is not None, body.aside
    return (body.action, body.item) if kind == "review" else (body.version,)


@dataclass
class Item:
    id: int
    latest_event: int
    is_hold: bool


class History:
    """Takes a link's events in id order. Only retractions outlast an earlier time under guard."""

    def __init__(self, guard_event: int | None, last_archive: int) -> None:
        self._last_archive = last_archive  # before it, superseded versions may be missing
        self._guard_event = guard_event
        self._lives = 0
        self._latest: tuple[int, Row] | None = None
        self.item: Item | None = None
        self.retraction: int | None = None

    @property
    def stored(self) -> tuple[int, Row] | None:
        """The row, and the event that wrote it."""
        return self._latest if self._lives > 0 else None

    def add(self, id: int, kind: str, facts: list[Any]) -> None:
        if kind == "review" and facts[0] in ("retract", "reinstate"):
            self.retraction = id if facts[0] == "retract" else None
        if self._guard_event is None or id < self._guard_event:
            return
        if kind == "queue":
            self._queue(id, *facts)
        elif kind == "review":
            if self.item and facts[1] == self.item.id:
                self.item = None
        elif kind == "removal":
            self._lives = 0 if id < self._last_archive else self._lives - (facts[0] is not None)
            self._latest = self.item = None
        else:
            row = Row(*facts)
            is_first = row.link_version == 1 or kind == ARRIVAL
            self._lives = 1 if id < self._last_archive else self._lives + is_first
            if not self._latest or (row.link_version or 0) >= (self._latest[1].link_version or 0):
                self._latest = id, row

    def _queue(self, id: int, item: int | None, is_hold: bool, is_aside: bool) -> None:
        if self.item and self.item.id == item:
            latest = self.item.latest_event if is_aside else id
            self.item = Item(self.item.id, latest, is_hold or self.item.is_hold)
        else:
            self.item = Item(item or id, id, is_hold)
