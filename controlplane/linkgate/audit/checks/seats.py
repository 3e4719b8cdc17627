"""Checks that no link was admitted beside a published rival, and the claims that wait on seats.

Ids commit out of order, so two links that overlap by their ids may never have been published
together. They were, if both outlast the seal of the later one's admission.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from linkgate.audit.checks.bodies import AUDITED_KINDS
from linkgate.audit.checks.facts import UNSEALED, Fact, Link
from linkgate.audit.checks.history import History
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.rivals import has_claimed, read_key
from linkgate.audit.checks.scratch import Buckets, Scratch
from linkgate.audit.checks.timeline import Timeline
from linkgate.audit.records import Int8
from linkgate.plpython.rules import rivals
from linkgate.plpython.rules.policy import Table

_NEVER = UNSEALED + 1
_Seating = Callable[[rivals.Values], tuple[str, ...]]


_way_of = attrgetter("cardinality", "ends", "dataset", "symmetric")


class Waiting(msgspec.Struct):
    """The claim that waits on a row of linkgate.seats."""

    key: list[Int8 | str]
    seats: list[str]
    matcher: str | None
    claimed_score: int
    stored: bool


read_waiting = msgspec.json.Decoder(Waiting).decode


class _Start(NamedTuple):
    id: int
    seal: int
    under: Table | None = None  # where this was an admission, the table as it was then
    alone_after: int = _NEVER  # no rival may be published with it beyond this seal


class _Tenure(msgspec.Struct, array_like=True, gc=False, order=True):
    """A time for which a link was published, on one of its seats."""

    seal: int
    id: int
    until: int  # the seal that ended it
    alone_after: int
    key: str
    seat: tuple[str, int, str]  # with its table and seating


class SeatCheck:
    def __init__(self, scratch: Scratch, timeline: Timeline, findings: Findings) -> None:
        self.timeline, self._findings = timeline, findings
        self._tenures = Buckets(scratch, "tenures", _Tenure)
        self._seatings = cache(self._seatings_of)
        self._unseated: set[str] = set()

    def tenures_of(self, link: Link, history: History) -> "Tenures | None":
        return Tenures(self, link, history) if self._seatings(link.table) else None

    def add(self, link: Link, began: _Start, until: int) -> None:
        datasets = link.found.get("datasets", ()) if until == _NEVER else ()  # of its row
        admitted_under = began.under and _way_of(began.under)
        for number, (way, seating) in enumerate(self._seatings(link.table).items()):
            alone_after = began.alone_after if way == admitted_under else _NEVER
            for seat in self._seats(link, seating, datasets):
                place = (link.table, number, seat)
                tenure = _Tenure(began.seal, began.id, until, alone_after, link.key, place)
                self._tenures.add(seat, tenure)

    def waiting_problems(self, link: Link) -> Iterator[str]:
        table = self.timeline.listing_at(link.table, 2**63)
        seating = table and self._seatings(link.table).get(_way_of(table))
        own = (
            self._seats(link, seating) if table and seating and table.key == table.identity else ()
        )
        for seat, text in link.found["seat"]:
            waiting = read_waiting(text)
            is_logged = self.timeline.last_archive or has_claimed(
                link.facts, waiting.matcher, waiting.claimed_score
            )
            if seat not in (own or waiting.seats):
                yield "linkgate.seats has it waiting for a record that is not its own"
            elif waiting.stored or not (link.facts and is_logged):
                yield "linkgate.seats has it waiting with a claim that is not in the log"

    def finish(self) -> None:
        for bucket in sorted(self._tenures.in_use):
            by_seat = defaultdict(list)
            for tenure in self._tenures.read(bucket):
                by_seat[tenure.seat].append(tenure)
            for tenures in by_seat.values():
                if len(tenures) > 1:
                    self._check(sorted(tenures))
        for table in sorted(self._unseated):
            self._findings.notes.append(
                f"The log lacks the datasets of links in {self.timeline.name_of(table)}, as their "
                "columns are outside its key. Only stored links were checked for rivals."
            )

    def _check(self, tenures: list[_Tenure]) -> None:
        longest = tenures[0]
        for each in tenures[1:]:
            if min(each.until, longest.until) > each.alone_after and each.key != longest.key:
                message = f"it was admitted while its rival {longest.key} was published"
                table = self.timeline.name_of(each.seat[0])
                self._findings.add("verdict", message, each.id, table, each.key)
            longest = max(longest, each, key=lambda tenure: tenure.until)

    def _seatings_of(self, table: str) -> dict[object, _Seating]:
        """For each of the ways in which its policies have made links rivals."""
        listings = filter(rivals.has_seats, self.timeline.listings(table))
        return {_way_of(each): rivals.seats_of(each) for each in listings}

    def _seats(
        self, link: Link, seating: _Seating, datasets: Sequence[str] = ()
    ) -> tuple[str, ...]:
        try:
            values: dict[str, Any] = read_key(link.key)
            for each in datasets:
                values |= read_key(each)
            return seating(values)
        except ValueError:
            return ()
        except KeyError:
            self._unseated.add(link.table)
            return ()


class Tenures:
    """Follows one link's History, and reports each time for which it was published."""

    def __init__(self, check: SeatCheck, link: Link, history: History) -> None:
        self._check, self._timeline = check, check.timeline
        self._link, self._history = link, history
        self._rewordings = self._timeline.rewordings[::-1]
        self._open: _Start | None = None

    def advance_to(self, id: int) -> None:
        """A new meaning for an outcome's word can begin or end one with no event of the link's."""
        while self._rewordings and self._rewordings[-1].id < id:
            deploy = self._rewordings.pop()
            if not self._is_published(deploy.id):
                self._end(deploy.seal)
            elif not self._open:
                self._open = _Start(deploy.id, deploy.seal)

    def follow(self, fact: Fact) -> None:
        if fact.kind in AUDITED_KINDS:
            return
        if not self._is_published(fact.id):
            self._end(fact.seal)
        elif not self._open:
            self._open = self._admission(fact)

    def close(self) -> None:
        self.advance_to(2**63)
        self._end(_NEVER)

    def _admission(self, fact: Fact) -> _Start:
        timeline, body = self._timeline, fact.body
        if fact.kind != "application" or body.moved:
            # It is cleared or moved, and may yet make way a few events on, in another seal.
            return _Start(fact.id, fact.seal, timeline.listing_at(fact.table, fact.id), UNSEALED)
        if body.version != 1 and fact.id < timeline.last_archive:
            return _Start(fact.id, fact.seal)
        under = timeline.listing_behind(fact.table, fact.stamp)
        return _Start(fact.id, fact.seal, under, fact.seal)

    def _is_published(self, id: int) -> bool:
        stored, falsity = self._history.stored, self._history.falsity
        if not (stored and stored.kind == "application"):
            return False
        policy = self._timeline.deploy_at(id).policy if falsity.has_outcome else None
        return not (policy and falsity.since(policy))

    def _end(self, seal: int) -> None:
        if self._open:
            self._check.add(self._link, self._open, seal)
            self._open = None
