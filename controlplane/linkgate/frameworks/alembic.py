"""Keeps Alembic's autogenerate from dropping what linkgate added to a database."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Table, text

from linkgate.plpython.rules.policy import GATE_FIELDS

_ADDED_FIELDS = (*GATE_FIELDS, "matcher", "context")
_GUARDED_SQL = """
    SELECT min(tgrelid::int8) FROM pg_trigger
    WHERE tgrelid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))
      AND starts_with(tgname, '~linkgate_')"""
_COLUMNS_SQL = "SELECT * FROM jsonb_each_text(linkgate.describe(CAST(:oid AS oid)) -> 'columns')"


def leave_gate_alone(connection: Connection) -> Callable[[Any, Any, str, bool, Any], bool]:
    """An `include_object` for `context.configure`. What the models map is compared as ever."""

    # Only autogenerate asks. A query made sooner would begin a transaction that nobody commits.
    def guarded(table: Table) -> int | None:
        oid = connection.scalar(text(_GUARDED_SQL), {"schema": table.schema, "name": table.name})
        return oid and int(oid)

    def is_added(table: Table, name: str) -> bool:
        oid = guarded(table)
        columns = connection.execute(text(_COLUMNS_SQL), {"oid": oid}) if oid else ()
        return any(column == name and field in _ADDED_FIELDS for field, column in columns)

    def include_object(item: Any, name: Any, kind: str, reflected: bool, model: Any) -> bool:
        if not reflected or model is not None:
            return True
        if kind == "table":
            return item.schema != "linkgate" and not guarded(item)
        if kind == "index":
            return not name.startswith(("~linkgate_", "linkgate_"))
        return kind != "column" or not is_added(item.table, name)

    return include_object
