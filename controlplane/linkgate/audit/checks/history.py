"""What one link's events say must be stored for it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from linkgate.audit.checks.bodies import LegacyClaim, parts_of
from linkgate.audit.checks.facts import Fact
from linkgate.plpython.rules.known_false import Falsity

_OF_FALSITY = frozenset({"outcome", "finding", "queue", "review", "removal"})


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


def logged_row(fact: Fact) -> list[Any]:
    """The first columns of the Row that an event stored. Its evidence is a digest."""
    body = fact.body
    if fact.kind == "application":
        return [
            *(body.score, body.tier, body.method, body.matcher, body.context, fact.evidence),
            *(body.claimed_score, body.claimed_tier, body.level, body.version),
            *(False, fact.stamp.decode()),
        ]
    kept = body.stored or LegacyClaim()
    return [
        *(kept.confidence_score, kept.confidence_tier, kept.match_method),
        *(kept.matcher, kept.context, kept.evidence),
        *(None, None, None, body.version, True, "[]"),
    ]


def is_confirmation(fact: Fact) -> bool:
    return parts_of(fact.stamp)[2][-1:] == ("confirmed",)


@dataclass
class Item:
    id: int
    latest_event: int
    is_hold: bool


class History:
    """Takes a link's events in id order. Only its retraction and outcomes outlast a guard."""

    def __init__(self, guard_event: int | None, last_archive: int) -> None:
        self._last_archive = last_archive  # before it, superseded versions may be missing
        self._guard_event = guard_event
        self._lives = 0
        self._latest: Fact | None = None
        self._is_confirmed = False
        self._last_word: str | None = None  # a confirm or unconfirm that no row has followed yet
        self.item: Item | None = None
        self.retraction: int | None = None
        self.falsity = Falsity()

    @property
    def stored(self) -> Fact | None:
        """The event that wrote the row."""
        return self._latest if self._lives > 0 else None

    def add(self, fact: Fact) -> str | None:
        """What is wrong with this event, if anything."""
        id, kind, body = fact.id, fact.kind, fact.body
        if kind in _OF_FALSITY:
            self.falsity.add(id, kind, body)
            if kind == "review" and body.action in ("retract", "reinstate"):
                self.retraction = id if body.action == "retract" else None
        if self._guard_event is None or id < self._guard_event:
            return None
        if kind in ("application", "legacy"):
            return self._store(fact)
        if kind == "review":
            if self.item and body.item == self.item.id:
                self.item = None
            if body.action in ("confirm", "unconfirm"):
                self._last_word = body.action
        elif kind == "removal":
            self._lives = 0 if id < self._last_archive else self._lives - (body.version is not None)
            self._latest = self.item = None
            self._is_confirmed, self._last_word = False, None
        elif kind == "queue":
            self._queue(id, body.item, body.proposal is not None, body.aside)
        return None

    def _store(self, fact: Fact) -> str | None:
        version = fact.body.version or 0
        is_first = version == 1 or bool(fact.body.moved)  # a rekey brings a row at any version
        self._lives = 1 if fact.id < self._last_archive else self._lives + is_first
        if self._latest and version < (self._latest.body.version or 0):
            return None
        was_confirmed, word = self._is_confirmed, self._last_word
        self._latest, self._is_confirmed, self._last_word = fact, is_confirmation(fact), None
        if self._is_confirmed and word != "confirm":
            return "it is stored as confirmed, but no reviewer confirmed it"
        if was_confirmed and not self._is_confirmed and word != "unconfirm":
            return "it replaces a confirmed link, but no reviewer took the confirmation back"
        return None

    def _queue(self, id: int, item: int | None, is_hold: bool, is_aside: bool) -> None:
        if self.item and self.item.id == item:
            latest = self.item.latest_event if is_aside else id
            self.item = Item(self.item.id, latest, is_hold or self.item.is_hold)
        else:
            self.item = Item(item or id, id, is_hold)
