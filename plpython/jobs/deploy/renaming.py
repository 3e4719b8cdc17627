"""Gives a guarded table another name. Its events keep theirs: see sql/api/06_table_names.sql."""

from typing import Any

from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, CANNOT_GUARD, NOT_ALLOWED, GateError, required
from ...pg.json_text import to_json
from ...rules.link_keys import quote
from ...rules.names import dotted, split_table_name, table_name
from ...rules.policy import Table
from ...rules.policy.changes import Change
from ...rules.shards import route_table
from ...store import lineage, policies
from ...store.layout import Layout
from ...store.table_names import lineage_name
from . import guarding, policy, views
from .guardable import require_guardable

_IS_DONE_SQL = """
    SELECT body ->> 'was' = $2 FROM linkgate.lineage
    WHERE kind = 'guard' AND link_table = $1 AND body ->> 'action' IN ('guard', 'unguard', 'rename')
    ORDER BY id DESC LIMIT 1"""
_SCHEMA_SQL = """
    SELECT has_schema_privilege($3::name, schema.oid, 'CREATE') AS may_create,
           has_schema_privilege(relowner, schema.oid, 'USAGE') AS owner_may_use,
           relowner::regrole::text AS owner
    FROM pg_class, pg_namespace AS schema WHERE pg_class.oid = $1::oid AND nspname = $2::name"""


def rename(db: Backend, table: str | None, to: str | None, note: str | None) -> dict[str, Any]:
    note = required(note, "note")
    schema, relation = _split(required(table, "table"))
    was = table_name(schema, relation)
    name = table_name(*_split(required(to, "new name"), schema))

    policies.lock(db)
    before = policies.current(db)
    tables, result = before.policy.tables, {"table": name, "was": was}
    if was not in tables and db.scalar(_IS_DONE_SQL, lineage_name(db, name), was):
        return result | {"changed": False, "version": before.version, "views": []}
    old = guarding.listed(tables, was)
    if name in tables:
        raise GateError(CANNOT_GUARD, f"the policy has a table {name}", "Choose another name.")
    listed = {name if n == was else n: t for n, t in before.policy.document["tables"].items()}
    after = policy.read_policy(to_json(before.policy.document | {"tables": listed}))
    new, known_as = after.tables[name], lineage_name(db, was)
    detached = bool(guarding.is_detached(db, was))

    moved_views = _move_objects(db, old, new, detached)
    change = Change(dotted(("tables", was)), was, name, False, "the table is renamed")
    policy.put_in_force(db, before, after, [change], note)
    guarding.log(db, known_as, "rename", name=name, was=was, note=note)

    layout = Layout(db, new)
    if not detached:
        require_guardable(db, layout, again=True)
    guarding.put_objects(db, layout, detached)
    if detached:  # their error names the table
        guarding.execute(db, views.close(db, layout))
    return result | {"changed": True, "version": before.version + 1, "views": moved_views}


def _split(name: str, schema: str | None = None) -> tuple[str, str]:
    for spelling in [name, f"{quote(schema)}.{name}"] if schema else [name]:
        try:
            return split_table_name(spelling)
        except ValueError as error:
            problem = error
    raise GateError(BAD_ARGUMENT, str(problem), "Write it as in SQL, such as db2.entity_links.")


def _move_objects(db: Backend, old: Table, new: Table, detached: bool) -> list[str]:
    """The table and its views keep their grants and dependants. Returns the views' new names."""
    moves = dict.fromkeys(views.suffixes(db, old), "VIEW")
    # A migration tool may have renamed a detached table itself.
    is_moved = detached and not guarding.find(db, old) and bool(guarding.find(db, new))
    policy.require_ownership(db, new if is_moved else old)
    _require_schema(db, Layout(db, new if is_moved else old), new.schema)
    if not is_moved:
        moves = {"": "TABLE"} | moves
    statements = []
    for suffix, kind in moves.items():
        # By way of a name that neither schema has.
        alter, moving = f"ALTER {kind} IF EXISTS", "linkgate_moving"
        statements += [
            f"{alter} {views.view_name(old, suffix)} RENAME TO {moving}",
            f"{alter} {quote(old.schema)}.{moving} SET SCHEMA {quote(new.schema)}",
            f"{alter} {quote(new.schema)}.{moving} RENAME TO {quote(new.relation + suffix)}",
        ]
    route = route_table(new.name).removeprefix("linkgate.")
    statements.append(f"ALTER TABLE IF EXISTS {route_table(old.name)} RENAME TO {route}")
    guarding.execute(db, statements)
    return [table_name(new.schema, new.relation + suffix) for suffix in sorted(moves) if suffix]


def _require_schema(db: Backend, layout: Layout, schema: str) -> None:
    """The move runs as a superuser, so PostgreSQL makes none of these checks."""
    role = lineage.who(db)["role"]
    rows = db.query(_SCHEMA_SQL, layout.oid, schema, role)
    if not rows:
        raise GateError(BAD_ARGUMENT, f"there is no schema {quote(schema)}", "Create it first.")
    may_create, owner_may_use, owner = rows[0].values()
    if not (may_create and owner_may_use):
        right, lacking = ("USAGE", owner) if may_create else ("CREATE", quote(role))
        raise GateError(
            NOT_ALLOWED,
            f"role {lacking} lacks {right} on schema {quote(schema)}",
            f"GRANT {right} ON SCHEMA {quote(schema)} TO {lacking};",
        )
