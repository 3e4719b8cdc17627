"""The DDL that shows the shards as one table, on a server that needs only postgres_fdw."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from psycopg.conninfo import conninfo_to_dict

from linkgate.database import Connection, records, scalar
from linkgate.database.transactions import with_lock_retries
from linkgate.errors import Refused
from linkgate.plpython.rules.link_keys import literal, quote
from linkgate.plpython.rules.policy import Table
from linkgate.policy.versions import read_version
from linkgate.sharding.fleet import Fleet, errors_naming
from linkgate.sharding.shard_list import Shard

BATCH_SIZE = 500
_SCHEMA = "linkgate_shards"
# postgres_fdw sends every column, so a default must be the coordinator's or it is never used.
_COLUMNS_SQL = """
    SELECT attname AS name, format_type(atttypid, atttypmod) AS type, atttypmod AS modifier,
           pg_get_expr(adbin, adrelid) AS default,
           attidentity <> '' OR attgenerated <> ''
               OR coalesce(pg_get_expr(adbin, adrelid) LIKE 'nextval(%%', false) AS is_the_shards
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


class _Column(NamedTuple):
    name: str
    type: str
    modifier: int  # such as a length or a scale
    default: str | None


@dataclass(frozen=True)
class Coordinator:
    statements: list[str]
    notes: list[str]

    @property
    def script(self) -> str:
        return "".join(f"{statement};\n" for statement in ["BEGIN", *self.statements, "COMMIT"])

    def apply(self, connection: Connection) -> None:
        with_lock_retries(
            connection, lambda: [connection.execute(each.encode()) for each in self.statements]
        )


def server_name(shard: Shard) -> str:
    return f"linkgate_{shard.name}"


def plan(fleet: Fleet) -> Coordinator:
    """Safe to apply again, after a change of tables, columns or addresses."""
    servers = []
    for shard in fleet.shards:
        with errors_naming(shard):
            servers += _server(shard, fleet.connection(shard))
    model = fleet.connection(fleet.shards[0])
    encoding = scalar(model, "SHOW server_encoding")
    statements = [
        _require_encoding(encoding),
        "CREATE EXTENSION IF NOT EXISTS postgres_fdw",
        f"CREATE SCHEMA IF NOT EXISTS {_SCHEMA}",
        *servers,
    ]
    notes = []
    for table in read_version(model).policy.tables.values():
        partitioned = False
        for shard in fleet.shards:
            with errors_naming(shard):
                partitioned |= _is_partitioned(fleet.connection(shard), table)
        if partitioned:
            notes.append(
                f"{table.name} is read-only at the coordinator: it is partitioned on a shard, "
                "where postgres_fdw could update the wrong row."
            )
        statements.append(f"CREATE SCHEMA IF NOT EXISTS {quote(table.schema)}")
        statements += _table(fleet, table, table.relation, writable=not partitioned)
        statements += _table(fleet, table, f"{table.relation}_published", writable=False)
    return Coordinator(statements, notes)


def _require_encoding(encoding: str) -> str:
    return (
        f"DO $$ BEGIN IF current_setting('server_encoding') <> {literal(encoding)} THEN\n"
        f"    RAISE 'the coordinator must use the encoding of the shards, {encoding}';\n"
        "END IF; END $$"
    )


def _server(shard: Shard, connection: Connection) -> list[str]:
    """Only the address. Logins belong in user mappings, one for each of the coordinator's roles."""
    info = connection.info
    given = conninfo_to_dict(shard.dsn)
    defaults = {
        "host": info.host,
        "port": info.port,
        "dbname": info.dbname,
        "sslmode": info.get_parameters().get("sslmode", "prefer"),
        "target_session_attrs": "read-write",
    }
    address = [f"{name} {literal(str(given.get(name) or v))}" for name, v in defaults.items()]
    name = server_name(shard)
    return [
        f"CREATE SERVER IF NOT EXISTS {name} FOREIGN DATA WRAPPER postgres_fdw\n"
        f"    OPTIONS ({', '.join(address)}, batch_size '{BATCH_SIZE}')",
        f"ALTER SERVER {name}\n    OPTIONS ({', '.join(f'SET {each}' for each in address)})",
    ]


def _is_partitioned(connection: Connection, table: Table) -> bool:
    name = f"{quote(table.schema)}.{quote(table.relation)}"
    query = "SELECT relkind = 'p' FROM pg_class WHERE oid = %s::regclass"
    return bool(scalar(connection, query, [name]))


def _columns(connection: Connection, name: str, table: Table) -> list[_Column]:
    with connection.transaction():
        connection.execute("SET LOCAL search_path = pg_catalog")  # so that types are qualified
        columns = records(connection, _COLUMNS_SQL, [name])
    return [
        _Column(
            each["name"],
            each["type"],
            each["modifier"],
            None if each["is_the_shards"] else each["default"],
        )
        for each in columns
        if each["name"] in table.key or not each["is_the_shards"]
    ]


def _drop_outdated(name: str, columns: list[_Column]) -> str:
    """Drops each column that the shards no longer have, or not with that type. None holds data."""
    wanted = ", ".join(
        f"({literal(c.name)}, {literal(c.type)}::regtype, {c.modifier})" for c in columns
    )
    rekeyed = literal(
        f"The key of {name} has changed on the shards. Drop that table and its published twin "
        "from the coordinator, where they hold no rows. Then apply this again, and grant them anew."
    )
    body = f"""DECLARE outdated record; BEGIN
    FOR outdated IN
        SELECT attname, attnum = ANY (partattrs) AS in_key
        FROM pg_attribute JOIN pg_partitioned_table ON partrelid = attrelid
        WHERE attrelid = {literal(name)}::regclass AND attnum > 0 AND NOT attisdropped
          AND (attname::text, atttypid::regtype, atttypmod) NOT IN ({wanted})
    LOOP
        IF outdated.in_key THEN
            RAISE invalid_table_definition USING MESSAGE = {rekeyed};
        END IF;
        EXECUTE format('ALTER TABLE %s DROP COLUMN %I', {literal(name)}, outdated.attname);
    END LOOP; END"""
    return f"DO {literal(body)}"


def _table(fleet: Fleet, table: Table, relation: str, writable: bool) -> Iterator[str]:
    name = f"{quote(table.schema)}.{quote(relation)}"
    columns = _columns(fleet.connection(fleet.shards[0]), name, table)
    for shard in fleet.shards[1:]:
        with errors_naming(shard):
            if set(_columns(fleet.connection(shard), name, table)) != set(columns):
                raise Refused(
                    f"Its {name} differs from that of shard {fleet.shards[0].name}. "
                    "Give the table the same columns on every shard."
                )
    key = ", ".join(map(quote, table.key))
    key_columns = ", ".join(f"{quote(c.name)} {c.type}" for c in columns if c.name in table.key)
    yield f"CREATE TABLE IF NOT EXISTS {name} ({key_columns}) PARTITION BY HASH ({key})"
    yield _drop_outdated(name, columns)
    yield f"ALTER TABLE {name}" + ",".join(
        f"\n    ADD COLUMN IF NOT EXISTS {quote(c.name)} {c.type}"
        for c in columns
        if c.name not in table.key
    )
    yield f"ALTER TABLE {name}" + ",".join(
        f"\n    ALTER {quote(c.name)} {f'SET DEFAULT {c.default}' if c.default else 'DROP DEFAULT'}"
        for c in columns
    )
    stem = (
        f"{relation.encode()[:45].decode(errors='ignore')}_{sha256(name.encode()).hexdigest()[:8]}"
    )
    for shard in fleet.shards:
        yield (
            f"CREATE FOREIGN TABLE IF NOT EXISTS {_SCHEMA}.{quote(f'{stem}_{shard.remainder}')}\n"
            f"    PARTITION OF {name}"
            f" FOR VALUES WITH (MODULUS {shard.modulus}, REMAINDER {shard.remainder})\n"
            f"    SERVER {server_name(shard)} OPTIONS (schema_name {literal(table.schema)},"
            f" table_name {literal(relation)}, updatable '{str(writable).lower()}')"
        )
