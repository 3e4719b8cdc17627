"""Puts a policy, or new gate code, in force."""

import json
from dataclasses import asdict
from operator import attrgetter
from typing import Any

from ...gate.gate import Gate
from ...pg.backend import Backend
from ...pg.errors import (
    AUDIT_UNAVAILABLE,
    BAD_ARGUMENT,
    BAD_POLICY,
    CANNOT_GUARD,
    NEEDS_AMENDMENT,
    NOT_ALLOWED,
    STALE_DEPLOY,
    GateError,
    required,
)
from ...pg.second_connection import ConnectionDown, SecondConnection
from ...rules.policy import Policy, PolicyError, Table, parse
from ...rules.policy.audit_warning import audit_warning
from ...rules.policy.changes import Change, changes
from ...rules.rivals import seat_parts
from ...store import fences, lineage, policies
from ...store.layout import Layout
from ..calibration import cycles
from ..review import failures, planning
from . import ddl_guard, guarding, shards


def deploy(
    gate: Gate,
    document: str | None,
    reason: str | None,
    amend: str | None,
    replaces: str | None,
    source: str | None,
) -> dict[str, Any]:
    db, policy = gate.db, read_policy(document)
    reason = required(reason, "reason")
    policies.lock(db)
    before = policies.latest(db)
    version = before.version if before else 0
    differences = changes(before.policy if before else None, policy)
    if not differences:
        return {"version": version, "changed": False, "amendment": False, "changes": []}
    if replaces is not None and int(replaces) != version:
        raise GateError(
            STALE_DEPLOY,
            f"this deploy was planned against policy version {replaces}, but {version} is in force",
            "See what changed with `linkgate policy log`, merge it in and deploy again.",
        )
    loosened = [f"{change.key}: {change.why}" for change in differences if change.amendment]
    if loosened and amend != "true":
        raise GateError(
            NEEDS_AMENDMENT,
            "this policy loosens the gate",
            "If that is meant, deploy it with --amend (in SQL, amend => true).",
            "\n".join(loosened),
        )

    if warning := audit_warning(policy, _prove_audit(db, policy)):
        db.plpy.warning(f"linkgate: {warning}")
    summary = put_in_force(db, before, policy, differences, reason, source)
    _change_tables(db, before.policy.tables if before else {}, policy.tables)
    for table in policy.tables.values():
        if _seating(before.policy.tables.get(table.name) if before else None) != _seating(table):
            reseat(gate, table)
    if before and before.policy.outcomes != policy.outcomes:
        failures.refresh_all(gate, policy, queueing=True)
    return {**summary, "changed": True}


def put_in_force(
    db: Backend,
    before: policies.Deployed | None,
    policy: Policy,
    differences: list[Change],
    reason: str,
    source: str | None = None,
) -> dict[str, Any]:
    """Touches no table. Needs the policy lock."""
    version = before.version + 1 if before else 1
    summary = {
        "version": version,
        "amendment": any(change.amendment for change in differences),
        "changes": [asdict(change) for change in differences],
    }
    event = lineage.append(
        db, "policy", {**summary, "reason": reason, "document": policy.document, "source": source}
    )
    policies.advance_epoch(db, event)
    cycles.on_deploy(db, before, policies.Deployed(event, version, policy))
    fences.put_up(db, fences.policy(version))
    return summary


def installed(gate: Gate, release: str | None, is_upgrade: str = "false") -> list[str]:
    """The end of an install. Logs `release` if given, and returns what it repaired."""
    db = gate.db
    policies.lock(db)
    if release:
        event = lineage.append(db, "install", {"code": db.code_hash, **json.loads(release)})
        policies.advance_epoch(db, event)
        guarding.outdate_snapshots(db)
    strays = ddl_guard.strays(db)
    guarding.execute(db, (f"DROP {name}" for name in strays))
    repairs = [f"{name} is stray" for name in strays]
    deployed = policies.latest(db)
    if deployed:
        _prove_audit(db, deployed.policy, installing=True)
        for table in deployed.policy.tables.values():
            repairs += guarding.repair(db, table, is_upgrade == "true")
        if release:  # an earlier one kept no list of them
            failures.refresh_all(gate, deployed.policy, queueing=False)
    else:
        db.query("UPDATE linkgate.settings SET audit_problem = $1", audit_problem(db))
    return repairs


def uninstalling(db: Backend) -> list[str]:
    """Frees every table. The policy stays, so a later install guards them again."""
    policies.lock(db)
    deployed = policies.latest(db)
    tables = deployed.policy.tables if deployed else {}
    for table in tables.values():
        guarding.unguard(db, table)
    guarding.execute(db, (f"DROP {name}" for name in ddl_guard.strays(db)))
    return list(tables)


def become_shard(db: Backend, name: str | None, remainder: str, modulus: str) -> dict[str, Any]:
    wanted = {
        "name": required(name, "shard's name"),
        "remainder": int(remainder),
        "modulus": int(modulus),
    }
    policies.lock(db)
    db.query(
        "INSERT INTO linkgate.shard VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", *wanted.values()
    )
    found = db.query("SELECT name, remainder, modulus FROM linkgate.shard")[0]
    if found != wanted:
        raise GateError(
            BAD_ARGUMENT,
            "this database is already shard {name}, remainder {remainder} of {modulus}".format(
                **found
            ),
            "Correct the list of shards. Links cannot move between shards and keep their history.",
        )
    deployed = policies.latest(db)
    for table in deployed.policy.tables.values() if deployed else ():
        shards.require_rivals_together(db, table)
        guarding.repair(db, table)
    return found


def read_policy(document: str | None) -> Policy:
    hint = "`linkgate policy check` finds these with no database."
    try:
        return parse(json.loads(document or "null"))
    except PolicyError as error:
        raise GateError(BAD_POLICY, "the policy is not valid", hint, str(error)) from None
    except (RecursionError, ValueError):
        problem = "It holds a number too large, or nesting too deep, to read."
        raise GateError(BAD_POLICY, "the policy is not valid", hint, problem) from None


def _change_tables(db: Backend, before: dict[str, Table], after: dict[str, Table]) -> None:
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if new:
            shards.require_rivals_together(db, new)
        if old and new:
            require_same_shape(db, old, new)
            if changes_ends(old, new):
                guarding.change_ends(db, new)
        elif new:
            require_ownership(db, new)
            guarding.guard(db, new)
        elif old:
            if guarding.find(db, old):  # a table that is gone has no owner to ask
                require_ownership(db, old)
            guarding.unguard(db, old)


def attach(gate: Gate, oid: str | None, note: str | None) -> dict[str, Any]:
    attached = guarding.attach(gate.db, oid, note)
    if attached["changed"]:  # a deploy or a migration may have changed its seats meanwhile
        reseat(gate, policies.current(gate.db).policy.tables[attached["table"]])
    return attached


def reseat(gate: Gate, table: Table) -> None:
    """For a table whose seats are not what they were. Its writers wait until this commits."""
    db, layout = gate.db, guarding.find(gate.db, table)
    if layout and not guarding.is_detached(db, table.name):
        guarding.execute(db, [f"LOCK TABLE {layout.sql_name} IN SHARE ROW EXCLUSIVE MODE"])
        guarding.put_objects(db, layout)
        planning.reseat(gate, gate.refresh().judge(layout.name))


def _seating(table: Table | None) -> object:
    return seat_parts(table) if table else []


def changes_ends(old: Table, new: Table) -> bool:
    aspects = attrgetter("ends", "dataset", "symmetric", "indexes_ends")
    return aspects(old) != aspects(new)


def require_same_shape(db: Backend, old: Table, new: Table) -> None:
    if old.key != new.key:
        raise GateError(
            CANNOT_GUARD,
            f"the key of {new.name} cannot change while it is guarded",
            "Deploy a policy without the table, then one with it, and adopt its rows.",
        )
    if old.columns != new.columns:
        if not guarding.is_detached(db, new.name):
            raise GateError(
                CANNOT_GUARD,
                f"the columns of {new.name} cannot change while it is guarded and attached",
                "Run `linkgate detach`, rename them, deploy, then run `linkgate attach`.",
            )
        require_ownership(db, new)
    if not set(new.identity) <= set(old.identity):  # the views would show another of its columns
        require_ownership(db, new)


def require_ownership(db: Backend, table: Table) -> None:
    """Guarding alters a table and publishes its keys, which linkgate_admin alone may not do."""
    role = lineage.who(db)["role"]
    owner = db.scalar(
        "SELECT relowner::regrole FROM pg_class"
        " WHERE oid = $1::oid AND NOT pg_has_role($2::name, relowner, 'USAGE')",
        Layout(db, table).oid,
        role,
    )
    if owner:
        raise GateError(
            NOT_ALLOWED,
            f"role {role} does not own {table.name}",
            f"To guard or unguard it, deploy as a member of {owner} or as a superuser.",
        )


def audit_problem(db: Backend) -> str | None:
    """Why the second connection cannot be opened just now."""
    try:
        SecondConnection(db, db.scalar("SELECT audit_role FROM linkgate.settings")).close()
    except ConnectionDown as down:
        return str(down)
    return None


def require_audit(db: Backend, policy: Policy, installing: bool = False) -> str | None:
    """Why durable audit does not work, where the policy can do without it.

    Under "auto", only an install gives up an audit that has worked here. Otherwise a deploy that
    met a moment's shortage of connections would turn it off for good.
    """
    problem = None if policy.gate.audit == "transactional" else audit_problem(db)
    worked = not installing and db.scalar(
        "SELECT audit_proven_on = system_identifier FROM linkgate.settings, pg_control_system()"
    )
    if problem and (policy.gate.audit == "durable" or worked):
        raise GateError(
            AUDIT_UNAVAILABLE, "durable audit does not work", ConnectionDown.HINT, problem
        )
    return problem


def _prove_audit(db: Backend, policy: Policy, installing: bool = False) -> str | None:
    problem = require_audit(db, policy, installing)
    db.query(
        "UPDATE linkgate.settings SET audit_problem = $1, audit_proven_on ="
        " (SELECT system_identifier FROM pg_control_system() WHERE $2)",
        problem,
        problem is None and policy.gate.audit != "transactional",
    )
    return problem
