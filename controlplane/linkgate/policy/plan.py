"""What deploying a policy would change, found in one read-only snapshot."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from psycopg.pq import TransactionStatus

from linkgate.database import Connection, scalar
from linkgate.plpython.rules.calibration.factors import FactorTable
from linkgate.plpython.rules.calibration.scopes import ONE, band_of, scopes_in_force
from linkgate.plpython.rules.policy import Policy
from linkgate.plpython.rules.policy.changes import Change, changes
from linkgate.plpython.rules.verdict import Rules
from linkgate.policy import cases, conflicts
from linkgate.policy.backtest import EXAMPLES, Backtest, Side, backtest
from linkgate.policy.versions import current_audit_warning, current_version, read_version

RECENT = timedelta(days=7)
LIMIT = 100_000


@dataclass(frozen=True)
class FactorChange:
    scope: str
    band: int
    before: float | None  # None for a new scope
    after: float


@dataclass(frozen=True)
class Conflicts:
    """A deploy removes none of these links. A reconcile does."""

    table: str
    links: int  # the stored ones that a stored rival beats
    examples: list[dict[str, Any]]  # each a `key` and its `rival`


@dataclass(frozen=True)
class Plan:
    replaces: int  # the version in force, or 0
    changes: list[Change]
    amendment: bool
    obstacles: list[str]  # why the deploy would be refused
    notes: list[str]
    factors: list[FactorChange]
    stored: Backtest
    attempts: Backtest
    conflicts: list[Conflicts] = field(default_factory=list)


def plan(
    connection: Connection,
    policy: Policy,
    *,
    since: timedelta = RECENT,
    limit: int | None = LIMIT,
    advance: Callable[[int], None] = lambda judged: None,
) -> Plan:
    """`limit` caps the links read from each table, and the attempts."""
    is_outermost = connection.info.transaction_status == TransactionStatus.IDLE
    with connection.transaction(force_rollback=True):
        if is_outermost:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        connection.execute("SET TRANSACTION READ ONLY; SET LOCAL jit = off")
        return _plan(connection, policy, since, limit, advance)


def _plan(
    connection: Connection,
    policy: Policy,
    since: timedelta,
    limit: int | None,
    advance: Callable[[int], None],
) -> Plan:
    version = current_version(connection)
    current = read_version(connection, version).policy if version else None
    differences = changes(current, policy)
    if not differences:
        notes = list(filter(None, [current_audit_warning(connection)]))
        return Plan(version, [], False, [], notes, [], Backtest(0, 0, []), Backtest(0, 0, []))
    preview = scalar(
        connection, "SELECT linkgate._preview_policy(%s)", [json.dumps(policy.document)]
    )
    before = _side(connection, current, preview["factors_before"], []) if current else None
    after = _side(connection, policy, preview["factors_after"], preview["unfit"])
    notes = list(map(_error_text, preview["cautions"]))

    def counted(found: Iterable[cases.Case], what: str) -> Iterator[cases.Case]:
        for count, case in enumerate(found, 1):
            yield case
            if count % 1000 == 0:
                advance(1000)
            if count == limit:
                notes.append(f"The backtest read only {limit:,} {what}. --limit 0 reads all.")

    guarded = current.tables if current else {}
    stored = []
    for name, table in policy.tables.items():
        if name in preview["unfit"]:
            continue
        if cases.can_read(connection, table):
            stored.append(counted(cases.stored_links(connection, table, limit), f"links of {name}"))
        else:
            notes.append(f"This role cannot read {name}, so the backtest leaves it out.")
    staying = {name: table for name, table in guarded.items() if name in policy.tables}
    attempts = counted(cases.attempts(connection, staying, since, limit), "attempts")
    is_member = cache(partial(_is_member, connection))
    return Plan(
        version,
        differences,
        any(change.amendment for change in differences),
        list(map(_error_text, preview["obstacles"])),
        notes,
        _factor_changes(current, policy, preview),
        backtest(chain.from_iterable(stored), before, after, is_member),
        backtest(attempts, before, after, is_member),
        [_conflicts(name, losers) for name, losers in after.losers.items() if losers],
    )


def _side(
    connection: Connection, policy: Policy, factors: list[dict[str, Any]], unfit: list[str]
) -> Side:
    rules = Rules(policy, FactorTable(policy, dict(enumerate(factors))))
    losers = {
        name: conflicts.losers(connection, table, rules)
        for name, table in policy.tables.items()
        if name not in unfit and cases.can_read(connection, table)
    }
    return Side(rules, losers)


def _conflicts(table: str, losers: Mapping[str, str]) -> Conflicts:
    shown = islice(losers.items(), EXAMPLES)
    examples = [{"key": json.loads(key), "rival": json.loads(rival)} for key, rival in shown]
    return Conflicts(table, len(losers), examples)


def _error_text(error: dict[str, str]) -> str:
    return "\n".join(error[part] for part in ("message", "detail", "hint") if part in error)


def _is_member(connection: Connection, role: str, groups: tuple[str, ...]) -> bool:
    select = (
        "SELECT EXISTS (SELECT FROM pg_roles AS one, pg_roles AS other WHERE one.rolname = %s"
        " AND other.rolname = ANY (%s) AND pg_has_role(one.oid, other.oid, 'MEMBER'))"
    )
    return bool(scalar(connection, select, [role, list(groups)]))


def _factor_changes(
    current: Policy | None, policy: Policy, preview: dict[str, Any]
) -> list[FactorChange]:
    """A new scope is listed only where it starts below 1."""
    had = {(each["scope"], each["band"]): each["factor"] for each in preview["factors_before"]}
    scopes, found = scopes_in_force(policy), []
    for each in preview["factors_after"]:
        scope, band, factor = each["scope"], each["band"], each["factor"]
        old = had.get((scope, band_of(current, band))) if current else None
        if factor != (ONE if old is None else old):
            was = None if old is None else old / ONE
            found.append(FactorChange(scopes[scope].label, band, was, factor / ONE))
    return found
