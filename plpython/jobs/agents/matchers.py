"""Tells a writer how a matcher's evidence is weighed, and how its claims have turned out."""

from time import time
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, NOT_ALLOWED, GateError
from ...rules.calibration.scopes import ONE, band_scores
from ...rules.evidence import Weighers
from ...rules.policy import parse
from ...store import policies
from ..clients.links import judge_for

# Under row-level security, another role's claims may be on links that this one cannot see.
_OUTCOMES_SQL = """
    SELECT claimed_score, count(*) AS outcomes, sum(value)::float8 AS successes
    FROM linkgate.outcomes
    WHERE link_table = $1 AND matcher = $2 AND superseded_by IS NULL AND value IS NOT NULL
      AND ($3::text IS NULL OR context = $3)
      AND ($4::text IS NULL OR
           (SELECT body ->> 'role' FROM linkgate.lineage WHERE id = claim_event) = $4)
    GROUP BY claimed_score"""


def judge_as(gate: Gate, table: str | None, matcher: str | None) -> Judge:
    """For a caller who may write to the table under this matcher's name."""
    judge = judge_for(gate, table)
    declared = judge.rules.policy.matchers.get(matcher or "")
    if declared and declared.roles:
        for error in gate.writer.role_errors(declared.name, declared.roles):
            raise GateError(
                NOT_ALLOWED, error.removeprefix("matcher: "), "Connect as one of those."
            )
    return judge


def assess(db: Backend, evidence: str | None, stakes: str | None, score: str | None) -> Any:
    return assess_as(db, None, evidence, stakes or "", score)


def assess_as(
    db: Backend, matcher: str | None, evidence: str | None, stakes: str | None, score: str | None
) -> Any:
    deployed = db.as_owner(lambda: policies.latest(db))
    weighers = Weighers(deployed.policy if deployed else parse({}))
    try:
        claimed = None if score is None else int(score)
        return weighers.assessment(matcher, evidence, time(), stakes, claimed)
    except ValueError as error:
        raise GateError(BAD_ARGUMENT, str(error), "Name one of those stakes.") from None


def own_calibration(gate: Gate, table: str | None, matcher: str | None, context: str | None) -> Any:
    db, judge = gate.db, judge_as(gate, table, matcher)
    policy, steps = judge.rules.policy, judge.rules.factors.scale(matcher, context).steps
    restricted = db.scalar("SELECT row_security_active($1::oid)", judge.layout.oid)
    role = gate.writer.who["role"] if restricted else None
    rows = db.query_own(_OUTCOMES_SQL, judge.layout.table.name, matcher, context, role)
    bands = []
    for scores in band_scores(policy).values():
        within = [row for row in rows if row["claimed_score"] in scores]
        outcomes = sum(row["outcomes"] for row in within)
        successes = sum(row["successes"] for row in within)
        bands.append(
            {
                "claimed": [scores[0], scores[-1]],
                "outcomes": outcomes,
                "successes": successes,
                "accuracy": round(successes / outcomes, 4) if outcomes else None,
                "too_few": outcomes < policy.calibration.min_samples,
                "factor": steps[scores[0]].factor / ONE,
                "stored_as": [steps[scores[0]].score, steps[scores[-1]].score],
            }
        )
    return {
        "matcher": matcher,
        "declared": matcher in policy.matchers,
        "stakes": policy.class_of(matcher).stakes,
        "bands": bands,
    }
