"""Replays calibration, and recomputes each calibrated score under the epoch that it names.

A decision may name any earlier epoch. So verdicts are gathered first, and checked when the replay
passes their epoch.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from linkgate.audit.checks.bodies import (
    AUDITED_KINDS,
    Grounds,
    Judged,
    LinkBody,
    parts_of,
    read_stamp,
)
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scratch import Buckets, Scratch, Spool, Store
from linkgate.audit.records import Event
from linkgate.lifecycle.releases import is_later
from linkgate.plpython.rules.calibration.replay import Replay
from linkgate.plpython.rules.calibration.scopes import SCORES
from linkgate.plpython.rules.claims import PROBABLE, SPECULATIVE, VERIFIED, tier_of
from linkgate.plpython.rules.names import quote
from linkgate.plpython.rules.verdict import CONFIRMED

EPOCH_KINDS = frozenset({"install", "policy", "factor", "guard"})
_REMEMBERED_CASES = 20_000
_PROGRESS_STEP = 5000
_OF_A_RIVAL = ("outranked", "conflict")  # the kinds of case that `add_rival` makes


class _Case(NamedTuple):
    """All that a calibrated score depends on. Most decisions repeat an earlier one's."""

    kind: str
    matcher: str | None
    context: str | None
    claimed_score: int | None
    score: int | None
    tier: str | None
    stamp: bytes


class _Replayed(msgspec.Struct, array_like=True, gc=False):
    id: int
    micros: int
    kind: str
    table: str | None
    key: str | None
    body: str
    hash: bytes


class ScoreCheck:
    def __init__(self, scratch: Scratch, findings: Findings) -> None:
        self._findings = findings
        self._events = Buckets(scratch, "events", _Replayed)  # under one key, so all in order
        self._cases = Spool(scratch, "cases", f"epoch, id, {', '.join(_Case._fields)}")
        self._related = Spool(scratch, "related", "id INTEGER PRIMARY KEY")
        self._seen: set[tuple[Any, ...]] = set()
        self._policy_version: object = None
        self.replay = Replay(Store(scratch, "replay"))
        self.epoch = 0
        self.scores = self.factors = 0

    @property
    def to_replay(self) -> int:
        return self._events.count

    def add_event(self, event: Event, hash: bytes) -> None:
        """Any event that is not of one of the link kinds."""
        place = (event.link_table, event.link_key)
        self._events.add(
            "", _Replayed(event.id, event.micros, event.kind, *place, event.body, hash)
        )

    def add_related(self, outcomes: Iterable[int]) -> None:
        """Those that may correct or repeat another, or be corrected or repeated."""
        for id in outcomes:
            self._related.add(id)

    def add_verdict(self, event: Event, judged: Judged) -> None:
        self.scores += 1
        case = (
            *(event.kind, judged.matcher, judged.context, judged.claimed_score),
            *(judged.score, judged.tier, bytes(judged.stamp)),
        )
        if case not in self._seen:
            self._add_case(event.id, _Case(*case))

    def add_rival(self, id: int, body: LinkBody, rival: Grounds, to_win: int) -> None:
        """`to_win` is the least calibrated score with which that rival outranks the claim."""
        claim = (rival.matcher, rival.context, rival.claimed_score)
        case = _Case(str(body.reason), *claim, to_win, None, bytes(body.stamp))
        if case not in self._seen:
            self._add_case(id, case)

    def _add_case(self, id: int, case: _Case) -> None:
        if len(self._seen) >= _REMEMBERED_CASES:
            self._seen.clear()
        self._seen.add(case)
        if 0 < (epoch := parts_of(case.stamp)[0]) < id:
            self._cases.add(epoch, id, *case)
        else:
            self._findings.add("score", "its stamp names no earlier epoch", id)

    def finish(self, advance: Callable[[int], None]) -> None:
        cases = self._cases.query("SELECT * FROM cases ORDER BY epoch, id")
        related = (id for (id,) in self._related.query("SELECT id FROM related ORDER BY id"))
        row, next_related = next(cases, None), next(related, None)
        unknown = 0
        for count, event in enumerate(self._events.beside([""]), 1):
            if is_related := event.id == next_related:
                next_related = next(related, None)
            self._replay(event, is_alone=not is_related)
            while row and row[0] <= event.id:
                unknown += not self._check(row[0], row[1], _Case(*row[2:]))
                row = next(cases, None)
            if count % _PROGRESS_STEP == 0:
                advance(_PROGRESS_STEP)
        while row:
            unknown += not self._check(row[0], row[1], _Case(*row[2:]))
            row = next(cases, None)
        for message in self.replay.finish():
            self._findings.add("factor", message)
        if unknown:
            self._findings.notes.append(
                "Some blocked writes were judged under a policy or factor that was not committed. "
                "Their scores cannot be recomputed."
            )

    def _replay(self, event: _Replayed, is_alone: bool) -> None:
        id, micros, kind, table, key, text, hash = msgspec.structs.astuple(event)
        if kind in EPOCH_KINDS:
            self.epoch = id
        self.factors += kind == "factor"
        try:
            body = msgspec.json.decode(text) if table and kind == "outcome" else json.loads(text)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            self._findings.add("factor", "its body is not a JSON object", id)
            return
        if kind == "install" and is_later(body.get("package")):
            # It excuses no problem, since whoever can alter the log could write this too.
            self._findings.notes.append(
                f"From event {id} on, the log is that of linkgate {quote(body['package'])}, which "
                "is newer than this package. Upgrade it before you take a problem for tampering."
            )
        if kind == "policy":
            self._policy_version = body.get("version")
        for message in self.replay.feed(id, micros, kind, table, key, body, hash, is_alone):
            self._findings.add("factor", message, id)

    def _check(self, epoch: int, id: int, case: _Case) -> bool:
        """False where the score cannot be recomputed, through nobody's fault."""
        if epoch != self.epoch and (case.kind in AUDITED_KINDS or case.kind in _OF_A_RIVAL):
            return False
        problem = (
            self._score_problem(case)
            if epoch == self.epoch
            else f"its epoch {epoch} is not in the log"
        )
        if problem:
            self._findings.add("verdict" if case.kind in _OF_A_RIVAL else "score", problem, id)
        return True

    def _score_problem(self, case: _Case) -> str | None:
        policy = self.replay.policy
        try:
            steps = self.replay.table().scale(case.matcher, case.context).steps
        except ValueError:
            policy = None
        if policy is None:
            return "no complete set of factors was in force at its epoch"
        if case.claimed_score is None or case.claimed_score not in SCORES:
            return "its claimed score is not from 0 to 100"
        if case.kind in _OF_A_RIVAL:
            score = steps[case.claimed_score].score
            is_right = (score >= (case.score or 0)) == (case.kind == "outranked")
            wrong = f"it was blocked as {case.kind}, but its rival's claim calibrates to {score}"
            return None if is_right else wrong
        _, version, factor_event, factor, *flags = read_stamp(case.stamp)
        is_confirmed = case.kind == "application" and flags[-1:] == ["confirmed"]
        step = CONFIRMED if is_confirmed else steps[case.claimed_score]
        if (version, factor_event, factor) != (self._policy_version, step.event_id, step.factor):
            return (
                f"its stamp does not name what was in force: policy {self._policy_version} and "
                f"the factor {step.factor} of event {step.event_id}"
            )
        if case.score != step.score:
            return f"its score is {case.score}, but {case.claimed_score} calibrates to {step.score}"
        tier = tier_of(step.score, policy.gate.probable_from, policy.gate.verified_from)
        if "downgraded" in flags and tier == VERIFIED:
            tier = PROBABLE
        if case.tier != tier:
            return f"its tier is not {tier}, which its score earns"
        if case.kind == "application" and tier == SPECULATIVE:
            return "it was stored with a speculative score"
        return None
