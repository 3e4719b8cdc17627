"""What a seal's hash covers, and how the tree is kept in tables."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

from .merkle import HASH_SIZE, Run, root_of, split

NO_SEAL = bytes(HASH_SIZE)
# A row of the queue holds at most this many ids too, so it never has to be split.
MAX_SEAL_EVENTS = 4096
# Lower nodes are recomputed from at most 256 leaves, which keeps the tree under a byte an event.
LOWEST_STORED_LEVEL = 8
_TILE = 1 << LOWEST_STORED_LEVEL

_NODE_SQL = "SELECT hash FROM linkgate.tree_nodes WHERE level = $1::int8 AND position = $2::int8"
# The leaves from $1 up to $2. The LIMIT keeps each look-up on the lineage's index.
_LEAVES_SQL = """
    SELECT string_agg((SELECT hash FROM linkgate.lineage WHERE id = event_id LIMIT 1), ''::bytea
                      ORDER BY leaf_index)
    FROM linkgate.sealed_events
    WHERE leaf_index >= $1::int8 AND leaf_index < $2::int8 AND seal BETWEEN
        (SELECT number FROM linkgate.seals WHERE tree_size > $1::int8 ORDER BY tree_size LIMIT 1)
        AND
        (SELECT number FROM linkgate.seals WHERE tree_size >= $2::int8 ORDER BY tree_size LIMIT 1)
"""


def seal_hash(
    number: int,
    micros: int,
    first_leaf: int,
    tree_size: int,
    event_ids: str,
    root: bytes,
    previous: bytes,
) -> bytes:
    """`event_ids` is the text that PostgreSQL prints for the multirange."""
    fields = (number, micros, first_leaf, tree_size, event_ids, root.hex(), previous.hex())
    return sha256("\n".join(map(str, fields)).encode()).digest()


def stored_nodes(completed: Iterable[Run]) -> Iterator[tuple[int, int, bytes]]:
    """The level, position and hash of each node that belongs in linkgate.tree_nodes."""
    for run in completed:
        if run.level >= LOWEST_STORED_LEVEL:
            for position, hash in enumerate(split(run.hashes), run.position):
                yield run.level, position, hash


class DamagedTree(Exception):
    """A node or an event that the seals promise is not there."""


class StoredTree:
    """The subtrees of the first `size` sealed leaves. `scalar` runs a query of $1 and $2."""

    def __init__(self, size: int, scalar: Callable[[str, int, int], bytes | None]) -> None:
        self._size = size
        self._scalar = scalar
        self._tiles: dict[int, bytes] = {}

    def __call__(self, level: int, position: int) -> bytes:
        if level >= LOWEST_STORED_LEVEL:
            node = self._scalar(_NODE_SQL, level, position)
            if node is None or len(node) != HASH_SIZE:
                raise DamagedTree(f"node {position} of the tree's level {level} is missing")
            return node
        tile, offset = divmod(position << level, _TILE)
        return root_of(self._tile(tile)[offset * HASH_SIZE :][: HASH_SIZE << level])

    def _tile(self, tile: int) -> bytes:
        if tile not in self._tiles:
            start, end = tile * _TILE, min((tile + 1) * _TILE, self._size)
            leaves = self._scalar(_LEAVES_SQL, start, end) or b""
            if len(leaves) != (end - start) * HASH_SIZE:
                raise DamagedTree(f"a sealed event among leaves {start} to {end - 1} is missing")
            self._tiles[tile] = leaves
        return self._tiles[tile]
