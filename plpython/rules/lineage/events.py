"""The bytes that an event's hash covers. No session setting or encoding can change them."""

from binascii import b2a_base64
from hashlib import sha256

# Entries are hashed as RFC 6962 leaves, so an event's hash is its leaf in the Merkle tree.
HASH_SQL = (
    "sha256(decode('00', 'hex') || convert_to(concat_ws(chr(10),"
    " id, micros, kind, coalesce(link_table, ''), coalesce(link_key::text, ''), body), 'UTF8'))"
)


def entry(id: int, micros: int, kind: str, table: str | None, key: str | None, body: str) -> bytes:
    """`micros` is Unix time, and `key` the text that PostgreSQL prints for the jsonb."""
    return f"{id}\n{micros}\n{kind}\n{table or ''}\n{key or ''}\n{body}".encode()


def event_hash(
    id: int, micros: int, kind: str, table: str | None, key: str | None, body: str
) -> bytes:
    return sha256(b"\0" + entry(id, micros, kind, table, key, body)).digest()


def audit_digest(report: str, attempted: str) -> str:
    """Ties the two JSON columns of an audit row to its event, which repeats the other columns."""
    digest = sha256(f"{report}\n{attempted}".encode()).digest()
    return b2a_base64(digest, newline=False).decode()
