import pytest

from tests.support.links import TABLE, claim, deploy, insert

CLAIM = """confidence_score integer, confidence_tier {words}, evidence jsonb, match_method text,
           last_reviewed timestamptz, requires_review boolean"""


@pytest.fixture
def owner(db, role):
    """No superuser, but the owner of schema db2 and of its table, which has a link."""
    connection = role()
    name = connection.info.user
    db.execute(f"ALTER SCHEMA db2 OWNER TO {name}; ALTER TABLE {TABLE} OWNER TO {name}")
    db.execute(f"GRANT CREATE ON DATABASE {db.info.dbname} TO {name}")
    connection.execute(
        "CREATE FUNCTION db2.pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    insert(connection, claim(1))
    return connection


@pytest.fixture
def guarded(db, owner):
    """Creates a table as the owner, and guards it."""

    def create(name, key, words="text", then=""):
        names = [column.split()[0] for column in key.split(", ")]
        columns = f"{key}, {CLAIM.format(words=words)}, PRIMARY KEY ({', '.join(names)})"
        owner.execute(f"CREATE TABLE {name} ({columns}) {then}")
        deploy(db, tables={name: {"key": names}})
        return name

    return create
