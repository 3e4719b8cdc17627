"""A database with a sealed history in it, and a key to sign it with."""

import pytest

from linkgate.audit.export import export_lineage
from linkgate.audit.notes import generate_key
from linkgate.audit.verify import verify, verify_file
from linkgate.database import connect
from tests.support.logs import undone, write_history
from tests.support.servers import temporary_database


@pytest.fixture(scope="session")
def history_dsn(server, template):
    """Shared, so leave it as it is."""
    with temporary_database(server, template) as dsn:
        with connect(dsn) as connection:
            # A durable row would outlive the rollback of the test that caused it.
            write_history(connection, audit="transactional")
        yield dsn


@pytest.fixture
def history(history_dsn):
    """A superuser's connection to that log, in a transaction that is rolled back."""
    with connect(history_dsn) as connection, undone(connection):
        yield connection


@pytest.fixture
def verified(db, tmp_path):
    """Whatever the test has done, its database and an export of it verify afterwards."""
    yield
    export = tmp_path / "verified.jsonl"
    with connect(db.info.dsn) as auditor, export.open("wb") as out:
        assert verify(auditor).problems == []
        export_lineage(auditor, out)
    assert verify_file(export).problems == []


@pytest.fixture
def signing_key(tmp_path):
    return generate_key(tmp_path / "audit.key", "example.org/links")
