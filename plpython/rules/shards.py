"""Which shard a link belongs to: PostgreSQL's own partition hash of its key."""

from collections.abc import Iterable
from hashlib import sha256

# An enum hashes by its oid, which differs from server to server. These hash by value.
HASHABLE = (
    *("int2", "int4", "int8", "numeric", "text", "varchar", "bpchar", "citext"),
    *("uuid", "bytea", "bool", "date", "timestamp", "timestamptz"),
)


def route_table(table: str) -> str:
    """An empty table, partitioned as the coordinator's is. The hash function needs one."""
    return f"linkgate._route_{sha256(table.encode()).hexdigest()[:16]}"


def belongs_sql(table: str, modulus: int, remainder: int | str, key: Iterable[str]) -> str:
    """A condition. `key` is SQL for each of the key's columns, in the policy's order."""
    return (
        f"pg_catalog.satisfies_hash_partition('{route_table(table)}'::pg_catalog.regclass,"
        f" {modulus}, {remainder}, {', '.join(key)})"
    )
