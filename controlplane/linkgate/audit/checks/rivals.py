"""Checks that each claim which the gate stopped for a rival was stopped with reason.

The event states the rival's strength. The verdict must follow from that, and the rival's own events
must bear it out. A reviewer needs no such grounds, and a rekey's copy has had them.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from linkgate.audit.checks.bodies import Grounds, Key, LinkBody, parts_of
from linkgate.audit.checks.facts import Fact, Facts, Link
from linkgate.audit.checks.history import is_confirmation
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scores import ScoreCheck
from linkgate.audit.checks.timeline import Timeline
from linkgate.audit.records import Event
from linkgate.plpython.rules import rivals
from linkgate.plpython.rules.evidence.reader import total_weight
from linkgate.plpython.rules.lineage.remnants import is_stand_in
from linkgate.plpython.rules.link_keys import as_jsonb
from linkgate.plpython.rules.policy import Table
from linkgate.plpython.rules.rivals import Contender
from linkgate.plpython.rules.stories import REVIEWED

REASONS = ("outranked", "conflict")
read_key = msgspec.json.Decoder(Key).decode
_Seating = tuple[Table, Callable[[rivals.Values], tuple[str, ...]]]


class RivalCheck:
    def __init__(
        self, facts: Facts, timeline: Timeline, scores: ScoreCheck, findings: Findings
    ) -> None:
        self._facts, self._timeline, self._scores = facts, timeline, scores
        self._findings = findings
        self._seating = lru_cache(maxsize=1024)(self._seating_behind)
        self._unproven = 0

    def add_verdict(self, event: Event, body: LinkBody) -> None:
        """One with any of REASONS."""
        stamp = bytes(body.stamp)
        if body.moved or not REVIEWED.isdisjoint(parts_of(stamp)[2]):
            return
        if seating := self._seating(event.link_table or "", stamp):
            try:
                problem = self._problem(event, body, *seating)
            except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
                problem = "its key, its evidence or its rival cannot be read"
            if problem:
                self._findings.add(
                    "verdict", f"it was blocked as {body.reason}, but {problem}", event.id
                )

    def _seating_behind(self, table: str, stamp: bytes) -> _Seating | None:
        listing = self._timeline.listing_behind(table, stamp)
        return (listing, rivals.seats_of(listing)) if listing else None

    def _problem(
        self, event: Event, body: LinkBody, table: Table, seats: Callable[[Any], tuple[str, ...]]
    ) -> str | None:
        grounds, own = body.grounds, read_key(event.link_key or "")
        if not (body.rival and grounds):
            return "it names no rival, or no grounds"
        rival = as_jsonb(body.rival)
        if is_stand_in(rival):
            return None
        # The log has no column that is outside the key.
        blank = dict.fromkeys(table.dataset_columns, "")
        if own == body.rival or set(seats(blank | own)).isdisjoint(seats(blank | body.rival)):
            return "the link that it names is no rival of it"
        about = event.link_key if grounds.known_false else rival
        cited = (event.id, bytes(body.stamp), own, msgspec.structs.astuple(grounds))
        self._facts.add_found(event.link_table, about, "cited", cited)
        if body.reason == "conflict" and not grounds.stored:
            return "its rival was not stored"
        if grounds.known_false or grounds.preferred:
            return None if body.reason == "outranked" else "those grounds outrank a claim"
        keys = [tuple(key[name] for name in table.key) for key in (own, body.rival)]
        return self._strength_problem(event, body, grounds, *keys)

    def _strength_problem(
        self, event: Event, body: LinkBody, grounds: Grounds, *keys: tuple[Any, ...]
    ) -> str | None:
        claimed, is_ahead = body.claimed_score or 0, body.reason == "outranked"
        is_close = (body.matcher, claimed) == (grounds.matcher, grounds.claimed_score)
        weight = total_weight(bytes(body.evidence).decode()) if is_close else 0
        own = Contender(keys[0], (), body.matcher, claimed, weight, score=0)
        strength = (grounds.matcher, grounds.claimed_score, grounds.weight, 0)
        rival = Contender(keys[1], (), *strength, grounds.stored, grounds.confirmed)
        precedes = rivals.precedes(rival, own)
        if rival.matcher != own.matcher and not rival.confirmed:
            # Only the factors can tell. With both scores at 0, `precedes` says who wins a tie.
            self._scores.add_rival(event.id, body, grounds, (body.score or 0) + (not precedes))
        elif precedes != is_ahead:
            return f"its rival was {'weaker' if is_ahead else 'no weaker'}"
        return None

    def bear_out(self, link: Link) -> None:
        """For a link that such events cite."""
        for id, stamp, key, members in link.found["cited"]:
            if _bears_out(link.facts, Grounds(*members), key):
                continue
            policy = self._timeline.deploy_at(parts_of(stamp)[0]).policy
            if self._timeline.last_archive or (policy and policy.gate.audit != "transactional"):
                self._unproven += 1
            else:
                message = f"the events of link {link.key} do not bear out its grounds"
                self._findings.add("verdict", message, id)

    def add_notes(self) -> None:
        if self._unproven:
            self._findings.notes.append(
                f"{self._unproven:,} blocked writes cite a rival's claim that is not in the log, "
                "as after a rollback under durable audit, or an archive. Their verdicts follow "
                "from what they say of it."
            )


def has_claimed(facts: list[Fact], matcher: str | None, score: int, stored: bool = False) -> bool:
    """Whether a link has had this claim. A legacy row's is not logged, so it may be any."""
    return any(
        (each.body.matcher, each.body.claimed_score) == (matcher, score) and each.stamp
        if each.kind == "application" or not (stored or each.kind == "legacy")
        else not stored
        for each in facts
    )


def _bears_out(facts: list[Fact], grounds: Grounds, challenger: Key) -> bool:
    if grounds.known_false:
        return any(each.kind in ("outcome", "finding", "queue") for each in facts)
    if grounds.preferred:
        return any(challenger in (each.body.preferred_to or ()) for each in facts)
    if grounds.confirmed:
        return any(map(is_confirmation, facts))
    return has_claimed(facts, grounds.matcher, grounds.claimed_score, grounds.stored)
