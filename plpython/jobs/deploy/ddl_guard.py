"""Judges DDL that the event triggers found to concern a guarded table."""

import re
from functools import partial
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import DDL_REFUSED, GateError
from ...rules.names import split_table_name
from ...store import policies
from ...store.layout import Layout, finisher_of
from ...store.lineage import who
from ...store.table_names import current_name
from . import end_indexes, guardable, guarding, table_objects

_NAME = r'(?:"(?:[^"]|"")+"|[a-z_][a-z0-9_$]*)'
_WIDER = r"(?:bigint|integer|int)"  # keywords; a name such as int8 could be a user's own type
_WIDENS = rf"alter\s+(?:column\s+)?({_NAME})\s+(?:set\s+data\s+)?type\s+{_WIDER}"
_GAP = r"(?:\s|--[^\n\r]*(?:[\n\r]|\Z)|/\*(?:(?!/\*|\*/)[\s\S])*\*/)*"  # no nested comments
_WIDENING = re.compile(
    rf"{_GAP}alter\s+table\s+(?:only\s+)?(?:({_NAME})\.)?({_NAME})\s+{_WIDENS}"
    rf"(?:\s+using\s+(?-i:\3)\s*::\s*{_WIDER})?{_GAP}(?:;{_GAP})*",
    re.IGNORECASE | re.ASCII,
)


def before(db: Backend, statement: str) -> None:
    """For a client's own statement, ahead of it."""
    for layout in _widened(db, statement):
        guarding.execute(db, table_objects.free_columns(db, layout))
    words = statement.lower().replace('"', "")
    if "concurrently" not in words:
        return
    # These commit their first half before any later event trigger could refuse them.
    for layout in _attached(db):
        for name in _not_concurrently(db, layout):
            end = r"(?!\w)" if len(name.encode()) < 60 else ""  # longer names are cut short
            if "u&" in words or re.search(rf"(?<!\w){re.escape(name)}{end}", words):
                raise _refusal(
                    layout.table.name, ["The gate cannot undo CONCURRENTLY. Leave it out."]
                )


def after(db: Backend, tag: str, statement: str | None, lost: str | None, *names: str) -> None:
    """`statement` is given only for a client's own. `lost` is a dropped table or partition."""
    if guarding.own_ddl:
        return
    if lost:
        raise _refusal(lost, [f"{lost} would lose the gate, or be dropped with its links"])
    for widened in _widened(db, statement or ""):
        guarding.put_objects(db, widened)
    tables = policies.current(db).policy.tables
    for name in (current_name(db, each) for each in names):
        layout, detached = guarding.find(db, tables[name]), guarding.is_detached(db, name)
        if detached:
            _keep_closed(db, layout)
        elif layout is None:
            raise _refusal(
                name, [f"there would be no table {name}. To rename it, use `linkgate rename`."]
            )
        else:
            _check(db, layout, tag)


def is_own(db: Backend) -> bool:
    return guarding.own_ddl


def drift(db: Backend) -> list[dict[str, Any]]:
    """For `status`. Writes nothing."""
    deployed = policies.latest(db)
    tables = deployed.policy.tables if deployed else {}
    found = []
    for name, table in tables.items():
        layout, detached = guarding.find(db, table), guarding.is_detached(db, name)
        if detached is None:
            problems = ["is in the policy but not guarded"]
        elif layout is None:
            problems = [] if detached else ["is gone"]
        else:
            problems = [] if detached else _obstacles(db, layout)
            problems = problems or [f.problem for f in table_objects.drift(db, layout, detached)]
        found += [{"object": f"table {name}", "problem": problem} for problem in problems]
    return found + [{"object": name, "problem": "is stray"} for name in strays(db)]


def strays(db: Backend) -> list[str]:
    """The gate's triggers and per-table functions that serve no guarded table, as DROP has them."""
    names = [row["name"] for row in db.query("SELECT name FROM linkgate.guarded_tables")]
    rows = db.query(
        """SELECT format('TRIGGER %I ON %s', tgname, tgrelid::regclass) AS name
           FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_class c ON c.oid = tgrelid
           WHERE pronamespace = 'linkgate'::regnamespace AND relnamespace <> pronamespace
             AND tgparentid = 0 AND NOT (starts_with(tgname, $1) AND EXISTS (
                 SELECT FROM pg_trigger AS other, linkgate.guarded_tables
                 WHERE other.tgrelid = c.oid AND other.tgargs = linkgate._trigger_argument(name)))
           UNION ALL
           SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc
           WHERE pronamespace = 'linkgate'::regnamespace AND starts_with(proname, '_per_table_')
             AND (pronargs > 0 OR 'linkgate.' || proname <> ALL ($2))""",
        guardable.TRIGGER_PREFIX,
        list(map(finisher_of, names)),
    )
    return [row["name"] for row in rows]


def _obstacles(db: Backend, layout: Layout) -> list[str]:
    recorded = db.scalar(
        "SELECT type_facts FROM linkgate.guarded_tables WHERE name = $1", layout.name
    )
    return guardable.obstacles(db, layout, again=True) or [
        f"Stored links rely on this: {fact}"
        for fact in sorted(set(recorded) - set(guardable.type_facts(db, layout)))
    ]


def _check(db: Backend, layout: Layout, tag: str) -> None:
    if problems := _obstacles(db, layout):
        raise _refusal(layout.table.name, problems)
    drift = table_objects.drift(db, layout, detached=False)
    moved = {each.moved for each in drift if each.moved and tag.endswith(("TABLE", "SCHEMA"))}
    for relation in sorted(moved):
        # By size, which no snapshot or row-level security can hide and which runs no user's code.
        if db.as_superuser(partial(db.scalar, "SELECT pg_relation_size($1::regclass)", relation)):
            raise _refusal(
                layout.table.name,
                [f"Only an empty partition may come or go, and {relation} has held rows."],
            )
    unmended = [
        each.problem
        for each in drift
        if each.moved not in moved and not (each.reowned and tag.startswith("ALTER"))
    ]
    if unmended:
        raise _refusal(layout.table.name, unmended)
    guarding.execute(db, (statement for each in drift for statement in each.repair))
    guarding.record_types(db, layout)


def _keep_closed(db: Backend, layout: Layout | None) -> None:
    """Whatever DDL does to a detached table, it goes on refusing writes."""
    if layout:
        drift = table_objects.drift(db, layout, detached=True)
        guarding.execute(db, (s for f in drift if not f.stray for s in f.repair))


def _attached(db: Backend) -> list[Layout]:
    tables = policies.current(db).policy.tables
    rows = db.query(
        "SELECT current_name AS name FROM linkgate._guarded_relations WHERE NOT detached"
    )
    return [layout for row in rows if (layout := guarding.find(db, tables[row["name"]]))]


def _widened(db: Backend, statement: str) -> list[Layout]:
    """The tables of which the whole statement, read strictly, may only widen an integer key."""
    match = _WIDENING.fullmatch(statement)
    if not match:
        return []
    schema, relation, column = (
        name and split_table_name(f"x.{name}")[1] for name in match.groups()
    )
    return [
        layout
        for layout in _attached(db)
        if layout.table.relation == relation
        and schema in (None, layout.table.schema)
        and column in layout.table.identity
        and layout.shard is None
        and layout.columns[column].declared in ("smallint", "integer", "bigint")
        and db.scalar(
            "SELECT pg_has_role($2::name, relowner, 'USAGE') FROM pg_class WHERE oid = $1::oid",
            layout.oid,
            who(db)["role"],
        )
    ]


def _not_concurrently(db: Backend, layout: Layout) -> list[str]:
    """The table's partitioned relations, and each index that it cannot do without."""
    rows = db.query(
        f"SELECT relname::text FROM pg_class WHERE oid IN ({guardable.TREE_SQL}) AND relkind = 'p'",
        layout.oid,
    )
    needs = [guardable.key_indexes(db, layout)]
    needs += end_indexes.serving(db, layout) if layout.table.indexes_ends else []
    names = [row["relname"] for row in rows] + [each[0] for each in needs if len(each) == 1]
    return [name.lower().replace('"', "") for name in names]


def _refusal(table: str, problems: list[str]) -> GateError:
    return GateError(
        DDL_REFUSED,
        f"this would weaken the gate on {table}",
        "If it is meant, an admin calls linkgate.detach(table, note) before it and "
        "linkgate.attach(table, note) after. For an older fault, run `linkgate install`.",
        "\n".join(problems),
    )
