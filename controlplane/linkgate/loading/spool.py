"""A file's rows in a temporary database, to be grouped by link and sorted in flat memory."""

import json
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, Generic, NamedTuple

from linkgate.errors import BadInput
from linkgate.files import Claim, Outcome, Skipped, Unreadable
from linkgate.files.rows import Denial
from linkgate.loading.repeats import Repeats, Row

Strength = Callable[[Row], tuple[float, float, bytes]]
"""Rows are sent by the two numbers, highest first, and then by the bytes, lowest first."""

# A row with this result was neither judged nor recorded, so its owner has something to mend.
FAILED = "failed"
REPEATED = "repeated_key"
_BATCH_BYTES = 8_000_000
_VOICES_NAMED = 100  # to each row of a link, which a file may repeat a million times

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    -- `place` counts the file's rows. One that cannot be sent has no link.
    CREATE TABLE rows (place INTEGER PRIMARY KEY, link, voice, major, minor, tie, line, row);
    CREATE TABLE denials (link, place, PRIMARY KEY (link, place)) WITHOUT ROWID;
    -- A row that is not sent, because the row at `chosen` speaks for its link.
    CREATE TABLE repeats (place INTEGER PRIMARY KEY, chosen);
    -- A link that has several voices, and those as JSON.
    CREATE TABLE shared (link PRIMARY KEY, voices) WITHOUT ROWID;
    CREATE TABLE results (place INTEGER PRIMARY KEY, status, reason, detail, unfit);
    CREATE TABLE second_choices (place INTEGER PRIMARY KEY);"""
_CONTESTED = """
    SELECT link, voice FROM rows WHERE link IS NOT NULL GROUP BY link, voice HAVING count(*) > 1
    UNION SELECT link, voice FROM denials JOIN rows USING (link)"""
_SHARED = (
    "SELECT link FROM rows WHERE link IS NOT NULL GROUP BY link HAVING min(voice) < max(voice)"
)
_VOICES = f"SELECT DISTINCT voice FROM rows WHERE link = ? LIMIT {_VOICES_NAMED}"
_FIRST_OF_LINK = "(SELECT min(place) FROM rows AS first WHERE first.link = shared.link)"
_CONTESTED_AGAIN = """
    CREATE TABLE reopened AS SELECT DISTINCT link, voice FROM repeats
    JOIN results ON results.place = chosen AND unfit JOIN rows ON rows.place = chosen"""
_UNSENT = """
    FROM rows WHERE link = :link AND voice = :voice AND place NOT IN (SELECT place FROM results)"""
_SOUND = """
    SELECT row, place NOT IN (SELECT place FROM repeats)
                AND place NOT IN (SELECT place FROM results WHERE unfit)
    FROM rows WHERE link IS NOT NULL ORDER BY place"""
_OF_A_LINK = f"""
    SELECT place, row {_UNSENT} UNION ALL
    SELECT place, row FROM denials JOIN rows USING (place) WHERE denials.link = :link"""
_RESULTS = f"""
    SELECT place, row, status, reason, detail, true FROM results JOIN rows USING (place)
    UNION ALL
    SELECT repeats.place, own.row, 'skipped', '{REPEATED}',
           'line ' || other.line || ' speaks for this link', chosen IN (SELECT place FROM results)
    FROM repeats JOIN rows AS own USING (place) JOIN rows AS other ON other.place = chosen
    ORDER BY 1"""

_KINDS = (Claim, Outcome, Skipped, Denial, Unreadable)
_PARTS = {
    kind: (number, attrgetter(*(each.name for each in fields(kind))))
    for number, kind in enumerate(_KINDS)
}


class Result(NamedTuple):
    """What became of one row that the database did not simply take."""

    status: str
    reason: str
    detail: str = ""
    unfit: bool = False  # it counted for nothing, so another row may speak for its link


def _pack(row: Any) -> bytes:
    """As a tuple, which pickles several times faster than a dataclass."""
    number, parts = _PARTS[type(row)]
    line, raw, *rest = parts(row)
    try:
        return pickle.dumps((number, line, pickle.dumps(raw), rest))
    except RecursionError:
        flat = {name: cell for name, cell in row.raw.items() if not isinstance(cell, dict | list)}
        return _pack(replace(row, raw=flat))


def _unpack(packed: bytes, *, cells: bool = True) -> Any:
    number, line, raw, rest = pickle.loads(packed)
    return _KINDS[number](line, pickle.loads(raw) if cells else {}, *rest)


class Spool(Generic[Row]):
    def __init__(
        self, db: sqlite3.Connection, repeats: Repeats[Row], strength: Strength[Row] | None
    ) -> None:
        self._db = db
        self._repeats: Repeats[Row] = repeats
        self._strength: Strength[Row] = strength or (lambda _: (0, 0, b""))
        self._order = "major DESC, minor DESC, tie, place" if strength else "place"
        self._due = "link IS NOT NULL AND place NOT IN (SELECT place FROM repeats)"
        db.executescript(_SCHEMA)

    def fill(self, rows: Iterable[Row | Skipped | Unreadable]) -> int:
        """Take the whole file, choose one row for each link and voice, and count the rows."""
        entries = (self._entry(place, row) for place, row in enumerate(rows))
        filled = self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries)
        self._db.execute("CREATE INDEX by_link ON rows (link, voice)")
        for link, voice in self._db.execute(_CONTESTED):
            self._choose(link, voice)
        for (link,) in self._db.execute(_SHARED):
            voices = json.dumps([voice for (voice,) in self._db.execute(_VOICES, [link])])
            self._db.execute("INSERT INTO shared VALUES (?, ?)", [link, voices])
        if self._repeats.together and self._db.execute("SELECT 1 FROM shared").fetchone():
            self._order = f"coalesce({_FIRST_OF_LINK}, place), place"
        return max(filled.rowcount, 0)

    def _entry(self, place: int, row: Row | Skipped | Unreadable) -> tuple[Any, ...]:
        if isinstance(row, Unreadable):
            self.record({place: Result(FAILED, "unreadable", row.reason)})
        elif isinstance(row, Skipped):
            self.record({place: Result("skipped", row.reason)})
        else:
            sound: Any = row  # mypy does not narrow a union to a type variable
            link, voice = self._repeats.link(sound), self._repeats.voice(sound)
            return place, link, voice, *self._strength(sound), row.line, _pack(row)
        if isinstance(row, Denial):
            denied = ((link, place) for link in self._repeats.denied(row))
            self._db.executemany("INSERT OR IGNORE INTO denials VALUES (?, ?)", denied)
        return place, None, None, 0, 0, None, row.line, _pack(row)

    def _choose(self, link: bytes, voice: str) -> int | None:
        found = self._db.execute(_OF_A_LINK, {"link": link, "voice": voice})
        if not (choice := self._repeats.choose((at, _unpack(each)) for at, each in found)):
            return None
        place: int = choice[0]
        row: Any = choice[1]
        self._db.execute(
            "UPDATE rows SET major = ?, minor = ?, tie = ?, row = ? WHERE place = ?",
            (*self._strength(row), _pack(row), place),
        )
        self._db.execute("DELETE FROM repeats WHERE place = ?", [place])
        self._db.execute(
            f"REPLACE INTO repeats SELECT place, :chosen {_UNSENT} AND place <> :chosen",
            {"link": link, "voice": voice, "chosen": place},
        )
        return place

    def choose_again(self) -> None:
        """Make due the next choice for each link whose row proved unfit, and nothing else."""
        self._db.executescript(
            f"DELETE FROM second_choices; DROP TABLE IF EXISTS reopened; {_CONTESTED_AGAIN}"
        )
        for link, voice in self._db.execute("SELECT link, voice FROM reopened"):
            self._db.execute("INSERT INTO second_choices VALUES (?)", [self._choose(link, voice)])
        self._due = "place IN second_choices"

    def try_again(self, reason: str) -> None:
        """Make due the rows whose result has this reason, and nothing else."""
        self._db.execute("DELETE FROM second_choices")
        with_reason = "FROM results WHERE reason = ?"
        self._db.execute(f"INSERT INTO second_choices SELECT place {with_reason}", [reason])
        self._db.execute(f"DELETE {with_reason}", [reason])
        self._due = "place IN second_choices"

    def batches(self, size: int) -> Iterator[dict[int, Row]]:
        """The rows that are due, by place, without the cells that they were read from."""
        batch: dict[int, Row] = {}
        held, last_link = 0, None
        for place, link, voices, packed in self._db.execute(
            "SELECT place, link, voices, row FROM rows LEFT JOIN shared USING (link)"
            f" WHERE {self._due} ORDER BY {self._order}"
        ):
            spare = _VOICES_NAMED if self._repeats.together and link == last_link else 0
            if len(batch) >= size + spare or (held > _BATCH_BYTES and not spare):
                yield batch
                batch.clear()  # so that two are never held
                held = 0
            row = _unpack(packed, cells=False)
            batch[place] = self._repeats.among(row, json.loads(voices)) if voices else row
            held, last_link = held + len(packed), link
        if batch:
            yield batch

    def sound_rows(self) -> Iterator[tuple[Row, bool]]:
        """Each row that names a link, and whether it was sent and counted for something."""
        for packed, counted in self._db.execute(_SOUND):
            yield _unpack(packed, cells=False), bool(counted)

    def record(self, results: dict[int, Result]) -> None:
        # A reason may quote text that is not valid Unicode.
        self._db.executemany(
            "INSERT INTO results VALUES (?, ?, ?, ?, ?)",
            (
                (place, status, reason, detail.encode(errors="backslashreplace").decode(), unfit)
                for place, (status, reason, detail, unfit) in results.items()
            ),
        )

    def results(self) -> Iterator[tuple[Row | Skipped | Unreadable, Result, bool]]:
        """In the file's order, each with whether it is a reject.

        A repeat is none if the row that spoke for it passed: loaded later, it would undo that.
        """
        for _, row, status, reason, detail, is_reject in self._db.execute(_RESULTS):
            yield _unpack(row), Result(status, reason, detail), bool(is_reject)


@contextmanager
def open_spool(repeats: Repeats[Row], strength: Strength[Row] | None) -> Iterator[Spool[Row]]:
    try:
        with closing(sqlite3.connect("")) as db:  # on disk, private, and gone once closed
            yield Spool(db, repeats, strength)
    except sqlite3.OperationalError as error:
        raise BadInput(
            f"Cannot keep the file's rows in a temporary file: {error}. "
            "Set TMPDIR to a folder with more room."
        ) from None
