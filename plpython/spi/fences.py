"""Shows a REPEATABLE READ or SERIALIZABLE writer a commit that its snapshot hides.

A deploy or a retraction inserts a fence. The writer tries to insert the same one, which fails with
40001 if a hidden row is in the way, and then takes its own back.
"""

from contextlib import suppress
from typing import Any

from .backend import Backend
from .errors import RETRY, GateError


class _TakeBack(Exception):
    pass


def policy(version: int) -> str:
    return f"policy {version}"


def put_up(db: Backend, name: str, key: str = "null") -> None:
    db.query("INSERT INTO linkgate.fences VALUES ($1, $2::jsonb) ON CONFLICT DO NOTHING", name, key)


def take_down(db: Backend, name: str, key: str) -> None:
    db.query("DELETE FROM linkgate.fences WHERE name = $1 AND link_key = $2::jsonb", name, key)


def probe(db: Backend, what: str, fences: str, *values: Any) -> None:
    """`fences` selects names and keys. `what` says what happened if one of them is up."""
    try:
        with suppress(_TakeBack), db.plpy.subtransaction():
            db.query(f"INSERT INTO linkgate.fences {fences} ON CONFLICT DO NOTHING", *values)
            raise _TakeBack
    except db.plpy.spiexceptions.SerializationFailure:
        raise GateError(RETRY, f"{what} after this transaction began", "Retry it.") from None
