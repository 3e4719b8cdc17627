import pytest

from linkgate.database import connect, scalar
from linkgate.errors import NoDatabase
from linkgate.lifecycle.install import install

POSE_AS_3_9 = "DO LANGUAGE plpython3u 'import sys; sys.version_info = (3, 9, 21)'"
TOO_OLD = r"runs Python 3\.9, and linkgate needs 3\.10 or later"


def test_an_old_python_is_named_before_anything_is_made(empty_database):
    with connect(empty_database) as db:
        db.execute(f"CREATE EXTENSION plpython3u; {POSE_AS_3_9}")
        with pytest.raises(NoDatabase, match=TOO_OLD):
            install(db)
        assert scalar(db, "SELECT to_regnamespace('linkgate')") is None


def test_it_is_named_too_where_the_schema_is_up_to_date(db):
    """As after restoring a dump on such a server."""
    db.execute(POSE_AS_3_9)
    with pytest.raises(NoDatabase, match=TOO_OLD):
        install(db)
