"""Appends to the lineage, and reads back events that pass their hash. Needs the owner's rights."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..pg.backend import Backend, Row
from ..pg.errors import CORRUPT, IDS_BEHIND, GateError
from ..pg.json_text import to_json
from ..rules.lineage.events import HASH_SQL, event_hash
from ..rules.lineage.remnants import ERASURE, erased_by

QUEUE_SQL = (
    "INSERT INTO linkgate.unsealed SELECT min(id), array_agg(id) FROM appended GROUP BY id >> 12"
)
NEXT_ID = "nextval('linkgate.event_ids')"
# Inside a definer function, current_user is the function's owner.
WHO_SQL = (
    "current_setting('role') AS role, session_user AS login,"
    " current_setting('linkgate.run', true) AS run"
)
MICROS_SQL = "(extract(epoch FROM at) * 1000000)::int8"
EVENT_COLUMNS = f"id, {MICROS_SQL} AS micros, kind, link_table, link_key::text, body::text, hash"
_LONGEST_RUN = 200
# Evidence may hold a number with more digits than Python will read as an integer.
_MOST_DIGITS = 4000
_decode_short = json.JSONDecoder().raw_decode
_decode_long = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) < _MOST_DIGITS else float(text)
).raw_decode


class Event(NamedTuple):
    id: int
    micros: int
    kind: str
    table: str | None
    key: str | None
    body: dict[str, Any]
    hash: bytes


def decode(text: str) -> Any:
    return (_decode_short if len(text) < _MOST_DIGITS else _decode_long)(text.lstrip())[0]


def now() -> int:
    return time.time_ns() // 1000


def new_ids(db: Backend, at_once: int) -> Iterator[int]:
    """For events that cite each other before they are appended."""
    while True:
        yield from db.scalar(f"SELECT ARRAY(SELECT {NEXT_ID} FROM generate_series(1, $1))", at_once)


def timestamp_sql(micros: str) -> str:
    return f"timestamptz 'epoch' + {micros} * interval '1 microsecond'"


def appended_sql(events: str, returning: str = "id, link_key") -> str:
    """A WITH clause that appends what `events` selects. QUEUE_SQL must follow, for the sealer.

    `events` gives id, micros, kind, link_table, link_key (jsonb) and body (text).
    """
    return f"""appended AS (
            INSERT INTO linkgate.lineage
            SELECT id, {timestamp_sql("micros")}, kind, link_table, link_key, body::json, {HASH_SQL}
            FROM ({events} OFFSET 0) AS event (id, micros, kind, link_table, link_key, body)
            RETURNING {returning}
        )"""


def append_sql(events: str) -> str:
    """WITH clauses that append and queue what `events` selects, as `appended` (id, link_key)."""
    return f"{appended_sql(events)}, queued AS ({QUEUE_SQL})"


def who_from(row: Row) -> dict[str, str]:
    """The members that name who acted, from a row of WHO_SQL. Defaults are left out for size."""
    who = {"role": row["login"] if row["role"] == "none" else row["role"]}
    if row["login"] != who["role"]:
        who["login"] = row["login"]
    if row["run"]:
        who["run"] = row["run"][:_LONGEST_RUN]
    return who


def who(db: Backend) -> dict[str, str]:
    return who_from(db.query(f"SELECT {WHO_SQL}")[0])


_APPEND_ONE = (
    "WITH "
    + append_sql(f"SELECT {NEXT_ID}, $1, $2, $3, $4::jsonb, $5")
    + " SELECT id FROM appended"
)
_APPEND_MANY = (
    "WITH "
    + append_sql(
        f"SELECT {NEXT_ID}, $1, kind, $2, key::jsonb, body"
        " FROM unnest($3, $4, $5) AS given (kind, key, body)"
    )
    + " SELECT array_agg(id ORDER BY id) FROM appended"
)


def append(
    db: Backend,
    kind: str,
    body: Mapping[str, Any],
    table: str | None = None,
    key: str | None = None,
    micros: int | None = None,
) -> int:
    """Append one event that names who acted, and return its id. `key` is JSON text."""
    return append_text(db, kind, to_json({**body, **who(db)}), table, key, micros)


def append_text(
    db: Backend, kind: str, body: str, table: str | None, key: str | None, micros: int | None = None
) -> int:
    return int(db.scalar(_APPEND_ONE, micros or now(), kind, table, key, body))


def append_many(db: Backend, table: str, events: Sequence[tuple[str, str, str]]) -> list[int]:
    """Append events of a table's links in one statement. Each is its kind, key and body."""
    if not events:
        return []
    ids: list[int] = db.scalar(_APPEND_MANY, now(), table, *map(list, zip(*events, strict=True)))
    return ids


def read(db: Backend, ids: Sequence[int]) -> dict[int, Event]:
    # Told how many they are, the planner would read a middling lineage whole.
    select = f"SELECT {EVENT_COLUMNS} FROM linkgate.lineage WHERE id = ANY ((SELECT $1)::int8[])"
    rows = db.query(select, list(ids), types=["int8[]"])
    events = {row["id"]: checked(db, *row.values()) for row in rows}
    for id in ids:
        if id not in events:
            raise corrupt(f"lineage event {id} is missing")
    return events


def checked(
    db: Backend,
    id: int,
    micros: int,
    kind: str,
    table: str | None,
    key: str | None,
    body: str,
    hash: bytes,
) -> Event:
    """From the values of EVENT_COLUMNS."""
    found = event_hash(id, micros, kind, table, key, body)
    if found != hash and not _is_remnant(db, id, body, found):
        raise corrupt(f"lineage event {id} ({kind}) fails its hash")
    return Event(id, micros, kind, table, key, decode(body), hash)


def _is_remnant(db: Backend, id: int, body: str, hash: bytes) -> bool:
    """Whether an erasure left the event just so. This may run with a writer's rights."""
    by = erased_by(body)
    if by is None or by <= id:
        return False
    select = f"SELECT {EVENT_COLUMNS} FROM linkgate.lineage WHERE id = $1 AND kind = '{ERASURE}'"
    erasures = (checked(db, *row.values()) for row in db.query_own(select, by))
    return any(each.body["remnants"].get(str(id)) == hash.hex() for each in erasures)


def require_fresh_ids(db: Backend) -> None:
    """Logical replication carries no sequence, so a copy would hand out old ids again."""
    if db.scalar(
        "SELECT last_value < (SELECT max(id) FROM linkgate.lineage) FROM linkgate.event_ids"
    ):
        raise GateError(
            IDS_BEHIND,
            "this database is a copy whose event ids are behind its lineage",
            "Write to the primary. To promote this copy, run `linkgate takeover`.",
        )


def corrupt(message: str) -> GateError:
    return GateError(
        CORRUPT, message, "Run `linkgate verify`, and restore the lineage from a backup."
    )
