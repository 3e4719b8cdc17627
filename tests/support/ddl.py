"""Checks on DDL, and on the state that it leaves."""

import psycopg

from linkgate.lifecycle.status import status


def outcome(connection, statement):
    """The SQLSTATE of a statement that fails, else None. Nothing is kept."""
    try:
        with connection.transaction(force_rollback=True):
            connection.execute(statement)
    except psycopg.Error as error:
        return error.sqlstate
    return None


def assert_refused(connection, statements, state="LG009"):
    others = {each: outcome(connection, each) for each in statements}
    assert {each: got for each, got in others.items() if got != state} == {}


def drift(connection):
    return [str(each) for each in status(connection).drift]
