import json
import os
import sys
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from psycopg.conninfo import make_conninfo

from tests.support.links import TABLE, deploy


class Agent:
    """The SDK's client, talking to a `linkgate mcp` process."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def result(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text


@pytest.fixture
def writer(db, role):
    """A plain writer, and the only role that may claim as the matcher `agent`."""
    connection = role()
    name = connection.info.user
    db.execute(
        f"GRANT USAGE ON SCHEMA db2 TO {name}; GRANT SELECT, INSERT, UPDATE ON {TABLE} TO {name}"
    )
    deploy(
        db,
        matchers={"agent": {"roles": [name], "unsourced": "low", "class": "agents"}, "other": {}},
        classes={"agents": {"stakes": "serious"}},
    )
    return connection


@pytest.fixture
def login(dsn, writer):
    return make_conninfo(dsn, user=writer.info.user, password=writer.info.password)


@pytest.fixture
def connect_agent(login):
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def start(table=TABLE, **options):
            server = StdioServerParameters(
                command=sys.executable,
                args=["-m", "linkgate", "mcp", "--table", table, "--matcher", "agent"],
                env=os.environ | {"LINKGATE_DSN": login},
            )
            client = portal.wrap_async_context_manager(Client(server, **options))
            return Agent(portal, stack.enter_context(client))

        yield start
