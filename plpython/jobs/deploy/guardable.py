"""Whether a table can be guarded, and the statement that would fix each obstacle."""

from collections.abc import Iterator

from ...pg.backend import Backend
from ...pg.errors import CANNOT_GUARD, GateError
from ...rules.claims import TIERS
from ...rules.link_keys import INTEGERS, literal, quote
from ...rules.names import INTERNAL_ROLES, PUBLISHED
from ...rules.policy import GATE_FIELDS
from ...store.layout import Column, Layout

_WORDS = ("text", "varchar", "enum")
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
# A null in either would make every row that is there already fail its adoption.
_DEFAULTS = {"last_reviewed": " DEFAULT now()", "requires_review": " DEFAULT false"}
BOOKKEEPING = ("link_version", "link_hold", "link_legacy", "link_stamp")
TRIGGER_PREFIX = "~linkgate_"  # triggers fire in name order, and ~ sorts after every letter

TREE_SQL = "SELECT $1::oid AS relid UNION SELECT relid FROM pg_partition_tree($1::oid)"


def require_guardable(db: Backend, layout: Layout, again: bool = False) -> None:
    problems = obstacles(db, layout, again)
    if problems:
        raise GateError(
            CANNOT_GUARD,
            f"{layout.table.name} cannot be guarded as it is",
            "Make those changes with the table detached, or map renamed columns in the policy."
            if again
            else "Make those changes, or map other columns in the policy, and deploy again.",
            "\n".join(problems),
        )


def obstacles(db: Backend, layout: Layout, again: bool = False) -> list[str]:
    """`again` is for a table that has been guarded, and so must have the gate's columns."""
    return [
        *_of_relations(db, layout),
        *_of_identity(db, layout),
        *_of_symmetry(db, layout),
        *_of_key(db, layout),
        *_of_fields(db, layout, again),
    ]


def protected_columns(layout: Layout) -> list[str]:
    return [*layout.table.identity, *(layout.table.columns[field] for field in FIELD_TYPES)]


def key_indexes(db: Backend, layout: Layout) -> list[str]:
    rows = db.query(
        """SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid, LATERAL (
               SELECT array_agg(attname::text) AS names FROM pg_attribute
               WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
           ) AS columns
           WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indimmediate
             AND indpred IS NULL AND indexprs IS NULL AND names @> $2 AND names <@ $2""",
        layout.oid,
        list(layout.table.key),
    )
    return [row["relname"] for row in rows]


def type_facts(db: Backend, layout: Layout) -> list[str]:
    """What users' types beneath the protected columns must keep, or stored values would change."""
    facts: list[str] = db.scalar(
        """WITH RECURSIVE used (type) AS (
               SELECT atttypid FROM pg_attribute WHERE attrelid = $1::oid AND attname = ANY ($2)
               UNION
               SELECT part FROM used JOIN pg_type ON oid = type, unnest(
                   ARRAY[typbasetype, typelem]
                   || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)
                   || ARRAY(SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid))
               ) AS part
           )
           SELECT ARRAY(
               SELECT format('type %s.%s has %s', nspname, typname, fact)
               FROM used JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = typnamespace,
               LATERAL (
                   SELECT 'its name'
                   UNION ALL SELECT 'label ' || enumlabel FROM pg_enum WHERE enumtypid = type
                   UNION ALL SELECT 'attributes ' || string_agg(attname, ', ' ORDER BY attnum)
                   FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
               ) AS facts (fact)
               WHERE nspname <> 'pg_catalog' AND fact IS NOT NULL ORDER BY 1)""",
        layout.oid,
        protected_columns(layout),
    )
    return facts


def _of_relations(db: Backend, layout: Layout) -> Iterator[str]:
    if not layout.table.name.isprintable() or len(layout.table.relation.encode()) > 63 - len(
        PUBLISHED
    ):
        yield (
            "Its name must be printable and leave room for _published: "
            f"ALTER TABLE {layout.table.name} RENAME TO a_shorter_name;"
        )
    if layout.table.schema in ("linkgate", "pg_catalog", "information_schema"):
        yield f"It is in a system schema: ALTER TABLE {layout.table.name} SET SCHEMA public;"
    for row in db.query(
        "SELECT oid::regclass::text AS name, relkind, relpersistence, reloftype <> 0 AS typed,"
        " pg_get_userbyid(relowner)::text AS owner,"
        " EXISTS (SELECT FROM pg_inherits WHERE inhrelid = oid AND inhdetachpending) AS leaving"
        f" FROM pg_class WHERE oid IN ({TREE_SQL})",
        layout.oid,
    ):
        if row["relkind"] not in "rp":
            yield f"{row['name']} is not an ordinary table. Guard the table that holds its rows."
        elif row["relpersistence"] != "p":
            yield f"A crash would empty {row['name']}: ALTER TABLE {row['name']} SET LOGGED;"
        elif row["typed"]:
            yield f"A typed table takes no new columns: ALTER TABLE {row['name']} NOT OF;"
        elif row["owner"] in INTERNAL_ROLES:
            yield f"Its code would run as the gate: ALTER TABLE {row['name']} OWNER TO another;"
        elif row["leaving"]:
            yield f"{row['name']} is half detached: finish with DETACH PARTITION ... FINALIZE."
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
        "SELECT quote_ident(tgname) AS name, quote_ident('z' || tgname) AS earlier,"
        " tgrelid::regclass::text AS relation FROM pg_trigger"
        f" WHERE tgrelid IN ({TREE_SQL}) AND tgtype & 3 = 3 AND tgparentid = 0"
        " AND tgname > $2::name AND NOT starts_with(tgname, $2)",
        layout.oid,
        TRIGGER_PREFIX,
    ):
        yield (
            f"Trigger {row['name']} would change rows after the gate: "
            f"ALTER TRIGGER {row['name']} ON {row['relation']} RENAME TO {row['earlier']};"
        )


def _of_identity(db: Backend, layout: Layout) -> Iterator[str]:
    alter = f"ALTER TABLE {layout.table.name}"
    kinds = {
        name: "key" if name in layout.table.key else "dataset" for name in layout.table.identity
    }
    for name, kind in kinds.items():
        column, what = layout.columns.get(name), f"{kind.capitalize()} column {name}"
        if column is None:
            yield f"{what} is missing: {alter} ADD COLUMN {quote(name)} text NOT NULL;"
        elif column.generated:
            yield (
                f"Triggers cannot see generated {kind} column {name}: "
                f"{alter} ALTER COLUMN {quote(name)} DROP EXPRESSION;"
            )
        elif not column.not_null:
            yield f"{what} allows nulls: {alter} ALTER COLUMN {quote(name)} SET NOT NULL;"
    for row in db.query(
        "SELECT attname FROM pg_attribute JOIN pg_collation ON oid = attcollation"
        " WHERE attrelid = $1::oid AND attname = ANY ($2) AND NOT collisdeterministic",
        layout.oid,
        list(kinds),
    ):
        name = row["attname"]
        yield (
            f"Under its collation {kinds[name]} column {name} has many spellings of one key: "
            f'{alter} ALTER COLUMN {quote(name)} TYPE text COLLATE "default";'
        )


def _of_symmetry(db: Backend, layout: Layout) -> Iterator[str]:
    table = layout.table
    if not table.symmetric:
        return
    if db.scalar("SELECT relkind = 'p' FROM pg_class WHERE oid = $1::oid", layout.oid):
        yield (
            "It is partitioned, and a reversed pair could lie in another partition than its link. "
            "Turn symmetric off, or use a table without partitions."
        )
    for names in [*zip(*table.ends, strict=True), *filter(None, [table.dataset_columns])]:
        one, other = map(layout.columns.get, names)
        if one and other and _family(one) != _family(other):
            yield (
                f"symmetric needs ends of matching types, but {one.name} is {one.declared} and "
                f"{other.name} is {other.declared}: ALTER TABLE {layout.table.name} ALTER COLUMN "
                f"{quote(other.name)} TYPE {one.declared} "
                f"USING {quote(other.name)}::text::{one.declared};"
            )


def _family(column: Column) -> str:
    """Integers match each other, so that the ends can be widened one at a time."""
    if column.type in INTEGERS:
        return "integer"
    return "text" if column.type in ("text", "varchar") else column.base_type


def _of_key(db: Backend, layout: Layout) -> Iterator[str]:
    alter, key = f"ALTER TABLE {layout.table.name}", layout.table.key
    columns = ", ".join(map(quote, key))
    for row in db.query(
        """SELECT quote_ident(conname) AS name, contype FROM pg_constraint, LATERAL (
               SELECT array_agg(attname::text) AS names FROM pg_attribute
               WHERE attrelid = conrelid AND attnum = ANY (conkey)
           ) AS columns
           WHERE conrelid = $1::oid AND contype IN ('p', 'u') AND condeferrable
             AND names @> $2 AND names <@ $2""",
        layout.oid,
        list(key),
    ):
        kind = "PRIMARY KEY" if row["contype"] == "p" else "UNIQUE"
        yield (
            f"An upsert cannot use a deferrable key: {alter} DROP CONSTRAINT {row['name']}, "
            f"ADD CONSTRAINT {row['name']} {kind} ({columns});"
        )
        return
    for row in db.query(
        "SELECT DISTINCT attname FROM pg_partitioned_table"
        " JOIN pg_attribute ON attrelid = partrelid AND attnum = ANY (partattrs::int2[])"
        f" WHERE partrelid IN ({TREE_SQL}) AND attname <> ALL ($2)",
        layout.oid,
        list(key),
    ):
        yield f"No key is unique without partition column {row['attname']}. Add it to the key."
        return
    if not key_indexes(db, layout):
        yield f"The key is not unique: {alter} ADD UNIQUE ({columns});"


def _of_fields(db: Backend, layout: Layout, again: bool) -> Iterator[str]:
    for field, (wanted, allowed) in FIELD_TYPES.items():
        name = layout.table.columns[field]
        column = layout.columns.get(name)
        alter = f"ALTER TABLE {layout.table.name} ALTER COLUMN {quote(name)}"
        if column is None:
            added = field in GATE_FIELDS or (name == field and field in ("matcher", "context"))
            if again or not added:
                yield (
                    f"Column {name} is missing: "
                    f"ALTER TABLE {layout.table.name} ADD COLUMN {quote(name)} {wanted}"
                    f"{_DEFAULTS.get(field, '')};"
                )
        elif column.generated:
            yield f"Triggers cannot see generated column {name}: {alter} DROP EXPRESSION;"
        elif column.type not in allowed:
            using = _conversion(quote(name), column.type, wanted)
            if column.default:  # USING does not convert it
                alter += f" DROP DEFAULT, ALTER COLUMN {quote(name)}"
            yield f"Column {name} is {column.declared}: {alter} TYPE {wanted} USING {using};"
        elif field in GATE_FIELDS and column.not_null:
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
        # Of the two wrong guesses, only this one can be undone.
        return f"floor(100 * {column}::numeric) /* if it runs up to 100, leave out the 100 */"
    if type.startswith("_") and wanted == "jsonb":
        return f"to_jsonb({column})"
    return f"{column}::text::{wanted}"
