import pytest

from linkgate.database import connect
from tests.support.links import deploy
from tests.support.provenance import POLICY
from tests.support.servers import temporary_database


@pytest.fixture(scope="module")
def shared(server, template):
    with temporary_database(server, template) as dsn, connect(dsn) as connection:
        deploy(connection, **POLICY)
        yield connection


@pytest.fixture
def gate(shared):
    """The module's one database, in a transaction that is rolled back."""
    with shared.transaction(force_rollback=True):
        yield shared
