"""Keeps a shard to its own links. One written elsewhere would start again with no history."""

from ...pg.backend import Backend
from ...pg.errors import CANNOT_GUARD, GateError
from ...rules.link_keys import quote
from ...rules.policy import Table
from ...rules.shards import HASHABLE, belongs_sql, route_table
from ...store.layout import Layout


def require_rivals_together(db: Backend, table: Table) -> None:
    """A link's shard follows from its whole key, and no shard sees what another holds."""
    if not (table.limited_ends or table.symmetric):
        return
    if db.scalar("SELECT modulus > 1 FROM linkgate.shard"):
        setting, others = f'cardinality = "{table.cardinality}"', "two links of one record"
        if not table.limited_ends:
            setting, others = "symmetric = true", "a link and its reversed pair"
        raise GateError(
            CANNOT_GUARD,
            f"{table.name} cannot have {setting} on a shard",
            "Take that key out of the policy, or keep the table in one database.",
            f"Links are shared out by their whole key, so {others} could lie on different shards, "
            "and neither gate would see the other.",
        )


def prepare(db: Backend, layout: Layout) -> None:
    """Creates what the trigger needs, unless the table holds another shard's links."""
    route = route_table(layout.table.name)
    if layout.shard is None or db.scalar("SELECT to_regclass($1)", route):
        return
    for column in layout.key_columns:
        if column.type not in HASHABLE:
            raise GateError(
                CANNOT_GUARD,
                f"{layout.table.name} cannot be sharded by {column.name}, "
                f"which is {column.declared}",
                f"Servers may hash that type differently. Use one of {', '.join(HASHABLE)}.",
            )
    key = ", ".join(map(quote, layout.table.key))
    columns = ", ".join(f"{quote(c.name)} {c.base_type}" for c in layout.key_columns)
    db.as_superuser(
        lambda: db.plpy.execute(
            f"LOCK TABLE {layout.sql_name} IN SHARE ROW EXCLUSIVE MODE;"
            f" CREATE TABLE {route} ({columns}, PRIMARY KEY ({key})) PARTITION BY HASH ({key});"
            f" ALTER TABLE {route} OWNER TO linkgate_owner;"
            f" GRANT SELECT ON {route} TO linkgate_auditor, linkgate_admin"
        )
    )
    select = (
        f"SELECT {layout.key_sql('link')} AS key FROM {layout.sql_name} AS link"
        f" WHERE NOT {belongs(layout, 'link')} LIMIT 1"
    )
    if strays := layout.as_owner(db, lambda: db.query_once(select)):
        raise GateError(
            CANNOT_GUARD,
            f"{layout.table.name} holds links of another shard, such as {strays[0]['key']}",
            "Start from empty tables, and fill them with `linkgate load --shards`.",
        )


def belongs(layout: Layout, row: str) -> str:
    assert layout.shard
    key = (f"{row}.{quote(name)}" for name in layout.table.key)
    return belongs_sql(layout.table.name, layout.shard["modulus"], layout.shard["remainder"], key)
