"""Drops objects of linkgate's without losing anything that a user has built on them."""

from collections.abc import Iterable
from typing import NamedTuple

from psycopg import errors

from linkgate.database import Connection, scalar
from linkgate.errors import Refused

_DEPENDENCIES_SQL = """
    SELECT classid, objid, objsubid FROM pg_depend,
         pg_identify_object_as_address(classid, objid, objsubid) AS dependant
    WHERE deptype = 'n' AND dependant.object_names[1] !~ '^linkgate($|[.])'
      AND (classid <> 'pg_trigger'::regclass OR dependant.object_names[3] !~ '^~linkgate_')
      AND (refclassid, refobjid) IN (
          SELECT 'pg_proc'::regclass, oid FROM pg_proc
          WHERE pronamespace = to_regnamespace('linkgate')
          UNION ALL
          SELECT class, id FROM pg_class JOIN pg_type ON pg_type.oid = reltype, LATERAL (VALUES
              ('pg_class'::regclass, pg_class.oid), ('pg_type', reltype), ('pg_type', typarray)
          ) AS part (class, id) WHERE relnamespace = to_regnamespace('linkgate'))"""
_DEPENDANTS_SQL = f"""
    SELECT pg_describe_object(classid, objid, objsubid) FROM ({_DEPENDENCIES_SQL}) AS each"""
_VIEWS_SQL = f"""
    SELECT oid::regclass::text, concat('WITH (' || array_to_string(reloptions, ', ') || ')'),
           pg_get_viewdef(oid),
           (SELECT string_agg(concat(
                'NULL::', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(attcollation, 0)::regcollation, ' AS ', quote_ident(attname)
            ), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = oid AND attnum > 0),
           pg_get_userbyid(relowner) = 'linkgate_publisher'
    FROM pg_class WHERE relkind = 'v' AND relpersistence = 'p' AND oid IN (
        SELECT ev_class FROM pg_rewrite JOIN ({_DEPENDENCIES_SQL}) AS each
          ON classid = 'pg_rewrite'::regclass AND objid = oid)
    ORDER BY 1"""
_FUNCTIONS_SQL = f"""
    SELECT oid::regprocedure::text, pg_get_functiondef(oid), pg_get_function_sqlbody(oid)
    FROM pg_proc WHERE prosqlbody IS NOT NULL AND oid IN (
        SELECT objid FROM ({_DEPENDENCIES_SQL}) AS each WHERE classid = 'pg_proc'::regclass)
    ORDER BY 1"""


class Dependant(NamedTuple):
    name: str
    definition: str
    stub: str  # the same object, using nothing
    is_the_gates: bool = False


def set_aside(connection: Connection) -> list[Dependant]:
    """Views and SQL functions outside the schema let go of linkgate's objects. As they are replaced
    and not dropped, they keep their owners, grants, comments and dependants."""
    found = []
    for name, options, query, nulls, is_the_gates in connection.execute(_VIEWS_SQL):
        head = f"CREATE OR REPLACE VIEW {name}"
        whole, stub = f"{head} {options} AS {query}", f"{head} AS SELECT {nulls}"
        found.append(Dependant(f"view {name}", whole, stub, is_the_gates))
    for name, whole, body in connection.execute(_FUNCTIONS_SQL):
        stub = whole.rstrip().removesuffix(body.rstrip()) + "AS ''"
        found.append(Dependant(f"function {name}", whole, stub))
    checks = scalar(connection, "SHOW check_function_bodies")
    connection.execute("SET LOCAL check_function_bodies = off")
    for each in found:
        connection.execute(each.stub.encode())
    connection.execute("SELECT set_config('check_function_bodies', %s, true)", [checks])
    return found


def put_back(connection: Connection, dependants: Iterable[Dependant]) -> None:
    for name, definition, _, is_the_gates in dependants:
        try:
            with connection.transaction():
                connection.execute(definition.encode())
        except errors.ProgrammingError as error:
            if not is_the_gates:  # the end of the install repairs those
                raise _in_the_way([f"{name} ({error.diag.message_primary})"]) from None


def drop(connection: Connection, names: Iterable[str]) -> None:
    """Drop objects of linkgate's with their dependants, unless one of those is a user's."""
    before = set(connection.execute(_DEPENDANTS_SQL))
    for name in names:
        kind, _, rest = name.partition(" ")
        connection.execute(f"DROP {kind} IF EXISTS {rest} CASCADE".encode())
    if lost := sorted(name for (name,) in before - set(connection.execute(_DEPENDANTS_SQL))):
        raise _in_the_way(lost)


def _in_the_way(objects: list[str]) -> Refused:
    return Refused(
        f"These depend on parts of linkgate that must go: {'; '.join(objects)}. "
        "Drop them and try again. Nothing was changed."
    )
