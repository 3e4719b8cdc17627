"""Checks that each event is sealed once or waiting, then the seals, nodes and checkpoints.

Events arrive by id, which is not the tree's order, so each hash is put at its place in a file.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scratch import Scratch, Spool
from linkgate.audit.records import Node, Seal, Unsealed
from linkgate.plpython.rules.lineage.merkle import HASH_SIZE, Frontier
from linkgate.plpython.rules.lineage.seals import MAX_SEAL_EVENTS, NO_SEAL, seal_hash, stored_nodes

_RANGE = r"\[([0-9]{1,18}),([0-9]{1,18})\)"
_MULTIRANGE = re.compile(rf"\{{{_RANGE}(?:,{_RANGE})*\}}")
_NO_ID = 2**63


@dataclass
class Start:
    """Where the check begins: at the empty tree, or at a checkpoint verified before."""

    frontier: Frontier = field(default_factory=Frontier)
    seal: int = 0
    seal_hash: str = NO_SEAL.hex()
    last_sealed_id: int = -_NO_ID  # up to here, an event that no later seal lists is an old one


class _Run(NamedTuple):
    """Consecutive ids that one seal lists, or that wait in the queue."""

    low: int
    high: int
    leaf: int | None
    seal: int | None

    @property
    def owner(self) -> str:
        return "the queue" if self.seal is None else f"seal {self.seal}"


class TreeCheck:
    def __init__(self, scratch: Scratch, findings: Findings, start: Start) -> None:
        self._findings = findings
        self._start = start
        self._leaves = scratch.file
        self._first_leaf = start.frontier.size
        self._runs = Spool(scratch, "runs", "low, high, leaf, seal")
        self._seals = Spool(scratch, "seals", "number, first_leaf, tree_size, root")
        self._nodes = Spool(scratch, "nodes", "level, position, hash, UNIQUE (level, position)")
        self._node_count = 0
        self._last_seal, self._last_hash = start.seal, start.seal_hash
        self._run = _Run(-_NO_ID, -_NO_ID, None, None)
        self._next_id = -_NO_ID  # the first id of that run that has not been seen
        self.size = start.frontier.size
        self.seals = self.unsealed = 0

    def add_seal(self, seal: Seal) -> None:
        self.seals += 1
        first_leaf = self.size
        runs = _id_ranges(seal.event_ids)
        for low, high in runs:
            self._runs.add(low, high, self.size, seal.number)
            self.size += high - low
        self._seals.add(seal.number, first_leaf, self.size, seal.root)
        if not _passes_its_hash(seal):
            self._add_problem(f"seal {seal.number} fails its hash")
        elif (seal.number, seal.previous) != (self._last_seal + 1, self._last_hash):
            self._add_problem(
                f"seal {seal.number} does not follow seal {self._last_seal} in the chain"
            )
        elif not runs or (seal.first_leaf, seal.tree_size) != (first_leaf, self.size):
            self._add_problem(f"seal {seal.number} does not list the events that its leaves need")
        self._last_seal, self._last_hash = seal.number, seal.hash

    def add_node(self, node: Node) -> None:
        self._node_count += 1
        self._nodes.add(node.level, node.position, node.hash)

    def add_unsealed(self, queued: Unsealed) -> None:
        self.unsealed += len(queued.ids)
        ids = sorted(min(id, _NO_ID - 2) for id in queued.ids)
        first = 0
        for end in range(1, len(ids) + 1):
            if end == len(ids) or ids[end] != ids[end - 1] + 1:
                self._runs.add(ids[first], ids[end - 1] + 1, None, None)
                first = end

    def add_leaf(self, id: int, hash: bytes) -> int | None:
        """Call it with rising ids, after every seal and the queue. Returns the event's seal."""
        if (id != self._next_id or id >= self._run.high) and not self._move_to(id):
            if id > self._start.last_sealed_id:
                self._add_problem("it is neither sealed nor waiting to be", id)
            return None
        self._next_id = id + 1
        if self._run.leaf is not None:
            self._leaves.write(hash)
        return self._run.seal

    def head_at(self, seal: int) -> tuple[int, str] | None:
        """The size and root that a seal states."""
        query = "SELECT tree_size, root FROM seals WHERE number = ?"
        return next(self._seals.query(query, seal), None)

    @cached_property
    def _later_runs(self) -> Iterator[_Run]:
        return map(_Run._make, self._runs.query("SELECT * FROM runs ORDER BY low, seal"))

    def _move_to(self, id: int) -> bool:
        """Report the listed ids before `id` as missing, and say whether `id` is listed."""
        while True:
            run = self._run
            if self._next_id < min(id, run.high):
                self._add_problem(f"it is missing, though {run.owner} lists it", self._next_id)
                self._next_id = min(id, run.high)
            if id < run.high or run.low == _NO_ID:
                break
            self._run = next(self._later_runs, _Run(_NO_ID, _NO_ID, None, None))
            if self._run.low < self._next_id:
                self._add_problem(f"both {run.owner} and {self._run.owner} list it", self._run.low)
            self._next_id = max(self._next_id, self._run.low)
        if id < self._next_id:
            return False
        if run.leaf is not None:
            self._leaves.seek((run.leaf + id - run.low - self._first_leaf) * HASH_SIZE)
        return True

    def finish(self, checkpoints: Iterable[Checkpoint]) -> bytes:
        """Build the tree, and return its root."""
        self._move_to(_NO_ID)
        self._leaves.truncate((self.size - self._first_leaf) * HASH_SIZE)
        self._leaves.seek(0)
        frontier = self._start.frontier
        waiting = sorted(checkpoints, key=lambda checkpoint: -checkpoint.size)
        roots = _Roots(self._findings, frontier.size)
        while waiting and waiting[-1].size <= frontier.size:
            roots.compare(waiting.pop(), frontier)
        intact = True
        suspects: list[range] = []
        for number, first_leaf, size, root in self._seals.query("SELECT * FROM seals"):
            while waiting and waiting[-1].size <= size:
                self._grow(frontier, waiting[-1].size, suspects)
                roots.compare(waiting.pop(), frontier)
            self._grow(frontier, size, suspects)
            # One bad leaf spoils every later root, so only the first says anything.
            if intact and frontier.root().hex() != root:
                intact = False
                events = self._events_among(range(first_leaf, size), suspects)
                self._add_problem(f"the root of seal {number} is not that of its events: {events}")
        if intact and suspects:
            first, last = suspects[0].start, suspects[0].stop - 1
            self._add_problem(f"the stored node over leaves {first} to {last} is wrong or missing")
        elif intact and self._node_count:
            self._add_problem("linkgate.tree_nodes holds a node that is not in the tree")
        if waiting:
            self._findings.add(
                "checkpoint",
                f"the log ends at {self.size:,} sealed events, but a checkpoint was signed at "
                f"{waiting[0].size:,}: its tail was cut off, or this copy is older than that",
            )
        return frontier.root()

    def _grow(self, frontier: Frontier, size: int, suspects: list[range]) -> None:
        """Also notes in `suspects` the leaves under the first node that is not as stored."""
        leaves = self._leaves.read((size - frontier.size) * HASH_SIZE)
        for level, position, hash in stored_nodes(frontier.extend(leaves)):
            self._node_count -= 1
            query = "SELECT hash FROM nodes WHERE level = ? AND position = ?"
            if not suspects and list(self._nodes.query(query, level, position)) != [(hash.hex(),)]:
                suspects.append(range(position << level, (position + 1) << level))

    def _events_among(self, leaves: range, suspects: list[range]) -> str:
        for under in suspects:
            leaves = range(max(leaves.start, under.start), min(leaves.stop, under.stop)) or leaves
        query = "SELECT low + ?1 - leaf FROM runs WHERE leaf <= ?1 AND ?1 < leaf + high - low"
        ends = (leaves.start, leaves.stop - 1) if leaves else ()
        ids = [id for leaf in ends for (id,) in self._runs.query(query, leaf)]
        return f"look at events {ids[0]} to {ids[-1]}" if ids else "it lists none"

    def _add_problem(self, message: str, event_id: int | None = None) -> None:
        self._findings.add("seal", message, event_id)


class _Roots:
    """Compares checkpoints, smallest first, and reports the first that differs."""

    def __init__(self, findings: Findings, size: int) -> None:
        self._findings = findings
        self._last_good = size
        self._reported = False

    def compare(self, checkpoint: Checkpoint, frontier: Frontier) -> None:
        if self._reported or checkpoint.size < frontier.size:
            return
        if frontier.root() == checkpoint.root:
            self._last_good = checkpoint.size
            return
        self._reported = True
        self._findings.add(
            "checkpoint",
            f"the log was rewritten: its first {checkpoint.size:,} events do not give the root "
            f"that was signed, and the change is at leaf {self._last_good} or later",
        )


def _id_ranges(multirange: str) -> list[tuple[int, int]]:
    """Nothing, unless the text lists ids as a sealer would."""
    if not _MULTIRANGE.fullmatch(multirange):
        return []
    runs = [(int(low), int(high)) for low, high in re.findall(_RANGE, multirange)]
    bounds = [bound for run in runs for bound in run]
    if bounds != sorted(set(bounds)) or sum(high - low for low, high in runs) > MAX_SEAL_EVENTS:
        return []
    return runs


def _passes_its_hash(seal: Seal) -> bool:
    try:
        root, previous = bytes.fromhex(seal.root), bytes.fromhex(seal.previous)
    except ValueError:
        return False
    fields = (seal.number, seal.micros, seal.first_leaf, seal.tree_size, seal.event_ids)
    return seal_hash(*fields, root, previous).hex() == seal.hash
