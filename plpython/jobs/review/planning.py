"""Finds the links that a best-first pass and then the rules would publish, and the way there."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from time import time
from typing import TypeVar

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rivals import waiting_claim
from ...pg.errors import GateError
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.stories import DECISION_KINDS
from ...rules.verdict import PASS
from ...store import marks, seats, stories
from ...store.layout import Key
from . import links
from .contest import Contest, Entry, Planned, Values
from .links import Link
from .offers import ADDED, REMOVED, Offers

T = TypeVar("T")

KINDS = [*DECISION_KINDS, "legacy", "finding"]  # a link with none of these has nothing to change
_IN_A_WRITE = 10_000
_ANY_RIVAL: Key = {"": None}
_DISK_FULL = "53100"


class Plan:
    def __init__(self, judge: Judge, unconfirmed: str) -> None:
        self._judge, self._unconfirmed, self._now = judge, unconfirmed, time()
        self.contest = Contest(self._key_text)
        self.published = 0

    def add(self, page: list[Link]) -> None:
        identities, barred = links.identities(self._judge, page), self._barred_in_reverse(page)
        entries = []
        for link in page:
            identity, is_unconfirmed = identities.get(link.key), link.key == self._unconfirmed
            offers = Offers(self._judge, link, identity, self._now, is_unconfirmed)
            self.published += offers.is_published
            entry = self._entry(offers)
            if entry.contender and not offers.is_published and link.key in barred:
                entry = Entry(link.key, entry.last_event, None, entry.seats)
            if entry.seats or entry.as_winner:
                entries.append(entry)
        self.contest.enter(entries)

    def steps(self) -> Iterator[list[Planned]]:
        """A part at a time. A seat is freed before it is taken."""
        return _parts(self.contest.steps(first=REMOVED, last=ADDED))

    def write_seats(self) -> None:
        """Seat the speculative claims that won, and see that every other link's seats have rows."""
        for part in _parts(self.contest.seats()):
            waiting = {seat: claim and json.loads(claim) for seat, claim in part}
            seats.write(self._judge.db, self._judge.name, waiting)

    def _entry(self, offers: Offers) -> Entry:
        link, best, won = offers.link, offers.best, offers.step(None)
        known = (link.key, link.story.last_id, won and won[:2], offers.seats)
        if not (best and offers.seats):
            return Entry(*known)
        if link.story.preferred_to:
            names = self._judge.layout.table.key
            others = [tuple(map(key.get, names)) for key in link.story.preferred_to]
            self.contest.prefer(best.contender.key, others)
        lost, waiting = offers.step(_ANY_RIVAL), None
        if best.verdict.action is not PASS:
            unstored = best.contender._replace(stored=False)
            waiting = to_json(waiting_claim(unstored))
        return Entry(*known, best.contender, lost and lost[:2], waiting)

    def _barred_in_reverse(self, page: list[Link]) -> set[str]:
        """Claimed both ways round before the table was symmetric, and then refuted one way."""
        judge, table = self._judge, self._judge.layout.table
        if not table.symmetric:
            return set()
        by_reverse = {to_json(rivals.turned(table, json.loads(key))): key for key, *_ in page}
        return {by_reverse[key] for key in marks.marked(judge.db, judge.name, list(by_reverse))}

    def _key_text(self, values: Values) -> str:
        return to_json(dict(zip(self._judge.layout.table.key, values, strict=True)))


@contextmanager
def plan(judge: Judge, pages: Iterable[list[Link]], unconfirmed: str = "") -> Iterator[Plan]:
    found = Plan(judge, unconfirmed)
    try:
        with closing(found.contest):
            for page in pages:
                found.add(page)
            found.contest.settle()
            yield found
    except sqlite3.OperationalError as error:
        message = f"the server cannot keep the plan in a temporary file: {error}"
        raise GateError(_DISK_FULL, message, "Make room in its TMPDIR, or /var/tmp.") from None


def pages(judge: Judge, advance: Callable[[int], None] = lambda _: None) -> Iterator[list[Link]]:
    for keys in stories.pages_of_keys(judge.db, judge.name, KINDS):
        yield links.read_listed(judge, keys)
        advance(len(keys))


def reseat(gate: Gate, judge: Judge) -> None:
    """Fill linkgate.seats afresh, when what makes links rivals has changed. Lock the table."""
    seats.clear(gate.db, judge.name)
    if judge.layout.has_seats:
        with plan(judge, pages(judge)) as found:
            found.write_seats()


def _parts(items: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, _IN_A_WRITE)), [])
