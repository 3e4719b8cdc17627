"""Lets a command or a script log in as the role of one of the `role` fixture's connections."""

from psycopg.conninfo import make_conninfo


def login(connection):
    return make_conninfo(connection.info.dsn, password=connection.info.password)
