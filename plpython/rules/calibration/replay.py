"""Runs calibration again from the lineage alone, and says where the record differs."""

import json
import marshal
from collections import deque
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ..names import describe, quote
from ..policy import Policy, parse
from . import bundles
from .bands import Draft, State
from .calibrator import MAX_INTAKE, admit
from .factors import FactorTable
from .outcomes import CLAIM_MEMBERS, Recorded, link_digest, pair_body
from .pairs import HALVES, Pair
from .scopes import SCORES, BandKey
from .succession import band_keys, succeed
from .waiting import Waiting

KINDS = ("policy", "factor", "outcome", "intake", "anomaly", "bundle")
_WHO = ("role", "login", "run")
_PAIR_MEMBERS = (*CLAIM_MEMBERS, "supersedes", "corrects")
_CHANGED_BY_ERASURE = ("erased_by", "link", "matcher", "context")
_OF_ANOTHER = ("supersedes", "corrects", "moved")
Body = Mapping[str, Any]


class Replay:
    """Feed it every event of KINDS in id order, then call `finish`.

    `store` holds what grows with the log, as bytes under text keys. It is never iterated.
    """

    def __init__(self, store: MutableMapping[str, bytes] | None = None) -> None:
        self.policy: Policy | None = None
        self.heads: dict[BandKey, int] = {}  # what linkgate.factor_heads should hold
        self._store = {} if store is None else store
        self._state = State()
        self._factors: dict[BandKey, int] = {}
        self._table: FactorTable | None = None
        self._due: deque[Draft] = deque()  # what the last intake or deploy must be followed by
        self._cause = (0, 0)  # its id and time
        self._waiting = Waiting(self._store)
        # By id, each pair and its xid. They had not committed at an intake.
        self._passed_over: dict[int, tuple[Pair, int]] = {}
        self._positions: dict[tuple[str, str], bundles.Position] = {}
        self._importing: Iterator[tuple[dict[str, str], dict[str, Any]]] = iter(())

    def table(self) -> FactorTable:
        """The recorded factors. Raises ValueError part of the way through a deploy's events."""
        if self._table is None:
            heads = {
                id: {"scope": scope, "band": band, "factor": self._factors[scope, band]}
                for (scope, band), id in self.heads.items()
            }
            self._table = FactorTable(self._in_force(), heads)
        return self._table

    def feed(
        self,
        id: int,
        micros: int,
        kind: str,
        table: str | None,
        key: str | None,
        body: Body,
        hash: bytes,
        is_alone: bool = False,
    ) -> list[str]:
        """What is wrong with this event, or missing before it. Other kinds are ignored.

        An outcome that `is_alone` on its link, in the whole log, need not be remembered.
        """
        problems: list[str] = []
        try:
            if is_alone and kind == "outcome" and table and body.keys().isdisjoint(_OF_ANOTHER):
                return self._wait(Pair.of(id, micros, hash, body), body["xid"])
            body = {name: value for name, value in body.items() if name not in _WHO}
            if kind in ("policy", "intake", "bundle"):
                problems += self.finish()
            if kind == "policy":
                self._deploy(id, micros, body)
            elif kind == "intake":
                problems += self._intake(id, micros, body)
            elif kind == "outcome":
                problems += self._outcome(id, micros, table, key, body, hash)
            elif kind == "bundle":
                problems += self._bundle(id, body)
            elif kind in ("factor", "anomaly"):
                problems += self._drafted(id, micros, Draft(kind, body))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            problems.append(f"{kind} event {id} cannot be replayed: {quote(repr(error))}")
        return problems

    def finish(self) -> list[str]:
        """The events that should have followed those fed so far."""
        problems = self._give_up(len(self._due))
        lost = [body for _, body in self._importing]
        if lost:
            problems.append(f"{len(lost)} outcomes of bundle event {lost[0]['bundle']} are missing")
        return problems

    def _in_force(self) -> Policy:
        if self.policy is None:
            raise ValueError("no policy comes before it")
        return self.policy

    def _give_up(self, count: int) -> list[str]:
        lost = [self._due.popleft() for _ in range(count)]
        return [
            f"a {kind} event for {_where(body)} is missing after event {self._cause[0]}"
            for kind, body in lost
        ]

    def _deploy(self, id: int, micros: int, body: Body) -> None:
        before, self.policy = self.policy, parse(body["document"])
        self._cause, self._table = (id, micros), None
        self._due.extend(succeed(self._state, before, self.policy, micros))
        self.heads = {key: self.heads[key] for key in band_keys(self.policy) if key in self.heads}

    def _drafted(self, id: int, micros: int, found: Draft) -> list[str]:
        name, body = f"{found.kind} event {id}", found.body
        key = (body["scope"], body["band"])
        if found.kind == "factor" and key in self._state.bands:
            self.heads[key], self._factors[key], self._table = id, int(body["factor"]), None
        place = self._place_of(found)
        if place is None:
            problems = [f"{name} for {_where(body)} follows from no outcome or deploy"]
        else:
            problems = self._give_up(place)
            problems += _differences(name, body, self._due.popleft().body)
            if micros != self._cause[1]:
                problems.append(f"{name} does not have the time of event {self._cause[0]}")
        if problems and found.kind == "factor" and key in self._state.bands:
            # Go on from the record, so that one fault is not reported at every later cycle.
            self._state.bands[key].factor = self._factors[key]
        return problems

    def _place_of(self, found: Draft) -> int | None:
        for members in (("scope", "band", "window"), ("scope", "band")):
            for place, (kind, body) in enumerate(self._due):
                if kind == found.kind and all(body.get(m) == found.body.get(m) for m in members):
                    return place
        return None

    def _intake(self, id: int, micros: int, body: Body) -> list[str]:
        ids, waiting = body["outcomes"], self._passed_over
        reach = ids[-1] if len(ids) >= MAX_INTAKE else id
        waiting.update((each[0].id, each) for each in self._waiting.take(reach))
        problems, pairs = [], []
        if ids != sorted(ids):
            problems.append(f"intake event {id} takes its outcomes out of order")
        for each in ids:
            if each in waiting:
                pairs.append(waiting.pop(each)[0])
            else:
                problems.append(f"intake event {id} counts {each}, which is no waiting outcome")
        for each, (_, xid) in list(waiting.items()):
            if each < reach and xid < body["horizon"]:
                problems.append(f"intake event {id} skips outcome event {each}")
                del waiting[each]
        self._cause = (id, micros)
        self._due.extend(admit(self._state, self._in_force(), pairs, micros))
        return problems

    def _previous(self, link: str) -> Recorded | None:
        packed = self._store.get(link)
        return None if packed is None else Recorded(*marshal.loads(packed))

    def _outcome(
        self, id: int, micros: int, table: str | None, key: str | None, body: Body, hash: bytes
    ) -> list[str]:
        name = f"outcome event {id}"
        pair = Pair.of(id, micros, hash, body)
        if not self._is_valid(pair, body["xid"]):
            return [f"{name} is not a pair"]
        if table is None:
            found = json.loads(key or "null")
            link = _imported_link(found, pair.matcher)
            wanted_key, wanted = next(self._importing, (None, {}))
            problems = _differences(name, body, {**wanted, "xid": body["xid"]})
            if found != wanted_key:
                problems = [f"{name} is not the next pair of a signed bundle"]
        else:
            link = link_digest(table, key, pair.matcher)
            self._store[f"link of {id}"] = link.encode()
            if "moved" in body:
                return self._moved(id, link, body)
            ties = {member: body[member] for member in _PAIR_MEMBERS if member in body}
            problems = _differences(name, ties, pair_body(self._previous(link), body))
        self._store[link] = marshal.dumps((id, dict(body)))
        self._waiting.add(pair, body["xid"])
        return problems

    def _wait(self, pair: Pair, xid: int) -> list[str]:
        if not self._is_valid(pair, xid):
            return [f"outcome event {pair.id} is not a pair"]
        self._waiting.add(pair, xid)
        return []

    def _is_valid(self, pair: Pair, xid: int) -> bool:
        pair.home(self._in_force())
        return pair.outcome in HALVES and pair.claimed_score in SCORES and xid >= 0

    def _moved(self, id: int, link: str, body: Body) -> list[str]:
        """A rekey's copy of a pair says nothing new, and waits for no intake."""
        self._store[link] = marshal.dumps((id, dict(body)))
        original = self._previous(self._store[f"link of {body['moved']}"].decode())
        if original is None:
            return [f"outcome event {id} repeats no earlier pair"]
        wanted = {**original.body, **pair_body(original, body), "moved": original.id}
        if "erased_by" in body.keys() | wanted.keys():  # which may have reached only one of them
            wanted |= {member: body.get(member) for member in _CHANGED_BY_ERASURE}
        return _differences(f"outcome event {id}", body, wanted)

    def _bundle(self, id: int, body: Body) -> list[str]:
        direction, site = body["direction"], body["site"]
        last = self._positions.get((direction, site), bundles.Position())
        position = bundles.Position(body["sequence"], body["digest"])
        self._positions[direction, site] = position
        if direction == "export":
            in_order = position.sequence == last.sequence + 1
            return [] if in_order else [f"bundle event {id} breaks the sequence of {quote(site)}"]
        try:
            bundle = bundles.from_document({**body["signed"], "digest": position.digest})
            self._importing = self._imports(id, bundle)
            bundles.check(self._in_force(), bundle, last, ("export", site) in self._positions)
        except bundles.BundleError as error:
            return [f"bundle event {id}: {error}"]
        if (bundle.site, bundle.position) != (site, position):
            return [f"bundle event {id} names another site or sequence than its bundle"]
        return []

    def _imports(
        self, id: int, bundle: bundles.Bundle
    ) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
        """Lazy, because a pair may correct an earlier one of the same bundle."""
        for pair in bundle.payload["pairs"]:
            key = bundles.imported_key(bundle.site, pair)
            previous = self._previous(_imported_link(key, pair["matcher"]))
            body = bundles.imported_body(self._in_force(), previous, pair, bundle.site, id)
            if body is not None:
                yield key, body


def _imported_link(key: Body, matcher: str | None) -> str:
    return link_digest(None, json.dumps(key, sort_keys=True), matcher)


def _where(body: Body) -> str:
    return f"band {describe(body['band'])} of {describe(body['scope'])}"


def _differences(name: str, found: Body, wanted: Body) -> list[str]:
    wrong = [
        f"{member} is {describe(found.get(member))}, not {describe(wanted.get(member))}"
        if member != "pairs"
        else "it lists other pairs"
        for member in sorted(found.keys() | wanted.keys())
        if found.get(member) != wanted.get(member)
    ]
    return [f"{name} differs from its replay: {'; '.join(wrong)}"] if wrong else []
