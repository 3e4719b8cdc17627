"""What the model knows of rows, links, review items and events."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from linkgate.plpython.rules.claims import Claim

CLAIM = Claim._fields
# A link's key is its place here. They form a ring, in which each shares a record with two others.
ENDS = [
    ("a:0", "b:0"),
    ("a:0", "b:1"),
    ("a:1", "b:1"),
    ("a:1", "b:2"),
    ("a:2", "b:0"),
    ("a:2", "b:2"),
]


@dataclass(frozen=True)
class Row:
    """As a writer sends it."""

    key: int
    score: Any
    tier: Any
    evidence: Any
    method: Any
    matcher: Any
    context: Any
    reviewed: Any
    flag: Any
    note: Any

    @property
    def claim(self):
        return Claim(*(getattr(self, name) for name in CLAIM))

    @property
    def pair(self):
        return self.score, self.tier

    @property
    def weight(self):
        return sum(signal["weight"] for signal in json.loads(self.evidence))

    @property
    def signals_against(self):
        return {each["signal_name"] for each in json.loads(self.evidence) if each["weight"] < 0}

    def with_pair(self, pair):
        return replace(self, score=pair[0], tier=pair[1])


class Entry(NamedTuple):
    """One thing that a review item shows."""

    kind: str  # flag, failure, proposal or rival
    row: Row | None = None
    score: int | None = None
    objects: bool = False  # the proposal would be held even if no other were
    aside: bool = False  # it does not become what the item asks
    stored_note: Any = None
    beside: tuple = ()  # the keys of the stored links that a rival challenges


@dataclass
class Link:
    row: Row  # as stored, so with the verdict for its score and tier
    claimed: tuple
    level: str
    under: tuple  # the policy version and the factor
    version: int
    item: tuple = ()
    rejected: tuple = ()
    shown: tuple = ()  # the entries of all its items
    preferred_to: frozenset = frozenset()

    @property
    def claim(self):
        return self.row.with_pair(self.claimed)

    @property
    def asked(self):
        """The entry that a reviewer would decide."""
        return next((each for each in reversed(self.item) if not each.aside), Entry("nothing"))

    @property
    def held(self):
        return any(each.kind == "proposal" for each in self.item)

    def show(self, entry):
        self.item += (entry,)
        self.shown += (entry,)
        self.row = replace(self.row, flag=True)

    def close(self):
        self.item, self.row = (), replace(self.row, flag=False)


class Event(NamedTuple):
    kind: str
    key: int
    reason: str | None = None
    row: Row | None = None
    score: int | None = None
    durable: bool = False
    from_writer: bool = True
    rolled_back: bool = False
