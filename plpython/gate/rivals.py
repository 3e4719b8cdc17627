"""Puts a claim on an unpublished link among the others: its marks, and its standing rivals."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..pg.backend import Row
from ..rules import rivals
from ..rules.rivals import Contender
from ..rules.verdict import PASS, outranked, retracted
from ..store import seats, stories
from ..store.layout import Key
from ..store.marks import RETRACTED, Marks
from .judge import Judge
from .rows import Decision

_WAITING_BEFORE_WRITING = 5000


class Field(NamedTuple):
    """What a link meets on its seats."""

    key: Key
    seats: tuple[str, ...]
    is_turned: bool  # as its reverse was claimed first
    is_stored: bool
    standing: list[Contender]


class Met(NamedTuple):
    decision: Decision
    changes: Row  # to its row, beside those of its verdict
    to_review: tuple[Contender, ...] = ()  # the claim, and then the stored links that it challenges


class Rivals:
    """Good for one statement. The rivals are stored links, and speculative claims in DB1."""

    def __init__(
        self, judge: Judge, marks: Marks, rehearsing: bool = False, outer: "Rivals | None" = None
    ) -> None:
        """`outer` is of a statement that has not finished, whose rows have taken no seats yet."""
        self._judge, self._marks, self._rehearsing = judge, marks, rehearsing
        self._table = judge.layout.table
        earlier = outer._taken if outer else None
        self._taken: seats.Taken = seats.Taken(judge.db, judge.name, earlier)
        # By seat, the changes to linkgate.seats that have yet to be written.
        self.waiting: dict[str, dict[str, Any] | None] = {}

    def expect(self, identities: Iterable[Key]) -> None:
        if self._judge.layout.has_seats:
            self._taken.expect({s for each in identities for s in self._judge.layout.seats(each)})

    def meet(self, decision: Decision, has_row: bool = False) -> Met:
        """For a valid claim. `has_row` is for an update, whose key cannot be turned round."""
        judge, layout = self._judge, self._judge.layout
        identity = layout.identity_of(judge.db, decision.row)
        field = self.around(identity) if layout.has_seats else Field(identity, (), False, False, [])
        changes = {}
        if field.is_turned and not has_row:
            changes = rivals.turned(self._table, decision.row)
            decision = decision._replace(row=decision.row | changes)
        if mark := self._marks.of(field.key):
            if mark == RETRACTED:
                return Met(decision._replace(verdict=retracted(decision.verdict)), changes)
            changes[judge.column["requires_review"]] = True
            decision = decision._replace(known_false=True)
        if not field.seats or (field.is_stored and not has_row):
            return Met(decision, changes)
        return self._contest(field, decision, changes)

    def around(self, identity: Key, exactly: bool = False) -> Field:
        """`exactly` is for a link that is known by this key, and may have any rival."""
        judge, table = self._judge, self._table
        key = identity if len(identity) == len(table.key) else {n: identity[n] for n in table.key}
        own = judge.layout.seats(identity)
        kept = self._taken.look(own) if not exactly else seats.read(judge.db, judge.name, own)
        if kept is None:
            if not self.waiting or self.waiting.keys().isdisjoint(own):
                return Field(key, own, False, False, [])
            kept = {}

        stored = self.rows_on(identity)
        claims = [self.waiting.get(s, (text := kept.get(s)) and json.loads(text)) for s in own]
        waiting = {tuple(claim["key"]): claim for claim in claims if claim}
        is_turned = (
            table.symmetric and not exactly and self._reverse_came_first(key, stored, waiting)
        )
        key = rivals.turned(table, key) if is_turned else key
        values = tuple(key.values())
        published = [
            row for k, row in stored.items() if k != values and judge.rows.has_verdict(row)
        ]
        standing = [
            *map(judge.stored_contender, published),
            *(self._waiting_contender(c) for k, c in waiting.items() if k not in (values, *stored)),
        ]
        standing = [each for each in standing if not self._marks.of(judge.key(each))]
        return Field(key, own, is_turned, values in stored, standing)

    def rows_on(self, identity: Key) -> dict[tuple[Any, ...], Row]:
        """By key, the rows that share a seat with the link, whatever their state."""
        db, layout = self._judge.db, self._judge.layout
        own = set(layout.seats(identity))
        found = (
            (layout.identity_of(db, row), row) for row in seats.rows_near(db, layout, identity)
        )
        return {
            tuple(theirs[name] for name in self._table.key): row
            for theirs, row in found
            if not own.isdisjoint(layout.seats(theirs))
        }

    def write(self) -> None:
        self._taken.add(self.waiting)
        seats.write(self._judge.db, self._judge.name, self.waiting)
        self.waiting = {}

    def _contest(self, field: Field, decision: Decision, changes: Row) -> Met:
        """Rivals come before calibration: a claim that has none stronger keeps its verdict."""
        claim, verdict, is_false = decision.claim, decision.verdict, decision.known_false
        passes = verdict.action is PASS
        if passes and not (field.standing or self._rehearsing):
            self._taken.add(field.seats)
            return Met(decision, changes)

        own = self._judge.contender(tuple(field.key.values()), field.seats, claim)
        stands = not is_false and verdict.stands
        ahead = [each for each in field.standing if is_false or rivals.precedes(each, own)]
        stored = [each for each in field.standing if each.stored]
        if ahead or (stands and stored):
            ties = all(each.stored and not rivals.compare(each, own) for each in ahead)
            rival = rivals.strongest(ahead or stored)
            grounds = {"known_false": True} if is_false else _strength(rival)
            verdict = outranked(verdict, "outranked" if ahead else "conflict")
            to_review = (own, *stored) if stands and ties else ()
            stopped = decision._replace(
                verdict=verdict, rival=self._judge.key(rival), grounds=grounds
            )
            return Met(stopped, changes, to_review)

        if stands:
            self.waiting |= dict.fromkeys(seat for each in field.standing for seat in each.seats)
        if passes and not self._rehearsing:
            self._taken.add(field.seats)
        elif stands:
            waiting = waiting_claim(own._replace(stored=passes))
            self.waiting |= dict.fromkeys(field.seats, waiting)
        elif not field.standing:  # so that its reverse is looked into
            self.waiting |= dict.fromkeys(field.seats)
        if len(self.waiting) >= _WAITING_BEFORE_WRITING and not self._rehearsing:
            self.write()
        return Met(decision, changes)

    def _waiting_contender(self, claim: dict[str, Any]) -> Contender:
        matcher, claimed = claim["matcher"], claim["claimed_score"]
        score = self._judge.rules.calibrated(matcher, claim["context"], claimed)
        place = (tuple(claim["key"]), tuple(claim["seats"]))
        strength = (matcher, claimed, claim["weight"], score)
        return Contender(*place, *strength, claim["stored"], context=claim["context"])

    def _reverse_came_first(
        self, key: Key, stored: dict[Any, Row], waiting: dict[Any, Any]
    ) -> bool:
        reverse = rivals.turned(self._table, key)
        for known in (stored, waiting):
            if tuple(key.values()) in known or tuple(reverse.values()) in known:
                return tuple(key.values()) not in known
        return stories.goes_by(self._judge.db, self._judge.name, reverse, key)


def _strength(rival: Contender) -> dict[str, Any]:
    """A durable event may outlive its rival's own, so it says all that `verify` needs of it."""
    members = ("matcher", "context", "claimed_score", "weight", "stored", "confirmed")
    values = ((name, getattr(rival, name)) for name in members)
    return {name: value for name, value in values if value is not None and value is not False}


def waiting_claim(contender: Contender) -> dict[str, Any]:
    """As linkgate.seats keeps it. Only a rehearsal has a stored one."""
    members = ("key", "seats", "matcher", "claimed_score", "weight", "stored", "context")
    return {name: getattr(contender, name) for name in members}
