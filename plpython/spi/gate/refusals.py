"""Audits a blocked or held write, and tells the client."""

from typing import TYPE_CHECKING, Any

from ...rules.lineage.events import audit_digest
from ...rules.reports import explains_evidence, report
from ...rules.tuples import make
from ...rules.verdict import HOLD
from .. import lineage
from ..backend import Backend, Row, to_json
from ..deploy.guardable import GATE_OWNED
from ..errors import BLOCKED, GateError
from .activity import Activity, Decision, Frame
from .audit import Attempt
from .row_json import evidence_json, row_json

if TYPE_CHECKING:
    from .judge import Judge
    from .triggers import Gate

WARNINGS_IN_A_STATEMENT = 5
_CACHED_TEXTS = 5000


class Refusals:
    def __init__(self, db: Backend, gate: "Gate", judge: "Judge") -> None:
        self._db, self._gate, self._judge = db, gate, judge
        self._name = judge.name
        self._rejects = judge.layout.table.on_block == "reject"
        self._unaudited = {judge.column[field] for field in (*GATE_OWNED, "evidence")}
        self._score, self._tier = judge.column["confidence_score"], judge.column["confidence_tier"]
        self._evidence_name = to_json(judge.column["evidence"])
        self._texts: dict[tuple[Any, ...], tuple[str, str]] = {}

    def collect(self, decision: Decision) -> bool:
        """Hand the decision to whoever asked for reports, if anyone did."""
        decisions = self._collector()
        if decisions is not None:
            decisions.append(decision)
        return decisions is not None

    def uncollect(self) -> None:
        """An upsert's update takes the place of its insert."""
        decisions = self._collector()
        if decisions:
            decisions.pop()

    def _collector(self) -> list[Decision] | None:
        gate = self._gate
        return gate.collectors.get((self._name, gate.depth())) if gate.collectors else None

    def refuse(self, decision: Decision, activity: Activity, *purpose: str) -> GateError | None:
        """Returns the error to raise, where the table's mode calls for one."""
        gate, verdict = self._gate, decision.verdict
        attempt = self.attempt(decision, *purpose)
        gate.audit.add(attempt)
        if self.collect(decision):
            return None
        held = verdict.action == HOLD
        refused = activity.frames[gate.depth()].refused
        refused[attempt.reason] = refused.get(attempt.reason, 0) + 1
        raises = self._rejects and not held
        if not raises and sum(refused.values()) > WARNINGS_IN_A_STATEMENT:
            return None
        gate.audit.flush()  # a client is told of no block that could still be lost
        message = (
            f"linkgate {'held' if held else 'blocked'} a link in {self._name}: {attempt.reason}"
        )
        hint = self.report(decision)["next_step"]
        if raises:
            return GateError(BLOCKED, message, hint, attempt.report)
        self._db.plpy.warning(message, detail=attempt.report, hint=hint, sqlstate="01L01")
        return None

    def forbid_cascade(self, old: Row, decision: Decision, *purpose: str) -> None:
        """Raises where a foreign key's action made this update. PostgreSQL would take the
        skipped row for changed, and leave it pointing at nothing."""
        changed = [name for name, value in decision.row.items() if value != old[name]]
        constraint = self._db.scalar(
            "SELECT linkgate._cascading($1::oid, $2) WHERE pg_trigger_depth() > 1",
            self._judge.layout.oid,
            changed,
        )
        if constraint is None:
            return
        attempt = self.attempt(decision, *purpose)
        self._gate.audit.add(attempt)
        self._gate.audit.flush()
        raise GateError(
            BLOCKED,
            f"linkgate refused the change that {constraint} cascades into {self._name}: "
            f"{attempt.reason}",
            "The change is a new claim. Settle any hold on the link, and send it again yourself "
            "with the new value, before you remove or rename what it refers to.",
            attempt.report,
        )

    def sum_up(self, frame: Frame) -> None:
        refused = frame.refused
        total = sum(refused.values())
        if total > WARNINGS_IN_A_STATEMENT:
            self._db.plpy.warning(
                f"linkgate blocked or held {total} links in {self._name}",
                detail=to_json(refused),
                hint="linkgate.confidence_audit has each, with its report.",
                sqlstate="01L02",
            )
        refused.clear()

    def report(self, decision: Decision) -> dict[str, Any]:
        key = self._judge.layout.key_of(self._db, decision.row)
        return {**self._report_without_key(decision), "key": key}

    def _report_without_key(self, decision: Decision) -> dict[str, Any]:
        _, claim, verdict, at, item = decision
        result = report(self._judge.rules, claim, verdict, at)
        if item is not None:
            result["review_item"] = item
        return {**result, "table": self._name}

    def judged(self, decision: Decision, *purpose: str) -> dict[str, Any]:
        """The members of an event that give a valid claim and its verdict, but for the evidence."""
        _, claim, verdict, *_ = decision
        members = {
            "matcher": claim.matcher,
            "context": claim.context,
            "method": claim.method,
            "claimed_score": claim.score,
            "claimed_tier": None if claim.tier == verdict.tier else claim.tier,
            "score": verdict.score,
            "tier": verdict.tier,
            "level": verdict.level,
            "stamp": self._judge.rows.stamp(verdict, *purpose),
        }
        return {name: value for name, value in members.items() if value is not None}

    def attempt(self, decision: Decision, *purpose: str, attempted: str | None = None) -> Attempt:
        row, claim, verdict, _, _ = decision
        judge, gate = self._judge, self._gate
        key = to_json(judge.layout.key_of(self._db, row))
        evidence = evidence_json(claim.evidence, verdict.step is not None)
        if attempted is None:
            values = row.copy()
            for name in self._unaudited:
                values.pop(name, None)
            # An upsert's row holds a calibrated score by now.
            values[self._score], values[self._tier] = claim.score, claim.tier
            attempted = f"{row_json(values)[:-1]},{self._evidence_name}:{evidence}}}"
        report, members = self._report_and_members(decision, purpose)
        report = f'{report[:-1]},"key":{key}}}'
        body = f'{members[:-1]},"audit":"{audit_digest(report, attempted)}",{gate.who_json}'
        fields = (
            str(lineage.now()),
            verdict.action,
            self._name,
            key,
            f'{body},"evidence":{evidence}}}' if verdict.step else body + "}",
            "" if claim.score is None else str(claim.score),
            str(verdict.reason),
            to_json(gate.who["role"]),
            str(judge.policy_version),
            report,
            attempted,
        )
        return make(Attempt, fields)

    def _report_and_members(self, decision: Decision, purpose: tuple[str, ...]) -> tuple[str, str]:
        _, claim, verdict, _, item = decision
        case = (claim[:2], claim[3:], verdict, purpose)
        shared = item is None and not verdict.errors and not explains_evidence(verdict)
        texts = self._texts.get(case) if shared else None
        if texts is None:
            members: dict[str, Any] = {"reason": verdict.reason}
            if verdict.step:
                members |= self.judged(decision, *purpose)
            else:  # no claimed_score or stamp gives these
                members["attempted_score"] = claim.score
                members["policy_version"] = self._judge.policy_version
            texts = to_json(self._report_without_key(decision)), to_json(members)
            if len(self._texts) >= _CACHED_TEXTS:
                self._texts.clear()
            if shared:
                self._texts[case] = texts
        return texts
