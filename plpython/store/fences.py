"""Shows a REPEATABLE READ or SERIALIZABLE writer a commit that its snapshot hides.

A deploy or a retraction inserts a fence, and the writer runs into it in linkgate._hidden_fence.
"""

from collections.abc import Iterable

from ..pg.backend import Backend


def policy(version: int) -> str:
    return f"policy {version}"


def put_up(db: Backend, name: str, keys: Iterable[str] = ("null",)) -> None:
    insert = "INSERT INTO linkgate.fences SELECT $1, unnest($2::jsonb[]) ON CONFLICT DO NOTHING"
    db.query(insert, name, list(keys))


def take_down(db: Backend, name: str, key: str) -> None:
    db.query("DELETE FROM linkgate.fences WHERE name = $1 AND link_key = $2::jsonb", name, key)


def is_hidden(db: Backend, name: str) -> bool:
    return bool(db.scalar("SELECT linkgate._hidden_fence($1, ARRAY['null'::jsonb])", name))
