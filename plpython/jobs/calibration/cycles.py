"""Moves the factors: when outcomes have come in, and when the policy changes."""

from typing import Any

from ...pg.backend import Backend
from ...rules.calibration.calibrator import MAX_INTAKE, admit
from ...rules.calibration.succession import succeed
from ...store import lineage, policies
from ...store.calibration_state import StoredState, read_pairs
from ...store.policies import Deployed

# Every transaction below the horizon had ended, so a replay knows what this statement must have
# seen. One statement takes both, under one snapshot.
_TAKE_FROM_INBOX = f"""
    WITH taken AS (
        DELETE FROM linkgate.outcome_inbox WHERE event_id = ANY (ARRAY(
            SELECT event_id FROM linkgate.outcome_inbox ORDER BY event_id LIMIT {MAX_INTAKE}))
        RETURNING event_id
    )
    SELECT ARRAY(SELECT event_id FROM taken ORDER BY event_id) AS outcomes,
           pg_snapshot_xmin(pg_current_snapshot())::text::int8 AS horizon"""


def on_deploy(db: Backend, before: Deployed | None, after: Deployed) -> None:
    """Call under policies.lock, straight after appending the policy event."""
    now = lineage.read(db, [after.event_id])[after.event_id].micros
    state = StoredState(db)
    rows = db.query("SELECT matcher, factors FROM linkgate.retired_matchers")
    retired = {row["matcher"]: row["factors"] for row in rows}
    state.retired.update(retired)
    state.append(succeed(state, before.policy if before else None, after.policy, now), now)
    state.save(after.policy)
    for matcher, factors in state.retired.items():
        if factors != retired.get(matcher):
            db.query(
                "INSERT INTO linkgate.retired_matchers VALUES ($1, $2)"
                " ON CONFLICT (matcher) DO UPDATE SET factors = EXCLUDED.factors",
                matcher,
                factors,
            )


def calibrate_part(db: Backend) -> dict[str, Any]:
    """One intake, so that a long backlog holds up no deploy and can show its progress."""
    report = calibrate(db, whole=False)
    admitted = report["admitted"]
    return {"admitted": admitted, "cycles": len(report["cycles"]), "done": admitted < MAX_INTAKE}


def calibrate(db: Backend, whole: bool = True) -> dict[str, Any]:
    """Admit the committed outcomes and run the cycles that are due. Idle, it takes no lock."""
    report: dict[str, Any] = {"admitted": 0, "cycles": [], "anomalies": []}
    if not db.scalar("SELECT EXISTS (SELECT FROM linkgate.outcome_inbox)"):
        return report
    policies.lock(db)
    policy = policies.current(db).policy
    state = StoredState(db)
    while (intake := db.query(_TAKE_FROM_INBOX)[0])["outcomes"]:
        now = lineage.now()
        pairs = read_pairs(db, intake["outcomes"])
        lineage.append(db, "intake", intake, micros=now)
        report["admitted"] += len(pairs)
        for id, (kind, body) in state.append(admit(state, policy, pairs, now), now):
            summary = {name: value for name, value in body.items() if name != "pairs"}
            report["cycles" if kind == "factor" else "anomalies"].append({"id": id, **summary})
        if len(pairs) < MAX_INTAKE or not whole:
            break
    state.save(policy)
    return report
