"""What the gate keeps on a table: triggers, views, indexes, a function and rights.

The DDL guard, `status` and `install` all ask `drift`, so they cannot disagree.
"""

from collections.abc import Iterator

from ...pg.backend import Backend, Row
from ...rules.link_keys import literal, quote
from ...store.layout import Layout
from . import end_indexes, templates, views
from .drift import Drift, plain
from .guardable import TREE_SQL, TRIGGER_PREFIX, protected_columns

AUDIT_POLICY = "linkgate_auditor_reads"
# PostgreSQL itself refuses to retype a column that a policy uses, and its error quotes this name.
PIN_POLICY = "linkgate: call linkgate.detach() to change this column"
_AUDITORS = ("linkgate_admin", "linkgate_auditor")
# Its plans last, so none may suit only the few rows that it first met.
_FINISHER_SETTINGS = [
    "search_path=pg_catalog, pg_temp",
    "plan_cache_mode=force_generic_plan",
    "enable_seqscan=off",
    "enable_nestloop=off",
    "jit=off",
]


def drift(db: Backend, layout: Layout, detached: bool) -> list[Drift]:
    found = [] if detached else list(_of_finisher(db, layout))  # or its columns may be missing
    found += _of_triggers(db, layout, detached)
    if not detached:
        found += [*_of_policies(db, layout), *of_owner(db, layout), *_of_rights(db, layout)]
        found += [*views.drift(db, layout), *end_indexes.drift(db, layout)]
    return found


def triggers_of(db: Backend, name: str, oid: int = 0) -> list[Row]:
    """The gate's triggers on that table, and those elsewhere that still name it."""
    return list(
        db.query(
            "SELECT tgrelid::regclass::text AS relation, tgname::text AS name, tgenabled,"
            " (SELECT relispartition FROM pg_class WHERE oid = tgrelid) AS on_partition,"
            " pg_get_triggerdef(oid) AS definition"
            " FROM pg_trigger WHERE starts_with(tgname, $2) AND tgparentid = 0 AND"
            f" (tgrelid IN ({TREE_SQL}) OR tgrelid IN (SELECT tgrelid FROM pg_trigger"
            "  WHERE starts_with(tgname, $2) AND tgargs = linkgate._trigger_argument($3)))"
            " ORDER BY 1, 2",
            oid,
            TRIGGER_PREFIX,
            name,
        )
    )


def drop_trigger(trigger: Row) -> str:
    return f"DROP TRIGGER {quote(trigger['name'])} ON {trigger['relation']}"


def free_columns(db: Backend, layout: Layout) -> list[str]:
    """Let columns be retyped."""
    unpin = f"DROP POLICY IF EXISTS {quote(PIN_POLICY)} ON {layout.sql_name}"
    return [unpin, *views.close(db, layout)]


def _of_triggers(db: Backend, layout: Layout, detached: bool) -> Iterator[Drift]:
    """Each partition has triggers of its own. PostgreSQL would copy a parent's row triggers, but
    only for a role that may execute the gate's functions, and so could forge events."""
    live = {(t["relation"], t["name"]): t for t in triggers_of(db, layout.name, layout.oid)}
    with_triggers = {relation for relation, _ in live}
    tree = db.query(
        "SELECT oid::regclass::text AS name, relispartition, relkind FROM pg_class"
        f" WHERE oid IN ({TREE_SQL}) AND relkind IN ('r', 'p') ORDER BY 2, 1",
        layout.oid,
    )
    for relation, is_partition, kind in (row.values() for row in tree):
        moved = relation if is_partition and relation not in with_triggers else None
        wanted = templates.triggers(db, layout, relation, detached, with_rows=kind != "p")
        for name, definition in wanted.items():
            # session_replication_role = replica would skip a trigger that is merely enabled.
            enable = f"ALTER TABLE {relation} ENABLE ALWAYS TRIGGER {quote(name)}"
            create = [f"CREATE OR REPLACE {definition}", enable]
            what, trigger = f"trigger {name} on {relation}", live.pop((relation, name), None)
            if trigger is None:
                yield Drift(f"{what} is missing", create, moved)
            elif plain(trigger["definition"]) != plain(f"CREATE {definition}"):
                yield Drift(f"{what} is changed", create)
            elif trigger["tgenabled"] != "A":
                yield Drift(f"{what} is not enabled always", [enable])
    members = {row["name"] for row in tree}
    for (relation, name), trigger in live.items():
        problem = f"trigger {name} on {relation} is not one that the gate wants there"
        moved = None if relation in members else relation
        yield Drift(problem, [drop_trigger(trigger)], moved, stray=True)


def _of_finisher(db: Backend, layout: Layout) -> Iterator[Drift]:
    function, body = f"{layout.finisher_name}()", templates.finisher(db, layout)
    rows = db.query(
        """SELECT proowner = 'linkgate_owner'::regrole AS owned,
                  prorettype = 'trigger'::regtype AS fits,
                  prosrc = $2 AND prosecdef AND provolatile = 'v' AND proparallel = 'u'
                  AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
                  AND proconfig = $3
                  AND NOT EXISTS (
                      SELECT FROM aclexplode(coalesce(proacl, acldefault('f', proowner)))
                      WHERE grantee <> proowner) AS intact
           FROM pg_proc
           WHERE pronamespace = 'linkgate'::regnamespace AND proname = $1::name AND pronargs = 0""",
        layout.finisher_name.removeprefix("linkgate."),
        body,
        _FINISHER_SETTINGS,
    )
    owned, fits, intact = rows[0].values() if rows else (False, False, False)
    own = f"ALTER FUNCTION {function} OWNER TO linkgate_owner"
    if not (fits and intact):
        settings = " ".join(f"SET {setting}" for setting in _FINISHER_SETTINGS)
        repair = [
            *([] if fits else [f"DROP FUNCTION IF EXISTS {function}"]),
            f"CREATE OR REPLACE FUNCTION {function} RETURNS trigger"
            f" LANGUAGE plpgsql SECURITY DEFINER {settings} AS {literal(body)}",
            own,
            f"SELECT linkgate._revoke_all({literal(function)})",
        ]
        yield Drift(f"function {function} is missing, changed or regranted", repair)
    elif not owned:
        yield Drift(f"function {function} does not belong to linkgate_owner", [own])


def of_owner(db: Backend, layout: Layout) -> Iterator[Drift]:
    """The gate reads a table with the rights of its owner."""
    owner, reaches, reads = db.query(
        "SELECT relowner::regrole::text, has_schema_privilege(relowner, relnamespace, 'USAGE'),"
        " has_table_privilege(relowner, oid, 'SELECT') FROM pg_class WHERE oid = $1::oid",
        layout.oid,
    )[0].values()
    for is_held, right in (
        (reaches, f"USAGE ON SCHEMA {quote(layout.table.schema)}"),
        (reads, f"SELECT ON {layout.sql_name}"),
    ):
        if not is_held:
            yield Drift(f"its owner lacks {right}", [f"GRANT {right} TO {owner}"], reowned=True)


def _of_policies(db: Backend, layout: Layout) -> Iterator[Drift]:
    columns = ", ".join(map(quote, protected_columns(layout)))
    wanted = {
        AUDIT_POLICY: (_AUDITORS, "true"),
        # Nothing runs as that role, so this is never evaluated.
        PIN_POLICY: (("linkgate_proxy",), f"num_nulls({columns}) >= 0"),
    }
    rows = db.query(
        "SELECT polname::text, pg_get_expr(polqual, polrelid) AS condition,"
        " ARRAY(SELECT unnest(polroles)::regrole::text ORDER BY 1) AS roles"
        " FROM pg_policy WHERE polrelid = $1::oid AND polcmd = 'r' AND polpermissive",
        layout.oid,
    )
    live = {row["polname"]: (tuple(row["roles"]), plain(row["condition"] or "")) for row in rows}
    for name, (roles, condition) in wanted.items():
        if live.get(name) != (roles, plain(condition)):
            policy = f"{quote(name)} ON {layout.sql_name}"
            repair = [
                f"DROP POLICY IF EXISTS {policy}",
                f"CREATE POLICY {policy} FOR SELECT TO {', '.join(roles)} USING ({condition})",
            ]
            yield Drift(f"policy {quote(name)} is missing or changed", repair)


def _of_rights(db: Backend, layout: Layout) -> Iterator[Drift]:
    table, schema = layout.sql_name, f"SCHEMA {quote(layout.table.schema)}"
    rows = db.query(
        """SELECT grantee::regrole::text, privilege_type, name FROM (
               SELECT relacl, '' FROM pg_class WHERE oid = $1::oid
               UNION ALL SELECT nspacl, '' FROM pg_namespace WHERE nspname = $2::name
               UNION ALL SELECT attacl, attname::text FROM pg_attribute WHERE attrelid = $1::oid
           ) AS object (acl, name), aclexplode(acl)""",
        layout.oid,
        layout.table.schema,
    )
    held = {tuple(row.values()) for row in rows}
    wanted = [
        *((role, "USAGE", schema, []) for role in views.READERS),
        *((role, "SELECT", table, protected_columns(layout)) for role in _AUDITORS),
        # The publisher is subject to row-level security, so the view's readers are too. Subqueries
        # in those policies get its rights, which is why it has no others.
        (
            "linkgate_publisher",
            "SELECT",
            table,
            [*views.published_columns(layout), layout.table.columns["link_legacy"]],
        ),
    ]
    for role, right, target, columns in wanted:
        if any((role, right, column) not in held for column in columns or [""]):
            on = f"({', '.join(map(quote, columns))}) " if columns else ""
            grant = f"GRANT {right} {on}ON {target} TO {role}"
            yield Drift(f"{role} lacks {right} on {target}", [grant])
