"""Gathers all that is said of each link, in the log and outside it, for one pass link by link."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import Struct

from linkgate.audit.checks.bodies import NULL, Judged, LinkBody
from linkgate.audit.checks.scratch import Buckets, Scratch
from linkgate.audit.records import Event

UNSEALED = 2**62  # stands for the seal that is yet to come
_A_PROPOSAL = Judged()


class Fact(Struct, array_like=True, gc=False):
    """One event of a link. Its body has lost its evidence, stamp and proposal."""

    table: str
    key: str
    id: int
    seal: int
    kind: str
    body: LinkBody
    stamp: bytes
    evidence: str | None  # an application's, as a digest
    archived_by: int | None


class Found(Struct, array_like=True, gc=False):
    """What a table holds of a link, or what another link's event says of it."""

    table: str
    key: str
    kind: str
    values: Any


class Link(NamedTuple):
    table: str
    key: str
    facts: list[Fact]  # by id
    found: dict[str, list[Any]]  # the values of each kind


def evidence_digest(text: bytes) -> str:
    return sha256(text).hexdigest()


class Facts:
    def __init__(self, scratch: Scratch) -> None:
        self._facts = Buckets(scratch, "facts", Fact)
        self._found = Buckets(scratch, "found", Found)

    def add_event(self, event: Event, body: LinkBody, seal: int, archived_by: int | None) -> None:
        """Takes `body` apart, so call it last."""
        table, key, kind = event.link_table or "", event.link_key or "", event.kind
        stamp, evidence = b"", None
        if body.stamp is not NULL:
            stamp, body.stamp = bytes(body.stamp), NULL
        if kind == "application":
            evidence = sha256(body.evidence).hexdigest()
        body.evidence, body.proposal = NULL, body.proposal and _A_PROPOSAL
        body.dissent = body.audit = body.role = None
        fact = Fact(table, key, event.id, seal, kind, body, stamp, evidence, archived_by)
        self._facts.add(key, fact)

    def add_found(self, table: str | None, key: str | None, kind: str, values: Any) -> None:
        self._found.add(key or "", Found(table or "", key or "", kind, values))

    def links(self, advance: Callable[[int], None] = lambda facts: None) -> Iterator[Link]:
        for bucket in sorted(self._facts.in_use | self._found.in_use):
            facts: defaultdict[tuple[str, str], list[Fact]] = defaultdict(list)
            found: defaultdict[tuple[str, str], dict[str, list[Any]]] = defaultdict(dict)
            for fact in self._facts.read(bucket):
                facts[fact.table, fact.key].append(fact)
            for each in self._found.read(bucket):
                found[each.table, each.key].setdefault(each.kind, []).append(each.values)
            for name, own in facts.items():
                yield Link(*name, own, found.pop(name, {}))
            for name, unlogged in found.items():
                yield Link(*name, [], unlogged)
            advance(sum(map(len, facts.values())))

    def of(self, table: str, keys: set[str]) -> Iterator[Fact]:
        return (
            each for each in self._facts.beside(keys) if each.key in keys and each.table == table
        )

    def __len__(self) -> int:
        return self._facts.count
