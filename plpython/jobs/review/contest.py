"""Settles which links win their seats, in a temporary file, so that memory stays flat."""

import marshal
import sqlite3
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ...rules import rivals
from ...rules.rivals import Contender

Values = tuple[Any, ...]  # of a link's key
Change = tuple[str, str]  # and why

_LEAST_PROGRESS = 0.02  # of a round, which bounds all rounds' work at 50 times the first's
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -16000;
    CREATE TABLE links (
        place INTEGER PRIMARY KEY, key, last_event, won, why_won, lost, why_lost, waiting, contender
    );
    CREATE TABLE seats (seat, place, is_wanted);
    CREATE TABLE losers (place INTEGER PRIMARY KEY, rival);
    CREATE TABLE reviewed (key PRIMARY KEY);
    CREATE TABLE wants (seat, place, PRIMARY KEY (seat, place)) WITHOUT ROWID;
    CREATE TABLE leaders (seat PRIMARY KEY, key) WITHOUT ROWID;"""
_CONTESTED = """
    CREATE INDEX by_seat ON seats (seat, place, is_wanted);
    INSERT OR IGNORE INTO wants SELECT seat, place FROM seats WHERE is_wanted AND seat IN (
        SELECT seat FROM seats WHERE is_wanted GROUP BY seat HAVING count(*) > 1);"""
_END_OF_A_ROUND = """
    WITH asked AS (
        SELECT seat, place, links.key AS own, leaders.key AS leader
        FROM wants JOIN leaders USING (seat) JOIN links USING (place))
    INSERT OR IGNORE INTO losers SELECT place, leader FROM asked
    WHERE own <> leader AND leader NOT IN reviewed
      AND leader NOT IN (SELECT own FROM asked WHERE own <> leader);
    DELETE FROM leaders;
    DELETE FROM wants WHERE place IN (SELECT place FROM losers);
    DELETE FROM wants WHERE seat IN (SELECT seat FROM wants GROUP BY seat HAVING count(*) = 1);"""
_STEPS = """
    SELECT * FROM (
        SELECT CASE WHEN rival IS NULL THEN won ELSE lost END AS change,
               CASE WHEN rival IS NULL THEN why_won ELSE why_lost END, key, last_event, rival
        FROM links LEFT JOIN losers USING (place) ORDER BY change <> ?, change = ?, place)
    WHERE change IS NOT NULL"""
_SEATS = """
    SELECT seat, max(CASE WHEN rival IS NULL THEN waiting END)
    FROM seats JOIN links USING (place) LEFT JOIN losers USING (place)
    GROUP BY seat ORDER BY seat"""


class Planned(NamedTuple):
    change: str
    why: str
    key: str
    last_event: int
    rival: str | None


class Entry(NamedTuple):
    key: str
    last_event: int
    as_winner: Change | None
    seats: tuple[str, ...] = ()
    # Only for a link that has a standing claim:
    contender: Contender | None = None
    as_loser: Change | None = None
    waiting: str | None = None  # what its seats say if it wins, where it is speculative


class Contest:
    def __init__(self, key_text: Callable[[Values], str]) -> None:
        self._key_text = key_text
        self._db = sqlite3.connect("")  # private, on disk once it is large, and gone once closed
        self._db.executescript(_SCHEMA)
        self._entered = 0
        self._preferred: dict[Values, list[Values]] = {}

    def close(self) -> None:
        self._db.close()

    def enter(self, entries: list[Entry]) -> None:
        links, seats = [], []
        for place, each in enumerate(entries, self._entered):
            changes = (*(each.as_winner or (None, None)), *(each.as_loser or (None, None)))
            packed = each.contender and marshal.dumps(tuple(each.contender))
            links.append((place, each.key, each.last_event, *changes, each.waiting, packed))
            seats += [(seat, place, packed is not None) for seat in each.seats]
        self._db.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", links)
        self._db.executemany("INSERT INTO seats VALUES (?, ?, ?)", seats)
        self._entered += len(entries)

    def prefer(self, link: Values, to: list[Values]) -> None:
        """Links that a reviewer put second stay out for as long as this one wins."""
        self._preferred[link] = to
        keys = ([self._key_text(each)] for each in (link, *to))
        self._db.executemany("INSERT OR IGNORE INTO reviewed VALUES (?)", keys)

    def settle(self, most_held: int = 20_000) -> None:
        """Rounds thin out the contenders until the rest can be held at once."""
        db = self._db
        db.executescript(_CONTESTED)
        before, left = None, self._open()
        while left > most_held and (before is None or left < before * (1 - _LEAST_PROGRESS)):
            self._round()
            before, left = left, self._open()
        rest = "SELECT place, contender FROM links WHERE place IN (SELECT place FROM wants)"
        places = {_unpack(packed): place for place, packed in db.execute(rest)}
        losers = _best_first(sorted(places, key=itemgetter(0)), self._preferred)
        db.executemany(
            "INSERT INTO losers VALUES (?, ?)",
            (
                (place, self._key_text(losers[each.key].key))
                for each, place in places.items()
                if each.key in losers
            ),
        )

    def steps(self, first: str, last: str) -> Iterator[Planned]:
        """In the order of entry, but that those two changes come first and last."""
        return map(Planned._make, self._db.execute(_STEPS, [first, last]))

    def seats(self) -> Iterator[tuple[str, str | None]]:
        """Every link's seats in order, each with any speculative claim that won it."""
        return self._db.execute(_SEATS)

    def _open(self) -> int:
        return int(self._db.execute("SELECT count(DISTINCT place) FROM wants").fetchone()[0])

    def _round(self) -> None:
        """A link that is the strongest on all its seats wins, unless a reviewer has had a say."""
        wants = "SELECT seat, contender FROM wants CROSS JOIN links USING (place) ORDER BY seat"
        leaders = (
            (seat, self._key_text(rivals.strongest(_unpack(packed) for _, packed in wanting).key))
            for seat, wanting in groupby(self._db.execute(wants), itemgetter(0))
        )
        self._db.executemany("INSERT INTO leaders VALUES (?, ?)", leaders)
        self._db.executescript(_END_OF_A_ROUND)


def _unpack(packed: bytes) -> Contender:
    return Contender._make(marshal.loads(packed))


def _best_first(
    contenders: list[Contender], preferred: dict[Values, list[Values]]
) -> dict[Values, Contender]:
    preferring = {c.key: c for c in contenders if c.key in preferred}
    while True:
        barred = {key: c for c in preferring.values() for key in preferred[c.key]}
        in_the_way = {
            c.key: barred[c.key]
            for c in contenders
            if c.key in barred and not c.confirmed and set(c.seats) & set(barred[c.key].seats)
        }
        losers = rivals.best_first([c for c in contenders if c.key not in in_the_way])
        if not (beaten := preferring.keys() & (losers.keys() | in_the_way.keys())):
            return losers | in_the_way
        del preferring[min(beaten)]
