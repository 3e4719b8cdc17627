"""Shows a REPEATABLE READ or SERIALIZABLE writer a commit that its snapshot hides.

A deploy or a retraction inserts a fence, and the writer runs into it in linkgate._hidden_fence.
"""

from ..pg.backend import Backend


def policy(version: int) -> str:
    return f"policy {version}"


def put_up(db: Backend, name: str, key: str = "null") -> None:
    db.query("INSERT INTO linkgate.fences VALUES ($1, $2::jsonb) ON CONFLICT DO NOTHING", name, key)


def take_down(db: Backend, name: str, key: str) -> None:
    db.query("DELETE FROM linkgate.fences WHERE name = $1 AND link_key = $2::jsonb", name, key)


def is_hidden(db: Backend, name: str) -> bool:
    return bool(db.scalar("SELECT linkgate._hidden_fence($1, ARRAY['null'::jsonb])", name))
