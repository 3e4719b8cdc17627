"""Puts a table under the gate, and takes it out again with every row kept."""

from ..rules.link_keys import literal, quote
from ..rules.policy import Table
from . import lineage, policies
from .backend import Backend
from .errors import CANNOT_GUARD, GateError
from .guardable import BOOKKEEPING, FIELD_TYPES, TREE_SQL, TRIGGER_PREFIX, require_guardable
from .layout import Layout

_PUBLISHED_FIELDS = ("confidence_score", "confidence_tier", "requires_review")
_AUDIT_POLICY = "linkgate_auditor_reads"


def row_triggers(layout: Layout) -> dict[str, str]:
    """By name, with {} for the relation. PostgreSQL copies these to partitions."""
    name, stamp = literal(layout.name), layout.field("link_stamp")
    link = literal(f"SELECT {layout.key_sql('($1)')}, ($1).{layout.field('link_version')}")
    before = "BEFORE INSERT OR UPDATE ON {} FOR EACH ROW"
    return {
        "delete": f"BEFORE DELETE ON {{}} FOR EACH ROW EXECUTE FUNCTION linkgate._delete({name}, {link})",
        "judge": f"{before} EXECUTE FUNCTION linkgate._judge({name})",
        "settle": f"{before} WHEN (NEW.{stamp} ^@ '{{') EXECUTE FUNCTION linkgate._settle({literal(stamp)})",
    }


def statement_triggers(layout: Layout) -> dict[str, str]:
    """These go on each partition too, or a direct write to one would miss them."""

    def run(function: str) -> str:
        return f"FOR EACH STATEMENT EXECUTE FUNCTION linkgate.{function}({literal(layout.name)})"

    return {
        "begin": f"BEFORE INSERT OR UPDATE ON {{}} {run('_begin')}",
        "inserted": f"AFTER INSERT ON {{}} REFERENCING NEW TABLE new_links {run('_finish')}",
        "updated": "AFTER UPDATE ON {} REFERENCING OLD TABLE old_links NEW TABLE new_links "
        + run("_finish"),
        "truncate": f"BEFORE TRUNCATE ON {{}} {run('_truncate')}",
    }


def published_view(layout: Layout) -> str:
    return f"{quote(layout.table.schema)}.{quote(layout.table.relation + '_published')}"


def guard(db: Backend, table: Table) -> None:
    """Needs the owner's rights and the policy lock."""
    layout = Layout(db, table)
    require_guardable(db, layout)
    if db.as_superuser(lambda: db.scalar("SELECT to_regclass($1)", published_view(layout))):
        raise GateError(
            CANNOT_GUARD,
            f"the name {published_view(layout)} is taken",
            "linkgate needs it for the readers' view. Rename what has it, and deploy again.",
        )
    missing = [
        f"ADD COLUMN {layout.field(field)} {type}"
        for field, (type, _) in FIELD_TYPES.items()
        if table.columns[field] not in layout.columns
    ]
    had_stamps = table.columns["link_stamp"] in layout.columns
    if missing:
        _execute(db, [f"ALTER TABLE {layout.sql_name} {', '.join(missing)}"])
    layout = Layout(db, table)
    equip(db, layout)
    any_row = f"SELECT EXISTS (SELECT FROM {layout.sql_name} WHERE {{}})"
    stamped = f"num_nonnulls({', '.join(map(layout.field, BOOKKEEPING))}) > 0"
    if had_stamps and db.as_proxy(lambda: db.scalar(any_row.replace("{}", stamped))):
        drops = ", ".join(f"DROP COLUMN {layout.field(field)}" for field in BOOKKEEPING)
        raise GateError(
            CANNOT_GUARD,
            f"{layout.name} has values in the gate's own columns that this lineage did not write",
            "Drop those columns, or map the gate's to other names in the policy.",
            f"ALTER TABLE {layout.name} {drops};",
        )
    has_rows = db.as_proxy(lambda: db.scalar(any_row.replace("{}", "true")))
    event = lineage.append(db, "guard", {"action": "guard", "has_rows": has_rows}, table.name)
    db.query("INSERT INTO linkgate.guarded_tables VALUES ($1, $2)", table.name, event)
    policies.advance_epoch(db, event)


def equip(db: Backend, layout: Layout) -> None:
    """Create or repair the triggers, the published view and the rights. Safe to repeat."""
    statements = _create_triggers(layout.sql_name, row_triggers(layout))
    for relation in _relations(db, layout):
        statements += _create_triggers(relation, statement_triggers(layout))

    table, view, definer = layout.sql_name, published_view(layout), f"{layout.definer_name}()"
    key = [quote(name) for name in layout.table.key]
    published = ", ".join([*key, *map(layout.field, _PUBLISHED_FIELDS)])
    legacy = layout.field("link_legacy")
    owner = db.scalar("SELECT relowner::regrole FROM pg_class WHERE oid = $1::oid", layout.oid)
    statements += [
        f"GRANT USAGE ON SCHEMA {quote(layout.table.schema)}"
        " TO linkgate_proxy, linkgate_reader, linkgate_reviewer, linkgate_auditor, linkgate_admin",
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO linkgate_proxy",
        f"GRANT SELECT ({', '.join([*key, *map(layout.field, FIELD_TYPES)])}) ON {table}"
        " TO linkgate_auditor, linkgate_admin",
        f"DROP POLICY IF EXISTS {_AUDIT_POLICY} ON {table}",
        f"CREATE POLICY {_AUDIT_POLICY} ON {table} FOR SELECT"
        " TO linkgate_auditor, linkgate_admin USING (true)",
        # linkgate_owner is subject to row-level security, so the view's readers are too.
        f"GRANT SELECT ({published}, {legacy}) ON {table} TO linkgate_owner",
        f"CREATE OR REPLACE VIEW {view} WITH (security_barrier) AS"
        f" SELECT {published} FROM {table} WHERE NOT {legacy}",
        f"ALTER VIEW {view} OWNER TO linkgate_owner",
        f"COMMENT ON VIEW {view} IS 'The links that passed the gate, with the scores they earned.'",
        f"GRANT SELECT ON {view}"
        " TO linkgate_reader, linkgate_reviewer, linkgate_auditor, linkgate_admin",
        f"CREATE OR REPLACE FUNCTION {definer} RETURNS void LANGUAGE sql SECURITY DEFINER"
        " SET search_path = pg_catalog, pg_temp AS 'SELECT linkgate._as_caller()'",
        f"ALTER FUNCTION {definer} OWNER TO {owner}",
        f"REVOKE ALL ON FUNCTION {definer} FROM PUBLIC",
        f"GRANT EXECUTE ON FUNCTION {definer} TO linkgate_proxy",
    ]
    _execute(db, statements)


def unguard(db: Backend, table: Table) -> None:
    """Rows keep their verdict and claimed score. What ties them to the lineage goes."""
    layout = Layout(db, table)
    name = layout.sql_name
    statements = [
        f"DROP TRIGGER IF EXISTS {quote(TRIGGER_PREFIX + trigger)} ON {relation}"
        for triggers, relations in (
            (row_triggers(layout), [name]),
            (statement_triggers(layout), _relations(db, layout)),
        )
        for relation in relations
        for trigger in triggers
    ]
    statements += [
        f"DROP VIEW IF EXISTS {published_view(layout)}",
        f"DROP FUNCTION IF EXISTS {layout.definer_name}()",
        f"DROP POLICY IF EXISTS {_AUDIT_POLICY} ON {name}",
        f"REVOKE ALL ON {name}"
        " FROM linkgate_proxy, linkgate_owner, linkgate_auditor, linkgate_admin",
        f"ALTER TABLE {name} "
        + ", ".join(f"DROP COLUMN IF EXISTS {layout.field(field)}" for field in BOOKKEEPING),
    ]
    db.query("DELETE FROM linkgate.guarded_tables WHERE name = $1", table.name)
    _execute(db, statements)
    db.query("DELETE FROM linkgate.review_items WHERE link_table = $1", table.name)
    policies.advance_epoch(db, lineage.append(db, "guard", {"action": "unguard"}, table.name))


def _relations(db: Backend, layout: Layout) -> list[str]:
    rows = db.query(f"SELECT relid::regclass::text FROM ({TREE_SQL}) AS tree", layout.oid)
    return [row["relid"] for row in rows]


def _create_triggers(relation: str, triggers: dict[str, str]) -> list[str]:
    statements = []
    for suffix, definition in triggers.items():
        name = quote(TRIGGER_PREFIX + suffix)
        statements += [
            f"CREATE OR REPLACE TRIGGER {name} {definition.replace('{}', relation, 1)}",
            # session_replication_role = replica would skip it otherwise.
            f"ALTER TABLE {relation} ENABLE ALWAYS TRIGGER {name}",
        ]
    return statements


def _execute(db: Backend, statements: list[str]) -> None:
    quiet = "SET LOCAL client_min_messages = warning"
    restore = f"SET LOCAL client_min_messages = {db.scalar('SHOW client_min_messages')}"
    db.as_superuser(lambda: [db.plpy.execute(each) for each in (quiet, *statements, restore)])
