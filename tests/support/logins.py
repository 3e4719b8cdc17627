"""Lets a command or a script log in as the role of one of the `role` fixture's connections."""

from psycopg.conninfo import make_conninfo


def login(connection):
    names = ("host", "port", "dbname", "user", "password")
    return make_conninfo(**{name: getattr(connection.info, name) for name in names})
