"""Creates and guards the tables of `install --starter`."""

import json
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass

from psycopg import sql

from linkgate.database import Connection, scalar
from linkgate.database.tables import ever_guarded
from linkgate.lifecycle import scripts
from linkgate.plpython.rules.names import split_table_name
from linkgate.policy.file import starter_policy


@dataclass(frozen=True)
class Starter:
    added: list[str]
    left_out: list[str]  # a policy has removed them


def starter_sql(tables: Iterable[str] | None = None) -> str:
    """The script that creates these starter tables, or all of them."""
    tables = tables or tomllib.loads(starter_policy())["tables"]
    names = ", ".join(sql.quote(split_table_name(each)[1]) for each in tables)
    return scripts.script("starter.sql").text.replace("@tables@", names)


def add_starter(connection: Connection) -> Starter:
    """Each table is added once. What became of it since was somebody's decision, or is drift."""
    source: str | None = starter_policy()
    document = tomllib.loads(starter_policy())
    current = scalar(connection, "SELECT document FROM linkgate.policies ORDER BY version DESC")
    known = ever_guarded(connection)
    new = {name: table for name, table in document["tables"].items() if name not in known}
    left_out = [t for t in document["tables"] if t in known and t not in current["tables"]]
    if new:
        connection.execute(starter_sql(new).encode())
        if current is not None:
            document, source = current | {"tables": new | current["tables"]}, None
        connection.execute(
            "SELECT linkgate.deploy_policy(%s, 'Guard the starter tables', source => %s)",
            [json.dumps(document), source],
        )
    return Starter(list(new), left_out)
