"""A database with linkgate in it for each test, cloned from one template."""

import secrets
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from linkgate.cli import main
from linkgate.database import connect
from linkgate.lifecycle.install import install
from tests.support.servers import temporary_database


@pytest.fixture(scope="session")
def template(server):
    with temporary_database(server) as dsn:
        with connect(dsn) as connection:
            install(connection, starter=True)
        yield conninfo_to_dict(dsn)["dbname"]


@pytest.fixture
def dsn(server, template):
    with temporary_database(server, template) as dsn:
        yield dsn


@pytest.fixture
def db(dsn):
    with connect(dsn) as connection:
        yield connection


@pytest.fixture
def cli(dsn):
    def run(*arguments, input=None):
        words = ["--dsn", dsn, *map(str, arguments)]
        return CliRunner().invoke(main, words, input=input, catch_exceptions=False)

    return run


@pytest.fixture
def role(db, dsn):
    """Connect as a new login with the given memberships. "writer" is plain table grants."""
    with ExitStack() as connections:

        def connect_as(*memberships):
            name, password = f"user_{secrets.token_hex(6)}", secrets.token_hex(8)
            db.execute(sql.SQL(f"CREATE ROLE {name} LOGIN PASSWORD {{}}").format(password))
            for membership in memberships:
                if membership == "writer":
                    db.execute(f"GRANT USAGE ON SCHEMA db2 TO {name}")
                    db.execute(f"GRANT ALL ON db2.entity_links TO {name}")
                else:
                    db.execute(f"GRANT {membership} TO {name}")
            login = make_conninfo(dsn, user=name, password=password)
            return connections.enter_context(connect(login))

        yield connect_as
