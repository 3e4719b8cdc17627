"""The readers' views beside a guarded table: <table>_published and <table>_entities."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...pg.backend import Backend, Row
from ...rules.link_keys import literal, quote
from ...rules.names import ENTITIES, PUBLISHED
from ...rules.policy import Table
from ...store.layout import Layout
from . import templates
from .drift import Drift, plain

READERS = ("linkgate_reader", "linkgate_reviewer", "linkgate_auditor", "linkgate_admin")
_PUBLISHED_FIELDS = ("confidence_score", "confidence_tier", "requires_review")
_TEXT = 'text COLLATE "default"'


class _View(NamedTuple):
    suffix: str
    columns: list[tuple[str, str]]
    query: str
    comment: str


def view_name(table: Table, suffix: str) -> str:
    return f"{quote(table.schema)}.{quote(table.relation + suffix)}"


def published_columns(layout: Layout) -> list[str]:
    table = layout.table
    fields = (table.columns[field] for field in _PUBLISHED_FIELDS)
    return [*table.key, *fields, *table.identity[len(table.key) :]]


def is_entities_name_taken(db: Backend, table: Table) -> bool:
    """By something of the user's. The table then does without that view."""
    view = _live(db, table, ENTITIES)
    if view:  # a restore may have given the gate's view another owner
        return not (view["ours"] or "linkgate._entities" in plain(view["definition"]))
    return bool(
        db.scalar(
            "SELECT true FROM pg_namespace n WHERE nspname = $1::name AND ("
            " EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = $2::name) OR"
            " EXISTS (SELECT FROM pg_type WHERE typnamespace = n.oid AND typname = $2::name))",
            table.schema,
            table.relation + ENTITIES,
        )
    )


def record_whose_name(db: Backend, layout: Layout) -> None:
    """So that the DDL guard can tell the loss of the gate's view from that of the user's."""
    db.query(
        "UPDATE linkgate.guarded_tables SET entities_name_taken = $2"
        " WHERE name = $1 AND entities_name_taken <> $2",
        layout.name,
        bool(layout.table.ends) and is_entities_name_taken(db, layout.table),
    )


def drift(db: Backend, layout: Layout) -> Iterator[Drift]:
    for wanted in _wanted(db, layout):
        yield from _of_view(db, layout, wanted)
    if not layout.table.ends and _has_entities(db, layout.table):
        name = view_name(layout.table, ENTITIES)
        yield Drift(f"view {name} is of a table whose ends are not known", [f"DROP VIEW {name}"])


def close(db: Backend, layout: Layout) -> Iterator[str]:
    """The views stay, for their grants and dependants, but use no column and are unreadable."""
    for suffix in suffixes(db, layout.table):
        if view := _live(db, layout.table, suffix):
            nulls = (f"NULL::{type} AS {quote(name)}" for name, type in _columns(db, view["oid"]))
            yield (
                f"CREATE OR REPLACE VIEW {view_name(layout.table, suffix)} WITH (security_barrier)"
                f" AS SELECT {', '.join(nulls)}"
                f" WHERE linkgate._refuse_detached({literal(layout.table.name)})"
            )


def drop(db: Backend, table: Table) -> list[str]:
    return [f"DROP VIEW IF EXISTS {view_name(table, suffix)}" for suffix in suffixes(db, table)]


def _has_entities(db: Backend, table: Table) -> bool:
    return bool(_live(db, table, ENTITIES)) and not is_entities_name_taken(db, table)


def suffixes(db: Backend, table: Table) -> list[str]:
    return [ENTITIES, PUBLISHED] if _has_entities(db, table) else [PUBLISHED]


def _wanted(db: Backend, layout: Layout) -> Iterator[_View]:
    columns, types = published_columns(layout), dict(_columns(db, layout.oid))
    published = templates.published(db, layout, columns)
    yield _View(
        PUBLISHED,
        [(name, types[name]) for name in columns],
        published,
        "The links that passed the gate, with the scores they earned.",
    )
    taken = db.scalar(
        "SELECT entities_name_taken FROM linkgate.guarded_tables WHERE name = $1", layout.name
    )
    if taken is None:  # it is being guarded now
        taken = is_entities_name_taken(db, layout.table)
    if layout.table.ends and not taken:
        yield _View(
            ENTITIES,
            [(name, _TEXT) for name in ("entity_id", "record", "dataset")],
            templates.entities(db, layout, published),
            "Each published record, with the entity that its links connect it to.",
        )


def _of_view(db: Backend, layout: Layout, wanted: _View) -> Iterator[Drift]:
    name, view = view_name(layout.table, wanted.suffix), _live(db, layout.table, wanted.suffix)
    if (
        view
        and view["ours"]
        and view["intact"]
        and set(READERS) <= set(view["readers"])
        and _unqualified(layout, view["definition"]) == _unqualified(layout, wanted.query)
    ):
        return
    columns = _columns(db, view["oid"]) if view else []
    fits = not view or wanted.columns[: len(columns)] == columns
    repair = [
        *([] if fits else [f"DROP VIEW {name}"]),
        # A restore may have given it another owner, whose rules would now run as the publisher.
        *(_without_rules(db, name, view) if view and fits and not view["ours"] else []),
        f"CREATE OR REPLACE VIEW {name} WITH (security_barrier = true) AS {wanted.query}",
        f"ALTER VIEW {name} OWNER TO linkgate_publisher",
        f"COMMENT ON VIEW {name} IS {literal(wanted.comment)}",
        f"GRANT SELECT ON {name} TO {', '.join(READERS)}",
        *(_grants(db, name, view, wanted) if view and not fits else []),
    ]
    yield Drift(f"view {name} is missing, changed or closed to its readers", repair)


def _unqualified(layout: Layout, query: str) -> str:
    """PostgreSQL 15 names each column's table, and later versions only where there are several."""
    return re.sub(
        rf"(?:{re.escape(plain(layout.table.relation))}|published|link)\.", "", plain(query)
    )


def _without_rules(db: Backend, name: str, view: Row) -> Iterator[str]:
    for row in db.query(
        "SELECT 'RULE ' || quote_ident(rulename) AS object FROM pg_rewrite"
        " WHERE ev_class = $1::oid AND rulename <> '_RETURN'"
        " UNION ALL SELECT 'TRIGGER ' || quote_ident(tgname) FROM pg_trigger"
        " WHERE tgrelid = $1::oid",
        view["oid"],
    ):
        yield f"DROP {row['object']} ON {name}"


def _grants(db: Backend, name: str, view: Row, wanted: _View) -> Iterator[str]:
    """Gives the readers of a view that is made anew what they had."""
    for row in db.query(
        """SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
                  name, is_grantable
           FROM (
               SELECT relacl, NULL FROM pg_class WHERE oid = $1::oid
               UNION ALL SELECT attacl, attname::text FROM pg_attribute
               WHERE attrelid = $1::oid AND attname = ANY ($2)
           ) AS object (acl, name), aclexplode(acl) WHERE privilege_type = 'SELECT'""",
        view["oid"],
        [column for column, _ in wanted.columns],
    ):
        column = f"({quote(row['name'])}) " if row["name"] else ""
        option = " WITH GRANT OPTION" if row["is_grantable"] else ""
        yield f"GRANT SELECT {column}ON {name} TO {row['role']}{option}"


def _live(db: Backend, table: Table, suffix: str) -> Row | None:
    rows = db.query(
        """SELECT pg_class.oid::int8, pg_get_viewdef(pg_class.oid) AS definition,
                  relowner = 'linkgate_publisher'::regrole AS ours,
                  reloptions = '{security_barrier=true}' AS intact,
                  ARRAY(SELECT grantee::regrole::text
                        FROM aclexplode(relacl) WHERE privilege_type = 'SELECT') AS readers
           FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
           WHERE nspname = $1::name AND relname = $2::name AND relkind = 'v'""",
        table.schema,
        table.relation + suffix,
    )
    return rows[0] if rows else None


def _columns(db: Backend, relation: int) -> list[tuple[str, str]]:
    rows = db.query(
        "SELECT attname::text, concat(format_type(atttypid, atttypmod),"
        " ' COLLATE ' || nullif(attcollation, 0)::regcollation) AS type"
        " FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 ORDER BY attnum",
        relation,
    )
    return [(row["attname"], row["type"]) for row in rows]
