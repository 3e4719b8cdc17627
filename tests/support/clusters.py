"""Servers that reach each other over loopback TCP, with a password."""

import socket
import time
from contextlib import contextmanager

from click.testing import CliRunner
from psycopg.conninfo import make_conninfo

from linkgate.cli import main
from linkgate.database import connect
from linkgate.server import temporary_server
from tests.support.servers import SETTINGS, VERSION

PASSWORD = "loopback-s3cret"


class Node:
    def __init__(self, server, settings):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.server = server
        self.settings = {
            **SETTINGS,
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "shared_buffers": "32MB",
            "wal_retrieve_retry_interval": "100ms",
            **settings,
        }

    def start(self):
        self.server.start(self.settings)

    def dsn(self, dbname="postgres", user="postgres", **more):
        address = {"host": "127.0.0.1", "port": self.port, "dbname": dbname}
        return make_conninfo(**address, user=user, password=PASSWORD, **more)

    def connect(self, *arguments, **more):
        return connect(self.dsn(*arguments, **more))


@contextmanager
def node(standby_of=None, **settings):
    with temporary_server(VERSION, start=False) as server:
        made = Node(server, settings)
        if standby_of:
            server.clone(standby_of.dsn(), "--write-recovery-conf", "--no-sync")
        made.start()
        if not standby_of:
            with connect(server.dsn()) as connection:
                connection.execute(f"ALTER ROLE postgres PASSWORD '{PASSWORD}'")
        yield made


def linkgate(*arguments, expect=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    assert PASSWORD not in result.output
    return result


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
