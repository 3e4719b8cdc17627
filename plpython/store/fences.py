"""Shows a REPEATABLE READ or SERIALIZABLE writer a commit that its snapshot hides.

A deploy or a retraction inserts a fence, and the writer runs into it in linkgate._hidden_fence.
"""

from collections.abc import Iterable

from ..pg.backend import Backend

# As linkgate._hidden_fence has them.
_HASHES_SQL = "SELECT jsonb_hash_extended(unnest($2::jsonb[]), hashtextextended($1, 0))"


def policy(version: int) -> str:
    return f"policy {version}"


def put_up(db: Backend, name: str) -> None:
    db.query("INSERT INTO linkgate.fences VALUES ($1) ON CONFLICT DO NOTHING", name)


def is_hidden(db: Backend, name: str) -> bool:
    return bool(db.scalar("SELECT linkgate._hidden_fence($1, NULL)", name))


def put_around(db: Backend, table: str, keys: Iterable[str]) -> None:
    insert = f"INSERT INTO linkgate.link_fences {_HASHES_SQL} ON CONFLICT DO NOTHING"
    db.query(insert, table, list(keys))


def take_down(db: Backend, table: str, keys: list[str]) -> None:
    for rows in (
        f"linkgate.link_fences WHERE hash = ANY (ARRAY({_HASHES_SQL}))",
        "linkgate.fences WHERE name = $1 AND link_key = ANY ($2::jsonb[])",  # where 0.1.0 kept them
    ):
        db.query_once(f"DELETE FROM {rows}", table, keys)
