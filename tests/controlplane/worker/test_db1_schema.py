import pytest

from linkgate.audit.sealing import seal
from linkgate.database import scalar
from linkgate.errors import Refused
from linkgate.lifecycle import scripts
from linkgate.worker.db1 import Delivered, deliver
from tests.support.links import claim, insert

VERSION = "SELECT array_agg(version) FROM linkgate_db1.schema_version"
STEPS = scripts.db1_migrations()


def stage(db, db1, number):
    insert(db, claim(number, 30))
    seal(db)
    return deliver(db, db1)


def test_a_db1_of_0_1_0_keeps_its_claims_and_gets_a_version(db, db1):
    stage(db, db1, 1)
    db1.execute("DROP TABLE linkgate_db1.schema_version")
    assert stage(db, db1, 2) == Delivered(claims=1)
    assert scalar(db1, VERSION) == [len(STEPS)]
    assert scalar(db1, "SELECT count(*) FROM linkgate_db1.claims") == 2


def test_a_role_that_does_not_own_it_delivers_with_or_without_a_version(db, db1, role):
    other = role().info.user
    db1.execute(STEPS[0].text)
    db1.execute(f"GRANT USAGE ON SCHEMA linkgate_db1 TO {other}")
    db1.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA linkgate_db1 TO {other}")
    for number, name in enumerate([other, "NONE", other]):
        db1.execute(f"SET ROLE {name}")
        assert stage(db, db1, number) == Delivered(claims=1)
    assert scalar(db1, VERSION) == [len(STEPS)]


def test_a_later_release_migrates_it_once_and_an_earlier_one_then_refuses(db, db1, monkeypatch):
    stage(db, db1, 1)
    later = scripts.Script("db1/9999.sql", "ALTER TABLE linkgate_db1.claims ADD note text")
    with monkeypatch.context() as patch:
        patch.setattr(scripts, "db1_migrations", lambda: [*STEPS, later])
        assert stage(db, db1, 2) == stage(db, db1, 3) == Delivered(claims=1)
    assert scalar(db1, VERSION) == [len(STEPS) + 1]
    with pytest.raises(Refused, match="Upgrade the linkgate package"):
        stage(db, db1, 4)
    assert scalar(db1, "SELECT count(*) FROM linkgate_db1.claims WHERE note IS NULL") == 3
