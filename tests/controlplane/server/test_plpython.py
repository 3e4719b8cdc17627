import pytest

from linkgate.database import connect, scalar


@pytest.mark.parametrize("extension", ["plpython3u", "dblink", "postgres_fdw"])
def test_extension_loads(empty_database, extension):
    with connect(empty_database) as connection:
        connection.execute(f"CREATE EXTENSION {extension}")
        assert scalar(connection, "SELECT 1 FROM pg_extension WHERE extname = %s", [extension])
