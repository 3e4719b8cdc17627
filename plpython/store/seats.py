"""The table linkgate.seats, which has a row for every seat that a link has ever wanted.

The row is a lock: whoever publishes a link updates its seats, and then looks for rivals once more.
It also holds the speculative claim that stands there, which the guarded table cannot.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ..pg.backend import Backend, Row
from ..pg.json_text import to_json
from ..rules.link_keys import quote
from .layout import Key, Layout

_READ_SQL = "SELECT seat, waiting FROM linkgate.seats WHERE link_table = $1 AND seat IN ($2, $3)"
_WANTED_SQL = """SELECT ARRAY(
    SELECT seat FROM unnest($2) AS given (seat)
    WHERE EXISTS (SELECT FROM linkgate.seats WHERE link_table = $1 AND seat = given.seat OFFSET 0)
) AS seats"""
_PAGE_SQL = """SELECT ARRAY(
    SELECT seat FROM linkgate.seats WHERE link_table = $1 AND seat > $2 ORDER BY seat LIMIT 20000
) AS seats"""
_WRITE_SQL = """
    INSERT INTO linkgate.seats
    SELECT $1, seat, waiting::jsonb FROM unnest($2, $3) AS given (seat, waiting)
    WHERE NOT EXISTS (
        SELECT FROM linkgate.seats AS kept WHERE link_table = $1 AND kept.seat = given.seat
          AND kept.waiting IS NOT DISTINCT FROM given.waiting::jsonb OFFSET 0)
    ORDER BY seat COLLATE "C"
    ON CONFLICT (link_table, seat) DO UPDATE SET waiting = EXCLUDED.waiting
"""
_TYPES = ("text", "text[]", "text[]")


class Taken:
    """Spares one statement the look at seats that nobody has wanted. It may say yes wrongly.

    It knows the seats that the statement's own rows will take when it ends, and reads all the
    others once asking for each has cost as much. Its memory is flat.
    """

    _EXACT, _BITS = 20_000, 2**27
    _FIRST_LOOKS, _BYTES_FOR_A_LOOK = 50, 2000

    def __init__(self, db: Backend, table: str, outer: "Taken | None") -> None:
        self._db, self._table = db, table
        self._few: set[int] = outer._few if outer else set()
        self._many: bytearray = outer._many if outer else bytearray()
        self._looks, self._worth_reading = 0, self._FIRST_LOOKS
        self._knows_all = False
        self._free: set[str] = set()

    def expect(self, seats: set[str]) -> None:
        """Ask after these at once."""
        wanted = self._db.query_own(_WANTED_SQL, self._table, list(seats), types=_TYPES[:2])
        self._free = seats.difference(wanted[0]["seats"])

    def add(self, seats: Iterable[str]) -> None:
        for seat in seats:
            bit = hash(seat) % self._BITS
            if self._many:
                self._many[bit >> 3] |= 1 << (bit & 7)
            else:
                self._few.add(bit)
                if len(self._few) > self._EXACT:
                    self._many += bytes(self._BITS // 8)

    def look(self, seats: tuple[str, ...]) -> dict[str, str | None] | None:
        """None if nobody has wanted them. Otherwise the JSON of any claim that waits on each."""
        for seat in seats:
            bit = hash(seat) % self._BITS
            if bit in self._few or (self._many and self._many[bit >> 3] >> (bit & 7) & 1):
                return read(self._db, self._table, seats)
        if self._knows_all or self._free.issuperset(seats):
            return None
        found = read(self._db, self._table, seats)
        self._looks += not found
        if self._looks == self._FIRST_LOOKS:
            size = self._db.query_own("SELECT pg_relation_size('linkgate.seats') AS bytes")
            self._worth_reading = size[0]["bytes"] // self._BYTES_FOR_A_LOOK
        if self._looks >= max(self._worth_reading, self._FIRST_LOOKS):
            self._read_all()
        return found or None

    def _read_all(self) -> None:
        page = self._db.query_own(_PAGE_SQL, self._table, "")[0]["seats"]
        while page:
            self.add(page)
            page = self._db.query_own(_PAGE_SQL, self._table, page[-1])[0]["seats"]
        self._knows_all = True


def read(db: Backend, table: str, seats: tuple[str, ...]) -> dict[str, str | None]:
    """Those of a link's seats that have a row, with the JSON of any claim that waits there."""
    rows = db.query_own(_READ_SQL, table, seats[0], seats[-1], types=("text", "text", "text"))
    return {row["seat"]: row["waiting"] for row in rows}


def rows_near(db: Backend, layout: Layout, identity: Key) -> Sequence[Row]:
    """The stored rows that share a limited record with a link, its own among them."""
    select, values = _near_sql(layout), list(map(str, identity.values()))
    return layout.as_owner(db, lambda: db.query(select, *values, types=("text",) * len(values)))


@lru_cache(maxsize=64)
def _near_sql(layout: Layout) -> str:
    table, ends = layout.table, layout.table.ends
    either = table.shares_ids and len(table.limited_ends) == 2
    pairs = [
        (ends[theirs], ends[ours])
        for ours in table.limited_ends
        for theirs in ((0, 1) if either else (ours,))
    ] or [(ends[0] + ends[1], ends[one] + ends[1 - one]) for one in (0, 1)]
    conditions = (
        " AND ".join(
            layout.columns[stored].compared("=", f"${table.identity.index(given) + 1}")
            for stored, given in zip(theirs, ours, strict=True)
        )
        for theirs, ours in pairs
        if len(theirs) == len(ours)
    )
    columns = ", ".join(map(quote, (*table.identity, *table.columns.values())))
    return " UNION ALL ".join(
        f"SELECT {columns} FROM {layout.sql_name} WHERE {each}" for each in conditions
    )


def write(db: Backend, table: str, waiting: Mapping[str, object]) -> None:
    claims = [claim and to_json(claim) for claim in waiting.values()]
    if claims:
        db.query_own(_WRITE_SQL, table, list(waiting), claims, types=_TYPES)


def take(db: Backend, table: str, seats: Iterable[str]) -> None:
    """Waits for any other transaction that is taking one of them."""
    db.query(
        "INSERT INTO linkgate.seats SELECT $1, seat FROM unnest($2) AS seat"
        ' ORDER BY seat COLLATE "C"'
        " ON CONFLICT (link_table, seat) DO UPDATE SET waiting = seats.waiting",
        table,
        list(set(seats)),
        types=_TYPES[:2],
    )


def vacate(db: Backend, table: str, links: Mapping[str, tuple[str, ...]]) -> None:
    """No claim on these links waits any longer. `links` has each key's seats."""
    pairs = [(seat, to_json([*json.loads(key).values()])) for key in links for seat in links[key]]
    db.query(
        "UPDATE linkgate.seats SET waiting = NULL FROM unnest($2, $3) AS given (seat, key)"
        " WHERE link_table = $1 AND seats.seat = given.seat AND waiting -> 'key' = key::jsonb",
        table,
        [seat for seat, _ in pairs],
        [key for _, key in pairs],
    )


def clear(db: Backend, table: str) -> None:
    db.query("DELETE FROM linkgate.seats WHERE link_table = $1", table)
