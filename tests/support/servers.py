"""One real server for each pytest process, and throwaway databases on it."""

import os
import secrets
import time
from contextlib import contextmanager

import pytest
from psycopg import sql

from linkgate.database import connect
from linkgate.server import DEFAULT_VERSION, temporary_server
from tests.support import containers

VERSION = int(os.environ.get("LINKGATE_TEST_PG") or DEFAULT_VERSION)
SETTINGS = {"fsync": "off", "full_page_writes": "off", "max_connections": "100"}


@contextmanager
def temporary_database(server, template="template0"):
    """Yield the DSN of a copy of `template`, and drop it whoever is still connected."""
    name = f"test_{secrets.token_hex(6)}"
    names = sql.Identifier(name), sql.Identifier(template)
    with connect(server.dsn()) as connection:
        # Without fsync, copying files is quicker than writing each page to the WAL.
        connection.execute(
            sql.SQL("CREATE DATABASE {} TEMPLATE {} STRATEGY file_copy").format(*names)
        )
    try:
        yield server.dsn(dbname=name)
    finally:
        with connect(server.dsn()) as connection:
            _await_exits(connection, name)
            connection.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(names[0]))


def _await_exits(connection, database):
    """DROP DATABASE sleeps for 100 ms if it finds a backend that is still on its way out."""
    for _ in range(20):
        query = "SELECT FROM pg_stat_activity WHERE datname = %s"
        if not connection.execute(query, [database]).rowcount:
            return
        time.sleep(0.003)


@pytest.fixture(scope="session")
def server():
    """Shared by every test in the process: use `temporary_server` for one to stop or crash."""
    launch = containers.container_server if containers.WANTED else temporary_server
    with launch(VERSION, SETTINGS) as running:
        yield running


@pytest.fixture
def empty_database(server):
    with temporary_database(server) as dsn:
        yield dsn
