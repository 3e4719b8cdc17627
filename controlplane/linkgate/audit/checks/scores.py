"""Replays calibration, and recomputes each calibrated score under the epoch that it names.

A decision may name any earlier epoch. So verdicts are gathered first, and checked when the replay
passes their epoch.
"""

import json
from typing import Any, NamedTuple

import msgspec

from linkgate.audit.checks.bodies import AUDITED_KINDS, DECISION_KINDS, EPOCH, Judged, read_stamp
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scratch import Scratch, Spool, TextStore
from linkgate.audit.records import Event
from linkgate.lifecycle.releases import is_later
from linkgate.plpython.rules.calibration.replay import Replay
from linkgate.plpython.rules.calibration.scopes import SCORES
from linkgate.plpython.rules.claims import PROBABLE, SPECULATIVE, VERIFIED, tier_of
from linkgate.plpython.rules.lineage.remnants import ERASED, is_stand_in
from linkgate.plpython.rules.names import quote
from linkgate.plpython.rules.verdict import CONFIRMED

EPOCH_KINDS = frozenset({"install", "policy", "factor", "guard"})
_REMEMBERED_CASES = 20_000


class _Case(NamedTuple):
    """All that a calibrated score depends on. Most decisions repeat an earlier one's."""

    kind: str
    matcher: str | None
    context: str | None
    claimed_score: int | None
    score: int | None
    tier: str | None
    stamp: bytes


def _claim_digest(table: str | None, key: str | None, claim: tuple[Any, ...]) -> int:
    """Of an erased link's claim only the key is left."""
    # Python keys its hash of text afresh in each process, so nobody can aim a collision.
    return hash((table, key, () if is_stand_in(key) else claim))


class ScoreCheck:
    def __init__(self, scratch: Scratch, findings: Findings, first_id: int) -> None:
        """The claims behind outcomes before `first_id` are not looked for."""
        self._findings = findings
        self._first_id = first_id
        self._events = Spool(
            scratch, "events", "id, micros, kind, link_table, link_key, body, hash"
        )
        self._cases = Spool(scratch, "cases", f"epoch, id, {', '.join(_Case._fields)}")
        self._claims = Spool(scratch, "claims", "id INTEGER PRIMARY KEY, digest")
        self._seen: set[tuple[Any, ...]] = set()
        self._policy_version: object = None
        self.replay = Replay(TextStore(scratch, "replay"))
        self.epoch = 0
        self.scores = self.factors = 0

    def add_event(self, event: Event, hash: bytes) -> None:
        """Any event that is not of one of the link kinds."""
        if event.kind == ERASED:
            self._claims.add(event.id, _claim_digest(event.link_table, event.link_key, ()))
        self._events.add(*msgspec.structs.astuple(event)[:-1], hash)

    def add_verdict(self, event: Event, judged: Judged) -> None:
        self.scores += 1
        claim = (judged.matcher, judged.context, judged.claimed_score, judged.score)
        if event.kind in DECISION_KINDS:
            self._claims.add(event.id, _claim_digest(event.link_table, event.link_key, claim))
        case = (event.kind, *claim, judged.tier, bytes(judged.stamp))
        if case not in self._seen:
            if len(self._seen) >= _REMEMBERED_CASES:
                self._seen.clear()
            self._seen.add(case)
            epoch = judged.stamped(EPOCH)
            if epoch is None or not 0 < epoch < event.id:
                self._findings.add("score", "its stamp names no earlier epoch", event.id)
            else:
                self._cases.add(epoch, event.id, *case)

    def finish(self) -> None:
        cases = self._cases.query("SELECT * FROM cases ORDER BY epoch, id")
        row = next(cases, None)
        unknown = 0
        for event in self._events.query("SELECT * FROM events"):
            self._replay(*event)
            while row and row[0] <= event[0]:
                unknown += not self._check(row[0], row[1], _Case(*row[2:]))
                row = next(cases, None)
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

    def _replay(
        self, id: int, micros: int, kind: str, table: Any, key: Any, text: str, hash: bytes
    ) -> None:
        if kind in EPOCH_KINDS:
            self.epoch = id
        self.factors += kind == "factor"
        try:
            body = json.loads(text)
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
        for message in self.replay.feed(id, micros, kind, table, key, body, hash):
            self._findings.add("factor", message, id)
        if kind == "outcome" and table is not None and id >= self._first_id:
            self._check_claim(id, table, key, body)

    def _check_claim(self, id: int, table: str, key: str | None, outcome: dict[str, Any]) -> None:
        cited = outcome.get("claim")
        # The replay holds a correction to the claim of the pair that it supersedes.
        if "supersedes" in outcome or (cited is None and outcome.get("trial")):
            return
        claim = tuple(map(outcome.get, ("matcher", "context", "claimed_score", "score")))
        plain = all(isinstance(each, str | int | None) for each in claim)
        if not (
            plain
            and type(cited) is int
            and 0 < cited < id
            and list(self._claims.query("SELECT digest FROM claims WHERE id = ?", cited))
            == [(_claim_digest(table, key, claim),)]
        ):
            self._findings.add("outcome", "its claim is not that of the event it cites", id)

    def _check(self, epoch: int, id: int, case: _Case) -> bool:
        """False where the score cannot be recomputed, through nobody's fault."""
        if epoch != self.epoch and case.kind in AUDITED_KINDS:
            return False
        problem = (
            self._score_problem(case)
            if epoch == self.epoch
            else f"its epoch {epoch} is not in the log"
        )
        if problem:
            self._findings.add("score", problem, id)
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
