"""Finds the links that a best-first pass and then the rules would publish, and the way there."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from time import time
from typing import Any, NamedTuple

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rivals import waiting_claim
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.rivals import Contender
from ...rules.stories import DECISION_KINDS
from ...rules.verdict import PASS
from ...store import seats, stories
from ...store.layout import Key
from . import links
from .links import Link
from .offers import ADDED, REMOVED, Offers, Step

_SEATS_IN_A_WRITE = 10_000
_ANY_RIVAL: Key = {"": None}
_Change = tuple[str, str]


class Planned(NamedTuple):
    change: str
    why: str
    key: str
    last_event: int
    rival: Key | None


class _Entry(NamedTuple):
    """All that is kept in memory of a link, until every one has been read."""

    last_event: int
    as_winner: _Change | None
    as_loser: _Change | None
    published: bool
    speculative: bool
    context: str | None


class Plan:
    def __init__(self, judge: Judge, pages: Iterable[list[Link]], unconfirmed: str = "") -> None:
        self._judge, self._now = judge, time()
        self.steps: list[Planned] = []
        self.published = self.conflicts = 0
        self._entries: dict[Contender, _Entry] = {}
        self._preferred: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
        self._changes: dict[_Change, _Change] = {}
        self._idle_seats: list[str] = []
        self._marked: set[tuple[Any, ...]] = set()
        for page in pages:
            identities = links.identities(judge, page)
            for link in page:
                identity = identities.get(link.key)
                self._add(Offers(judge, link, identity, self._now, link.key == unconfirmed))
        self._losers = self._best_first()
        for contender, entry in self._entries.items():
            rival = self._losers.get(contender.key)
            self.conflicts += entry.published and contender.key in self._losers
            if change := entry.as_loser if contender.key in self._losers else entry.as_winner:
                key, beaten_by = to_json(judge.key(contender)), rival and judge.key(rival)
                self.steps.append(Planned(*change, key, entry.last_event, beaten_by))
        # A seat is freed before it is taken.
        self.steps.sort(key=lambda step: (step.change != REMOVED, step.change == ADDED))

    def summary(self) -> dict[str, Any]:
        counts = Counter((step.change, step.why) for step in self.steps)
        examples = {(step.change, step.why): step for step in reversed(self.steps)}
        return {
            "published": self.published,
            "steps": len(self.steps),
            "changes": [
                {
                    "change": change,
                    "why": why,
                    "links": count,
                    "example": json.loads(examples[change, why].key),
                    "rival": examples[change, why].rival,
                }
                for (change, why), count in sorted(counts.items())
            ],
        }

    def write_seats(self) -> None:
        """Seat the speculative claims that won, and see that every other link's seats have rows."""
        waiting: dict[str, object] = dict.fromkeys(self._idle_seats)
        for contender, entry in self._entries.items():
            if entry.speculative and contender.key not in self._losers:
                waiting |= dict.fromkeys(
                    contender.seats, waiting_claim(contender._replace(stored=False), entry.context)
                )
            else:
                waiting |= {seat: None for seat in contender.seats if seat not in waiting}
        ordered = sorted(waiting)
        for start in range(0, len(ordered), _SEATS_IN_A_WRITE):
            part = {seat: waiting[seat] for seat in ordered[start : start + _SEATS_IN_A_WRITE]}
            seats.write(self._judge.db, self._judge.name, part)

    def _add(self, offers: Offers) -> None:
        link, best, names = offers.link, offers.best, self._judge.layout.table.key
        published = (
            bool(link.row and self._judge.rows.has_verdict(link.row)) and not offers.is_false
        )
        self.published += published
        as_winner = self._change(offers.step(None))
        if best and offers.seats:
            as_loser = self._change(offers.step(_ANY_RIVAL))
            speculative = best.verdict.action is not PASS
            self._entries[best.contender] = _Entry(
                link.story.last_id, as_winner, as_loser, published, speculative, best.claim.context
            )
            if link.story.preferred_to:
                others = [tuple(map(key.get, names)) for key in link.story.preferred_to]
                self._preferred[best.contender.key] = others
            return
        self._idle_seats += offers.seats
        if self._judge.layout.table.symmetric and (offers.is_false or link.story.retracted):
            reverse = rivals.turned(self._judge.layout.table, json.loads(link.key))
            self._marked.add(tuple(reverse[name] for name in names))
        if as_winner:
            self.steps.append(Planned(*as_winner, link.key, link.story.last_id, None))

    def _change(self, step: Step | None) -> _Change | None:
        return step and self._changes.setdefault(step[:2], step[:2])

    def _best_first(self) -> dict[tuple[Any, ...], Contender]:
        """A link that a reviewer put second stays out for as long as the one preferred wins."""
        # Claimed both ways round before the table was symmetric, and then retracted one way.
        for each in [c for c in self._entries if c.key in self._marked and not c.stored]:
            del self._entries[each]
        preferring = {c.key: c for c in self._entries if c.key in self._preferred}
        while True:
            barred = {key: c for c in preferring.values() for key in self._preferred[c.key]}
            in_the_way = {
                c.key: barred[c.key]
                for c in self._entries
                if c.key in barred and not c.confirmed and set(c.seats) & set(barred[c.key].seats)
            }
            losers = rivals.best_first([c for c in self._entries if c.key not in in_the_way])
            if not (beaten := preferring.keys() & (losers.keys() | in_the_way.keys())):
                return losers | in_the_way
            del preferring[min(beaten)]


def of_table(judge: Judge) -> Plan:
    return Plan(judge, _pages(judge))


def reseat(gate: Gate, judge: Judge) -> None:
    """Fill linkgate.seats afresh, when what makes links rivals has changed. Lock the table."""
    seats.clear(gate.db, judge.name)
    if judge.layout.has_seats:
        of_table(judge).write_seats()


def _pages(judge: Judge) -> Iterator[list[Link]]:
    kinds = [*DECISION_KINDS, "legacy", "finding"]
    for keys in stories.pages_of_keys(judge.db, judge.name, kinds):
        spelled = (judge.layout.key_text(json.loads(key)) for key in keys)
        yield list(links.read(judge, filter(None, spelled)).values())
