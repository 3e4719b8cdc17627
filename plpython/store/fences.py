"""Shows a REPEATABLE READ or SERIALIZABLE writer a commit that its snapshot hides.

A deploy or a retraction inserts a fence, and the writer runs into it in linkgate._hidden_fence.
"""

from collections.abc import Iterable

from ..pg.backend import Backend

# As linkgate._hidden_fence has them. A hash is a third the size of a key.
_POSTS_SQL = "to_jsonb(jsonb_hash_extended(unnest($2::jsonb[]), 0))"


def policy(version: int) -> str:
    return f"policy {version}"


def put_up(db: Backend, name: str, keys: Iterable[str] = ("null",)) -> None:
    insert = f"INSERT INTO linkgate.fences SELECT $1, {_POSTS_SQL} ON CONFLICT DO NOTHING"
    db.query(insert, name, list(keys))


def take_down(db: Backend, name: str, keys: list[str]) -> None:
    """0.1.0 kept the keys themselves."""
    for posts in (_POSTS_SQL, "unnest($2::jsonb[])"):
        where = f"name = $1 AND link_key = ANY (ARRAY(SELECT {posts}))"
        db.query_once(f"DELETE FROM linkgate.fences WHERE {where}", name, keys)


def is_hidden(db: Backend, name: str) -> bool:
    return bool(db.scalar("SELECT linkgate._hidden_fence($1, ARRAY['null'::jsonb])", name))
