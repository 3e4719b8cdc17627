"""Puts a table under the gate, and takes it out again, for a while or for good, with every row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, CANNOT_GUARD, GateError, required
from ...rules.link_keys import quote
from ...rules.names import PUBLISHED
from ...rules.policy import Table
from ...rules.shards import route_table
from ...store import lineage, policies
from ...store.layout import Layout, finisher_of, name_now
from ...store.table_names import lineage_name
from . import end_indexes, guardable, shards, table_objects, views
from .guardable import BOOKKEEPING, FIELD_TYPES, require_guardable

# True while linkgate runs DDL of its own. It is in this backend's memory, out of SQL's reach.
own_ddl = False


def find(db: Backend, table: Table) -> Layout | None:
    """None where the table is gone."""
    exists = db.scalar(
        "SELECT true FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE nspname = $1::name AND relname = $2::name AND relkind IN ('r', 'p')",
        table.schema,
        table.relation,
    )
    return Layout(db, table) if exists else None


def is_detached(db: Backend, name: str) -> bool | None:
    """None where the table is not guarded at all."""
    sql = "SELECT detached FROM linkgate.guarded_tables WHERE name = linkgate._lineage_name($1)"
    detached: bool | None = db.scalar(sql, name)
    return detached


def require_room(db: Backend, layout: Layout) -> None:
    """The checks that can be made without touching the table."""
    require_guardable(db, layout)
    published = views.view_name(layout.table, PUBLISHED)
    if db.as_superuser(lambda: db.scalar("SELECT to_regclass($1)", published)):
        raise GateError(
            CANNOT_GUARD,
            f"the name {published} is taken",
            "linkgate needs it for the readers' view. Rename what has it, and deploy again.",
        )


def guard(db: Backend, table: Table) -> None:
    """Needs the owner's rights and the policy lock."""
    layout = Layout(db, table)
    require_room(db, layout)
    missing = [
        f"ADD COLUMN {layout.field(field)} {type}"
        for field, (type, _) in FIELD_TYPES.items()
        if table.columns[field] not in layout.columns
    ]
    had_stamps = table.columns["link_stamp"] in layout.columns
    if missing:
        execute(db, [f"ALTER TABLE {layout.sql_name} {', '.join(missing)}"])
    layout = Layout(db, table)
    put_objects(db, layout)
    require_guardable(db, layout)  # again, now that the table is locked
    any_row = f"SELECT EXISTS (SELECT FROM {layout.sql_name} WHERE "
    stamped = f"num_nonnulls({', '.join(map(layout.field, BOOKKEEPING))}) > 0"
    if had_stamps and layout.as_owner(db, lambda: db.scalar(f"{any_row}{stamped})")):
        drops = ", ".join(f"DROP COLUMN IF EXISTS {layout.field(field)}" for field in BOOKKEEPING)
        raise GateError(
            CANNOT_GUARD,
            f"{table.name} has values in the gate's own columns that this lineage did not write",
            "Drop those columns, or map the gate's to other names in the policy.",
            f"ALTER TABLE {table.name} {drops};",
        )
    _enter(db, table, has_rows=layout.as_owner(db, lambda: db.scalar(f"{any_row}true)")))
    views.record_whose_name(db, layout)
    record_types(db, layout)


def change_ends(db: Backend, table: Table) -> None:
    """For a policy that says something new of its ends. `attach` sees to a detached table."""
    if is_detached(db, table.name) is False:
        layout = Layout(db, table)
        require_guardable(db, layout, again=True)
        put_objects(db, layout)
        require_guardable(db, Layout(db, table), again=True)  # again, now that the table is locked
        record_types(db, layout)
        outdate_snapshots(db)


def _enter(db: Backend, table: Table, has_rows: bool) -> None:
    known_as = lineage_name(db, table.name)
    named = {} if known_as == table.name else {"name": table.name}
    event = log(db, known_as, "guard", has_rows=has_rows, **named)
    db.query("INSERT INTO linkgate.guarded_tables VALUES ($1, $2)", known_as, event)


def put_objects(db: Backend, layout: Layout, detached: bool = False) -> list[str]:
    """Create or repair what the gate keeps on the table. Locks nothing if nothing is wrong."""
    if layout.shard and not detached:
        execute(db, (grant for each in table_objects.of_owner(db, layout) for grant in each.repair))
        with _past_the_guard():
            shards.prepare(db, layout)
    if not detached:
        views.record_whose_name(db, layout)
    drift = table_objects.drift(db, layout, detached)
    execute(db, (statement for each in drift for statement in each.repair))
    return [each.problem for each in drift]


def record_types(db: Backend, layout: Layout) -> None:
    if db.query(
        "UPDATE linkgate.guarded_tables SET type_facts = $2"
        " WHERE name = $1 AND type_facts <> $2 RETURNING true",
        layout.name,
        guardable.type_facts(db, layout),
    ):
        outdate_snapshots(db)


def outdate_snapshots(db: Backend) -> None:
    """DDL under a snapshot older than this gets 40001 from the guard, not an old answer."""
    db.lock("guarded tables")


def unguard(db: Backend, table: Table) -> None:
    """Rows keep their verdict and claimed score. What ties them to the lineage goes."""
    layout, known_as = find(db, table), lineage_name(db, table.name)
    triggers = table_objects.triggers_of(db, known_as, layout.oid if layout else 0)
    # A table that was renamed while detached is known by its triggers.
    renamed = {t["relation"] for t in triggers if not t["on_partition"]}
    finisher = finisher_of(known_as)
    statements = [table_objects.drop_trigger(each) for each in triggers]
    statements += [
        *views.drop(db, table),
        f"DROP FUNCTION IF EXISTS {finisher}() CASCADE",  # only a stray trigger could use it
        f"DROP TABLE IF EXISTS {route_table(table.name)}",
    ]
    for name in [layout.sql_name] if layout else renamed:
        oid = db.as_superuser(partial(db.scalar, "SELECT $1::regclass::oid::int8", name))
        statements += [
            *end_indexes.drop(db, oid),
            f"DROP POLICY IF EXISTS {table_objects.AUDIT_POLICY} ON {name}",
            f"DROP POLICY IF EXISTS {quote(table_objects.PIN_POLICY)} ON {name}",
            f"REVOKE ALL ON {name} FROM linkgate_publisher, linkgate_auditor, linkgate_admin",
            f"ALTER TABLE {name} "
            + ", ".join(f"DROP COLUMN IF EXISTS {quote(table.columns[f])}" for f in BOOKKEEPING),
        ]
    db.query("DELETE FROM linkgate.guarded_tables WHERE name = $1", known_as)
    execute(db, statements)
    db.query("DELETE FROM linkgate.review_items WHERE link_table = $1", known_as)
    log(db, known_as, "unguard")


def detach(db: Backend, oid: str | None, note: str | None) -> dict[str, Any]:
    """Free the table for any DDL, and refuse every write to it until it is attached."""
    note = required(note, "note")
    layout = _named(db, oid)
    changed = not is_detached(db, layout.table.name)
    if changed:
        put_objects(db, layout, detached=True)
        drop_route = f"DROP TABLE IF EXISTS {route_table(layout.table.name)}"  # of the key's types
        execute(db, [*table_objects.free_columns(db, layout), drop_route])
        _set_detached(db, layout.table, True, note)
    return {"table": layout.table.name, "detached": True, "changed": changed}


def attach(db: Backend, oid: str | None, note: str | None) -> dict[str, Any]:
    note = required(note, "note")
    layout = _named(db, oid)
    changed = bool(is_detached(db, layout.table.name))
    if changed:
        execute(db, [f"LOCK TABLE {layout.sql_name}"])
        layout = Layout(db, layout.table)
        require_guardable(db, layout, again=True)
        put_objects(db, layout)
        record_types(db, layout)
        _set_detached(db, layout.table, False, note)
    return {"table": layout.table.name, "detached": False, "changed": changed}


def repair(db: Backend, table: Table, is_upgrade: bool = False) -> list[str]:
    """For `install`. Returns what was wrong, which an earlier release's objects are not."""
    layout, detached = find(db, table), is_detached(db, table.name)
    if detached is None:  # an uninstall kept the lineage
        if layout:
            guard(db, table)
            return [f"{table.name} was not guarded"]
        _enter(db, table, has_rows=False)
    if layout is None:
        if detached:
            return []
        _set_detached(db, table, True, "install found the table gone")
        return [f"{table.name} is gone, and now counts as detached"]
    if not detached:
        require_guardable(db, layout, again=True)
        record_types(db, layout)
    replaced = put_objects(db, layout, bool(detached))
    return [] if is_upgrade else replaced


def _named(db: Backend, oid: str | None) -> Layout:
    policies.lock(db)
    return Layout(db, listed(policies.current(db).policy.tables, name_now(db, oid)))


def listed(tables: dict[str, Table], name: str) -> Table:
    if name not in tables:
        raise GateError(
            BAD_ARGUMENT,
            f"linkgate does not guard {name}",
            f"Name a guarded table: {', '.join(tables) or 'there is none'}.",
        )
    return tables[name]


def _set_detached(db: Backend, table: Table, detached: bool, note: str) -> None:
    known_as = lineage_name(db, table.name)
    db.query("UPDATE linkgate.guarded_tables SET detached = $2 WHERE name = $1", known_as, detached)
    log(db, known_as, "detach" if detached else "attach", note=note)


def log(db: Backend, known_as: str, action: str, **members: Any) -> int:
    event = lineage.append(db, "guard", {"action": action, **members}, known_as)
    policies.advance_epoch(db, event)
    outdate_snapshots(db)
    return event


def execute(db: Backend, statements: Iterable[str]) -> None:
    """As a superuser and past the DDL guard, so only for DDL that runs no user's code."""
    if not (script := list(statements)):
        return
    quiet = "SET LOCAL client_min_messages = warning"
    restore = f"SET LOCAL client_min_messages = {db.scalar('SHOW client_min_messages')}"
    with _past_the_guard():
        db.as_superuser(lambda: [db.plpy.execute(each) for each in (quiet, *script, restore)])


@contextmanager
def _past_the_guard() -> Iterator[None]:
    global own_ddl
    own_ddl = True
    try:
        yield
    finally:
        own_ddl = False
