"""RFC 6962 Merkle trees. Everything here takes leaf hashes, never the entries behind them."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

# The hash of a complete subtree, by its level and its position in that level. Leaves are level 0.
Subtrees = Callable[[int, int], bytes]


class Run(NamedTuple):
    """Neighbouring nodes of one level, with their hashes joined."""

    level: int
    position: int
    hashes: bytes


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def split(hashes: bytes) -> list[bytes]:
    return [hashes[at : at + HASH_SIZE] for at in range(0, len(hashes), HASH_SIZE)]


def _cover(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The complete subtrees that make up a node of the tree, largest first."""
    while start < end:
        level = (end - start).bit_length() - 1
        yield level, start >> level
        start += 1 << level


def _fold(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


class Frontier:
    """A tree's right edge: all that it takes to know the root and to append."""

    def __init__(self) -> None:
        self.size = 0
        self._edge: dict[int, bytes] = {}

    @classmethod
    def of(cls, size: int, subtrees: Subtrees) -> "Frontier":
        frontier = cls()
        frontier.size = size
        frontier._edge = {level: subtrees(level, position) for level, position in _cover(0, size)}
        return frontier

    def root(self) -> bytes:
        return _fold([self._edge[level] for level in sorted(self._edge, reverse=True)])

    def extend(self, leaves: bytes) -> list[Run]:
        """Append joined leaf hashes, and return the nodes that they complete."""
        completed = []
        level, position, hashes = 0, self.size, leaves
        self.size += len(leaves) // HASH_SIZE
        pair = 2 * HASH_SIZE
        while hashes:
            completed.append(Run(level, position, hashes))
            hashes = self._edge.pop(level, b"") + hashes
            paired = len(hashes) - len(hashes) % pair
            if paired < len(hashes):
                self._edge[level] = hashes[paired:]
            hashes = b"".join(
                [sha256(b"\1" + hashes[at : at + pair]).digest() for at in range(0, paired, pair)]
            )
            level, position = level + 1, position >> 1
        return completed


def root_of(leaves: bytes) -> bytes:
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.root()


def _descend(leaf: int, size: int) -> Iterator[tuple[range, range]]:
    """From the root down to a leaf: the leaves under each node on the way, and its sibling's."""
    node = range(size)
    while node.stop - node.start > 1:
        middle = node.start + (1 << (node.stop - node.start - 1).bit_length() - 1)
        left, right = range(node.start, middle), range(middle, node.stop)
        node, sibling = (left, right) if leaf < middle else (right, left)
        yield node, sibling


def _hash_of(node: range, subtrees: Subtrees) -> bytes:
    return _fold([subtrees(*each) for each in _cover(node.start, node.stop)])


def inclusion_proof(index: int, size: int, subtrees: Subtrees) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    return [_hash_of(sibling, subtrees) for _, sibling in _descend(index, size)][::-1]


def proves_inclusion(
    leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    siblings = [sibling for _, sibling in _descend(index, size)][::-1]
    if not 0 <= index < size or len(siblings) != len(proof):
        return False
    node = leaf
    for sibling, other in zip(siblings, proof, strict=True):
        node = node_hash(other, node) if sibling.start < index else node_hash(node, other)
    return node == root


def _consistency_nodes(old_size: int, size: int) -> list[range]:
    """The largest node that ends where the old tree does, then the siblings above it."""
    nodes = []
    for node, sibling in _descend(old_size - 1, size):
        nodes.append(sibling)
        if node.stop == old_size:
            nodes.append(node)
            break
    return nodes[::-1]


def consistency_proof(old_size: int, size: int, subtrees: Subtrees) -> list[bytes]:
    if not 0 <= old_size <= size:
        raise ValueError(f"a tree of {size} leaves cannot extend one of {old_size}")
    if old_size in (0, size):
        return []
    nodes = _consistency_nodes(old_size, size)
    return [_hash_of(node, subtrees) for node in nodes if node != range(old_size)]


def proves_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 <= old_size <= size or (old_size == 0 and old_root != EMPTY_ROOT):
        return False
    if old_size in (0, size):
        return not proof and (old_size < size or old_root == root)
    first, *siblings = _consistency_nodes(old_size, size)
    hashes = [old_root, *proof] if first.start == 0 else proof
    if len(hashes) != 1 + len(siblings):
        return False
    old = new = hashes[0]
    for sibling, other in zip(siblings, hashes[1:], strict=True):
        if sibling.start < old_size:
            old, new = node_hash(other, old), node_hash(other, new)
        else:
            new = node_hash(new, other)
    return old == old_root and new == root
