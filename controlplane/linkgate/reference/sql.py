"""Prints docs/reference/sql.md from the catalogue of a fresh install."""

from linkgate.database import Connection, connect
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server

_INTRODUCTION = """\
# SQL reference

<!-- Generated: python -m linkgate.reference.sql > docs/reference/sql.md -->

The public objects of schema `linkgate`. Those not listed here are private and may change. Roles
are given without their `linkgate_` prefix. See also the [SQLSTATEs](errors.md) and the
[lineage format](lineage.md). In psql, `\\d+` describes each view's columns.
"""
_ROLES = """
    CASE WHEN {check}('public', oid, '{right}') THEN 'anyone' ELSE (
        SELECT string_agg(role, ', ') FROM unnest('{{admin,reviewer,auditor}}'::text[]) AS role
        WHERE {check}('linkgate_' || role, oid, '{right}')) END"""
_FUNCTIONS = f"""
    SELECT CASE prokind WHEN 'p' THEN 'CALL ' ELSE '' END || proname
           || '(' || regexp_replace(pg_get_function_arguments(oid), '::[a-z ]+', '', 'g') || ')',
           coalesce(pg_get_function_result(oid), ''),
           {_ROLES.format(check="has_function_privilege", right="EXECUTE")},
           obj_description(oid, 'pg_proc')
    FROM pg_proc
    WHERE pronamespace = 'linkgate'::regnamespace AND NOT starts_with(proname, '_')
    ORDER BY proname"""
_RELATIONS = f"""
    SELECT relname,
           {_ROLES.format(check="has_table_privilege", right="SELECT")},
           obj_description(oid, 'pg_class'),
           (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = oid AND attnum > 0)
    FROM pg_class
    WHERE relnamespace = 'linkgate'::regnamespace AND NOT starts_with(relname, '_')
      AND (relkind = 'v' OR relname IN ('lineage', 'confidence_audit', 'seals'))
    ORDER BY relname"""


def _table(connection: Connection, query: str, *headers: str) -> str:
    rows = [(f"`{name}`", *rest) for name, *rest in connection.execute(query)]
    lines = [headers, ("---",) * len(headers), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def page(connection: Connection) -> str:
    functions = _table(connection, _FUNCTIONS, "Function", "Returns", "For", "Does")
    relations = _table(connection, _RELATIONS, "Name", "For", "Holds", "Columns")
    return f"{_INTRODUCTION}\n## Functions\n\n{functions}\n\n## Views and tables\n\n{relations}\n"


if __name__ == "__main__":
    with temporary_server() as server, connect(server.dsn()) as database:
        install(database)
        print(page(database), end="")
