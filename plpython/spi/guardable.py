"""Whether a table can be guarded, and the statement that would fix each obstacle."""

from collections.abc import Iterator

from ..rules.claims import TIERS
from ..rules.link_keys import INTEGERS, literal, quote
from .backend import Backend
from .errors import CANNOT_GUARD, GateError
from .layout import Layout

_WORDS = ("text", "varchar", "enum")
_TEXT = ("text", "varchar")
# For each field, the type that a new column gets and the types that an existing one may have.
FIELD_TYPES = {
    "confidence_score": ("integer", INTEGERS),
    "confidence_tier": ("text", _WORDS),
    "evidence": ("jsonb", ("jsonb", "json")),
    "match_method": ("text", _WORDS),
    "last_reviewed": ("timestamptz", ("timestamptz",)),
    "requires_review": ("boolean", ("bool",)),
    "matcher": ("text", _WORDS),
    "context": ("text", _WORDS),
    "claimed_score": ("smallint", INTEGERS),
    "claimed_tier": ("text", ("text",)),
    "evidence_level": ("text", ("text",)),
    "link_version": ("integer", ("int4", "int8")),
    "link_hold": ("bigint", ("int8",)),
    "link_legacy": ("boolean", ("bool",)),
    "link_stamp": ("text", ("text",)),
}
BOOKKEEPING = ("link_version", "link_hold", "link_legacy", "link_stamp")
GATE_OWNED = ("claimed_score", "claimed_tier", "evidence_level", *BOOKKEEPING)
TRIGGER_PREFIX = "~linkgate_"  # triggers fire in name order, and ~ sorts after every letter

TREE_SQL = "SELECT $1::oid AS relid UNION SELECT relid FROM pg_partition_tree($1::oid)"


def require_guardable(db: Backend, layout: Layout) -> None:
    problems = obstacles(db, layout)
    if problems:
        raise GateError(
            CANNOT_GUARD,
            f"{layout.name} cannot be guarded as it is",
            "Make those changes, or map other columns in the policy, and deploy again.",
            "\n".join(problems),
        )


def obstacles(db: Backend, layout: Layout) -> list[str]:
    return [*_of_relations(db, layout), *_of_key(db, layout), *_of_fields(db, layout)]


def _of_relations(db: Backend, layout: Layout) -> Iterator[str]:
    if not layout.name.isprintable() or len(layout.table.relation.encode()) > 63 - len(
        "_published"
    ):
        yield (
            "Its name must be printable and leave room for _published: "
            f"ALTER TABLE {layout.name} RENAME TO a_shorter_name;"
        )
    if layout.table.schema in ("linkgate", "pg_catalog", "information_schema"):
        yield f"It is in a system schema: ALTER TABLE {layout.name} SET SCHEMA public;"
    for row in db.query(
        "SELECT oid::regclass::text AS name, relkind, relpersistence, reloftype <> 0 AS typed"
        f" FROM pg_class WHERE oid IN ({TREE_SQL})",
        layout.oid,
    ):
        if row["relkind"] not in "rp":
            yield f"{row['name']} is not an ordinary table. Guard the table that holds its rows."
        elif row["relpersistence"] != "p":
            yield f"A crash would empty {row['name']}: ALTER TABLE {row['name']} SET LOGGED;"
        elif row["typed"]:
            yield f"A typed table takes no new columns: ALTER TABLE {row['name']} NOT OF;"
    # Statement triggers fire only on the table that a statement names.
    for row in db.query(
        "SELECT inhrelid::regclass::text AS child, inhparent::regclass::text AS parent,"
        " relispartition FROM pg_inherits JOIN pg_class ON oid = inhrelid"
        " WHERE inhrelid = $1::oid OR (inhparent = $1::oid AND NOT relispartition)",
        layout.oid,
    ):
        child, parent = row["child"], row["parent"]
        if row["relispartition"]:
            yield (
                f"It is a partition. Guard {parent}, or: "
                f"ALTER TABLE {parent} DETACH PARTITION {child};"
            )
        else:
            yield f"Inheritance goes round triggers: ALTER TABLE {child} NO INHERIT {parent};"
    for row in db.query(
        "SELECT quote_ident(tgname) AS name, tgrelid::regclass::text AS relation FROM pg_trigger"
        f" WHERE tgrelid IN ({TREE_SQL}) AND tgtype & 3 = 3 AND tgparentid = 0"
        " AND tgname > $2::name AND NOT starts_with(tgname, $2)",
        layout.oid,
        TRIGGER_PREFIX,
    ):
        yield (
            f"Trigger {row['name']} would change rows after the gate: "
            f"ALTER TRIGGER {row['name']} ON {row['relation']} RENAME TO an_earlier_name;"
        )


def _of_key(db: Backend, layout: Layout) -> Iterator[str]:
    alter, key = f"ALTER TABLE {layout.name}", layout.table.key
    for name in key:
        column = layout.columns.get(name)
        if column is None:
            yield f"Key column {name} is missing: {alter} ADD COLUMN {quote(name)} text NOT NULL;"
        elif column.generated:
            yield (
                f"Triggers cannot see generated key column {name}: "
                f"{alter} ALTER COLUMN {quote(name)} DROP EXPRESSION;"
            )
        elif not column.not_null:
            yield f"Key column {name} allows nulls: {alter} ALTER COLUMN {quote(name)} SET NOT NULL;"
    for row in db.query(
        "SELECT attname FROM pg_attribute JOIN pg_collation ON oid = attcollation"
        " WHERE attrelid = $1::oid AND attname = ANY ($2) AND NOT collisdeterministic",
        layout.oid,
        list(key),
    ):
        yield (
            f"Under its collation key column {row['attname']} has many spellings of one key: "
            f'{alter} ALTER COLUMN {quote(row["attname"])} TYPE text COLLATE "default";'
        )
    if not db.scalar(
        """SELECT true FROM pg_index, LATERAL (
               SELECT array_agg(attname::text) AS names FROM pg_attribute
               WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
           ) AS columns
           WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indimmediate
             AND indpred IS NULL AND indexprs IS NULL AND names @> $2 AND names <@ $2""",
        layout.oid,
        list(key),
    ):
        yield f"The key is not unique: {alter} ADD UNIQUE ({', '.join(map(quote, key))});"


def _of_fields(db: Backend, layout: Layout) -> Iterator[str]:
    for field, (wanted, allowed) in FIELD_TYPES.items():
        name = layout.table.columns[field]
        column = layout.columns.get(name)
        alter = f"ALTER TABLE {layout.name} ALTER COLUMN {quote(name)}"
        if column is None:
            if field not in GATE_OWNED and not (name == field and field in ("matcher", "context")):
                yield (
                    f"Column {name} is missing: "
                    f"ALTER TABLE {layout.name} ADD COLUMN {quote(name)} {wanted};"
                )
        elif column.generated:
            yield f"Triggers cannot see generated column {name}: {alter} DROP EXPRESSION;"
        elif column.type not in allowed:
            using = _conversion(quote(name), column.type, wanted)
            yield f"Column {name} is {column.declared}: {alter} TYPE {wanted} USING {using};"
        elif field in GATE_OWNED and column.not_null:
            yield f"The gate owns column {name} and needs nulls there: {alter} DROP NOT NULL;"
        elif field == "confidence_tier" and column.type == "enum":
            labels = db.scalar(
                "SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = ("
                " SELECT oid FROM pg_type"
                " WHERE format('%s.%I', typnamespace::regnamespace, typname) = $1))",
                column.base_type,
            )
            for tier in TIERS:
                if tier not in labels:
                    yield (
                        f"Column {name} cannot hold {tier}: "
                        f"ALTER TYPE {column.base_type} ADD VALUE {literal(tier)[1:]};"
                    )


def _conversion(column: str, type: str, wanted: str) -> str:
    if type == "timestamp":
        return f"{column} AT TIME ZONE 'UTC'"
    if wanted == "integer" and type in ("float4", "float8", "numeric"):
        return f"floor({column}::numeric) /* if it runs from 0 to 1, times 100 first */"
    return f"{column}::text::{wanted}"
