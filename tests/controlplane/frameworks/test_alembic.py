import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import BigInteger, Column, MetaData, Table, Text, create_engine
from sqlalchemy.pool import NullPool

from linkgate.database import connect
from linkgate.frameworks.alembic import leave_gate_alone
from tests.support.links import deploy
from tests.support.logins import login


@pytest.fixture
def owner(db, role):
    """A migration's login, which has none of linkgate's roles, and the models of its tables."""
    dsn = login(connection := role())
    db.execute(f"GRANT ALL ON SCHEMA public, db2 TO {connection.info.user}")
    connection.execute(
        'CREATE TABLE "Links" (a text, b text, confidence_score int, confidence_tier text,'
        " evidence jsonb, match_method text, last_reviewed timestamptz, requires_review bool,"
        " PRIMARY KEY (a, b));"
        " CREATE TABLE notes (id bigint)"
    )
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: connect(dsn), poolclass=NullPool
    )
    models = MetaData()
    models.reflect(engine)
    table = {"key": ["a", "b"], "columns": {"link_stamp": "stamp"}}
    deploy(db, tables={'public."Links"': table})
    with engine.connect() as migrating:
        yield migrating, models


def changes(connection, models, **options):
    found = compare_metadata(MigrationContext.configure(connection, opts=options), models)
    return sorted((each[0], each[-1].name) for each in found)


def test_autogenerate_leaves_the_gate_alone(owner):
    connection, models = owner
    hook = leave_gate_alone(connection)
    assert not connection.in_transaction()

    assert [change for change, _ in changes(connection, models)] == ["remove_column"] * 9
    assert ("remove_table", "lineage") in changes(connection, models, include_schemas=True)
    assert changes(connection, models, include_object=hook) == []
    assert changes(connection, models, include_object=hook, include_schemas=True) == []


def test_autogenerate_still_sees_the_users_own_changes(db, owner):
    connection, models = owner
    db.execute('ALTER TABLE "Links" ADD old text; ALTER TABLE notes ADD link_version int')
    db.execute("CREATE TABLE unmapped ()")
    models.tables["Links"].append_column(Column("remark", Text))
    Table("people", models, Column("id", BigInteger))

    assert changes(connection, models, include_object=leave_gate_alone(connection)) == [
        ("add_column", "remark"),
        ("add_table", "people"),
        ("remove_column", "link_version"),
        ("remove_column", "old"),
        ("remove_table", "unmapped"),
    ]
