"""What a deploy would do, as far as only the server can tell. It writes nothing."""

from collections.abc import Callable
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import CANNOT_GUARD, NOT_ALLOWED, GateError
from ...rules.calibration.succession import band_keys, succeed
from ...rules.names import ENTITIES
from ...rules.policy import GATE_FIELDS, Table
from ...rules.policy.audit_warning import audit_warning
from ...store import lineage, policies
from ...store.calibration_state import StoredState
from ...store.layout import Layout
from . import guardable, guarding, shards, views
from . import policy as deploy


def preview(db: Backend, document: str | None) -> dict[str, Any]:
    policy = deploy.read_policy(document)
    deployed = policies.latest(db)
    before = deployed.policy if deployed else None
    state = StoredState(db)
    state.retired.update(
        (row["matcher"], row["factors"])
        for row in db.query("SELECT matcher, factors FROM linkgate.retired_matchers")
    )

    def factors(keys: list[tuple[str, int]]) -> list[dict[str, Any]]:
        return [{"scope": k[0], "band": k[1], "factor": state.bands[k].factor} for k in keys]

    now = factors(band_keys(before)) if before else []
    list(succeed(state, before, policy, lineage.now()))

    problems: list[GateError] = []
    cautions: list[GateError] = []

    def check(step: Callable[..., object], *arguments: object) -> bool:
        try:
            step(*arguments)
        except GateError as error:
            problems.append(error)
            return False
        return True

    warnings: list[str | None] = []
    check(lambda: warnings.append(audit_warning(policy, deploy.require_audit(db, policy))))
    tables, unfit = before.tables if before else {}, []
    for name in sorted(tables.keys() | policy.tables.keys()):
        old, new = tables.get(name), policy.tables.get(name)
        if new:
            check(shards.require_rivals_together, db, new)
            cautions += _entities_name_taken(db, new)
        if old and new:
            fits = check(deploy.require_same_shape, db, old, new)
            if deploy.changes_ends(old, new) and guarding.is_detached(db, name) is False:
                fits &= check(guardable.require_guardable, db, Layout(db, new), True)
        elif old and not guarding.find(db, old):
            fits = False
        elif fits := check(Layout, db, old or new):
            check(deploy.require_ownership, db, old or new)
            fits = not new or check(guarding.require_room, db, Layout(db, new))
            cautions += _columns_taken_over(db, new) if new else []
        if not fits:
            unfit.append(name)
    # Whoever deploys may not be whoever plans.
    cautions += [each for each in problems if each.sqlstate == NOT_ALLOWED]
    return {
        "factors_before": now,
        "factors_after": factors(band_keys(policy)),
        "unfit": unfit,
        "obstacles": [each.fields() for each in problems if each.sqlstate != NOT_ALLOWED],
        "cautions": [each.fields() for each in cautions]
        + [{"message": each} for each in warnings if each],
    }


def _entities_name_taken(db: Backend, table: Table) -> list[GateError]:
    if not (table.ends and views.is_entities_name_taken(db, table)):
        return []
    message = f"{table.name} gets no view of its entities: {table.relation}{ENTITIES} is taken"
    return [GateError(CANNOT_GUARD, message, "Rename what has it, and run `linkgate install`.")]


def _columns_taken_over(db: Backend, table: Table) -> list[GateError]:
    present = Layout(db, table).columns
    names = ", ".join(name for field in GATE_FIELDS if (name := table.columns[field]) in present)
    hint = "If any holds your own data, give the gate another name for it under `columns`."
    caution = GateError(CANNOT_GUARD, f"the gate will overwrite {names} of {table.name}", hint)
    return [caution] if names else []
