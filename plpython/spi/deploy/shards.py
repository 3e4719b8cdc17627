"""Keeps a shard to its own links. One written elsewhere would start again with no history."""

from typing import Any

from ...rules.link_keys import literal, quote
from ...rules.shards import HASHABLE, belongs_sql, route_table
from .. import policies
from ..backend import Backend
from ..errors import BAD_ARGUMENT, CANNOT_GUARD, GateError, required
from ..layout import Layout


def become(db: Backend, name: str | None, remainder: str, modulus: str) -> dict[str, Any]:
    from .guarding import repair

    wanted = {
        "name": required(name, "shard's name"),
        "remainder": int(remainder),
        "modulus": int(modulus),
    }
    policies.lock(db)
    db.query(
        "INSERT INTO linkgate.shard VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", *wanted.values()
    )
    found = db.query("SELECT name, remainder, modulus FROM linkgate.shard")[0]
    if found != wanted:
        raise GateError(
            BAD_ARGUMENT,
            "this database is already shard {name}, remainder {remainder} of {modulus}".format(
                **found
            ),
            "Correct the list of shards. Links cannot move between shards and keep their history.",
        )
    deployed = policies.latest(db)
    for table in deployed.policy.tables.values() if deployed else ():
        repair(db, table)
    return found


def row_triggers(layout: Layout) -> dict[str, str]:
    """Its name sorts before the judge's, so a stray claim is neither audited nor staged here."""
    if layout.shard is None:
        return {}
    return {
        "home": f"BEFORE INSERT ON {{}} FOR EACH ROW WHEN (NOT {_belongs(layout, 'NEW')})"
        f" EXECUTE FUNCTION linkgate._wrong_shard({literal(layout.name)})"
    }


def prepare(db: Backend, layout: Layout) -> None:
    """Creates what the trigger needs, unless the table holds another shard's links."""
    route = route_table(layout.name)
    if layout.shard is None or db.scalar("SELECT to_regclass($1)", route):
        return
    for column in layout.key_columns:
        if column.type not in HASHABLE:
            raise GateError(
                CANNOT_GUARD,
                f"{layout.name} cannot be sharded by {column.name}, which is {column.declared}",
                f"Servers may hash that type differently. Use one of {', '.join(HASHABLE)}.",
            )
    key = ", ".join(map(quote, layout.table.key))
    columns = ", ".join(f"{quote(c.name)} {c.base_type}" for c in layout.key_columns)
    db.as_superuser(
        lambda: db.plpy.execute(
            f"LOCK TABLE {layout.sql_name} IN SHARE ROW EXCLUSIVE MODE;"
            f" CREATE TABLE {route} ({columns}, PRIMARY KEY ({key})) PARTITION BY HASH ({key});"
            f" ALTER TABLE {route} OWNER TO linkgate_owner;"
            f" GRANT SELECT ON {route} TO linkgate_auditor, linkgate_admin;"
            f" GRANT USAGE ON SCHEMA {quote(layout.table.schema)} TO linkgate_proxy;"
            f" GRANT SELECT ON {layout.sql_name} TO linkgate_proxy"
        )
    )
    select = (
        f"SELECT {layout.key_sql('link')} AS key FROM {layout.sql_name} AS link"
        f" WHERE NOT {_belongs(layout, 'link')} LIMIT 1"
    )
    if strays := db.as_proxy(lambda: db.query_once(select)):
        raise GateError(
            CANNOT_GUARD,
            f"{layout.name} holds links of another shard, such as {strays[0]['key']}",
            "Start from empty tables, and fill them with `linkgate load --shards`.",
        )


def _belongs(layout: Layout, row: str) -> str:
    assert layout.shard
    key = (f"{row}.{quote(name)}" for name in layout.table.key)
    return belongs_sql(layout.name, layout.shard["modulus"], layout.shard["remainder"], key)
