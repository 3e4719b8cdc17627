"""Each band's factor beside what its latest pairs show. It writes nothing."""

from collections.abc import Iterator
from typing import Any

from ...pg.backend import Backend
from ...rules.calibration.cycle import propose
from ...rules.calibration.factors import FactorTable
from ...rules.calibration.pairs import counted
from ...rules.calibration.scopes import ONE, band_scores, class_of, scopes_in_force
from ...store import lineage, policies
from ...store.calibration_state import StoredState


def report(db: Backend, matcher: str | None) -> list[dict[str, Any]]:
    return list(_bands(db, matcher))


def _bands(db: Backend, matcher: str | None) -> Iterator[dict[str, Any]]:
    policy = policies.current(db).policy
    ids = [row["event_id"] for row in db.query("SELECT event_id FROM linkgate.factor_heads")]
    try:
        table = FactorTable(policy, {id: e.body for id, e in lineage.read(db, ids).items()})
    except ValueError as error:
        raise lineage.corrupt(str(error)) from None
    for scope in scopes_in_force(policy).values():
        shared = policy.calibration.locus == "global"
        wanted = matcher if matcher in policy.matchers else None
        if matcher is not None and not shared and scope.matcher != wanted:
            continue
        state = StoredState(db)  # one for each scope, so that pairs do not pile up
        limits = class_of(policy, scope)
        steps = table.scale(matcher if shared else scope.matcher, scope.context).steps
        for edge, scores in band_scores(policy).items():
            history = state.histories[scope.name, edge]
            window = counted(policy, history.seen + history.fresh)[-limits.window :]
            halves = [pair.halves(policy) or 0 for pair in window]
            step = steps[edge]
            band = {
                "scope": scope.name,
                "label": scope.label,
                "band": edge,
                "factor": step.factor / ONE,
                "capped_by": step.capped_by,
                "outcomes": len(window),
                "successes": sum(halves) / 2,
                "too_few": len(window) < policy.calibration.min_samples,
                "claimed": None,
                "observed": None,
                "top": scores[-1],
            }
            if window:
                claims = [pair.claimed_score for pair in window]
                shown = propose(policy.calibration, limits, step.factor, claims, halves)
                band.update(claimed=shown.claimed / ONE, observed=shown.observed / ONE)
            yield band
