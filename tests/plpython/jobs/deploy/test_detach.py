import json

import psycopg
import pytest

from linkgate.database import scalar
from linkgate.lifecycle.detaching import attach, detach
from linkgate.lifecycle.install import install
from linkgate.lifecycle.status import status
from tests.support.ddl import assert_refused, drift, outcome
from tests.support.links import TABLE, claim, deploy, events, insert, stored, submit
from tests.support.tampering import guard_off

WRITES = [
    f"INSERT INTO {TABLE} (source_id, target_id) VALUES ('x', 'y')",
    f"UPDATE {TABLE} SET id = id",
    f"DELETE FROM {TABLE}",
    f"TRUNCATE {TABLE}",
]


def states(db):
    return {table.name: table.state for table in status(db).tables}


def test_a_detached_table_takes_any_ddl_and_no_write(db, owner, role, cli):
    admin = role("linkgate_admin")
    db.execute(f"GRANT SELECT ON {TABLE}_published TO {owner.info.user}")
    assert outcome(admin, f"SELECT linkgate.detach('{TABLE}', ' ')") == "22023"
    assert detach(admin, TABLE, "rename the score")["changed"]
    assert "was already detached" in cli("detach", TABLE, "-m", "again").output

    owner.execute(f"ALTER TABLE {TABLE} DISABLE TRIGGER USER")
    owner.execute(f'DROP TRIGGER "~linkgate_detached" ON {TABLE}')
    owner.execute(f"ALTER TABLE {TABLE} ALTER evidence TYPE json, ALTER source_id TYPE varchar(99)")
    owner.execute(f"ALTER TABLE {TABLE} RENAME confidence_score TO score")
    assert install(db).repairs == []
    assert (drift(db), states(db)[TABLE]) == ([], "detached")
    assert_refused(owner, [*WRITES, f"SELECT * FROM {TABLE}_published"], "LG012")

    refused = cli("attach", TABLE, "-m", "too soon")
    assert (refused.exit_code, "confidence_score is missing" in refused.output) == (1, True)
    deploy(db, tables={TABLE: {"columns": {"confidence_score": "score"}}})
    assert json.loads(cli("attach", TABLE, "-m", "renamed", "--json").stdout)["changed"]

    link = claim(2)
    link["score"] = link.pop("confidence_score")
    assert submit(owner, link)["status"] == "PASSED"
    assert scalar(owner, f"SELECT sum(score) FROM {TABLE}_published") == 180
    logged = [(e["body"]["action"], e["body"]["note"]) for e in events(db, "guard")[-2:]]
    assert logged == [("detach", "rename the score"), ("attach", "renamed")]
    assert events(db, "guard")[-2]["body"]["role"] == admin.info.user
    assert drift(db) == []
    assert cli("verify").exit_code == 0
    with pytest.raises(psycopg.Error, match="guarded and attached"):
        deploy(db, tables={TABLE: {"columns": {"confidence_score": "id"}}})


def test_a_detached_table_can_be_rebuilt_under_its_name(db, owner, cli):
    detach(db, TABLE, "rebuild")
    owner.execute(f"CREATE TABLE db2.rebuilt (LIKE {TABLE} INCLUDING ALL)")
    owner.execute(f"INSERT INTO db2.rebuilt SELECT * FROM {TABLE}; DROP TABLE {TABLE}")
    owner.execute("ALTER TABLE db2.rebuilt RENAME TO entity_links")
    assert_refused(owner, WRITES, "LG012")
    attach(db, TABLE, "rebuilt")
    assert insert(owner, claim(2, id=2), claim(3, 10, id=3)) == 1
    assert (drift(db), cli("verify").exit_code) == ([], 0)


def test_a_view_planted_while_detached_is_not_taken_over(db, owner):
    view = f"{TABLE}_published"
    detach(db, TABLE, "migrate")
    owner.execute(
        f"""DROP VIEW {view};
            CREATE VIEW {view} AS SELECT source_id, target_id, confidence_score, confidence_tier,
                requires_review FROM {TABLE};
            CREATE RULE forge AS ON DELETE TO {view} DO INSTEAD DELETE FROM linkgate.review_items;
            GRANT ALL ON {view} TO PUBLIC"""
    )
    attach(db, TABLE, "done")
    assert (outcome(owner, f"DELETE FROM {view}"), drift(db)) == ("42501", [])


def test_a_renamed_table_is_guarded_anew(db, owner):
    detach(db, TABLE, "rename")
    owner.execute(f"ALTER TABLE {TABLE} RENAME TO renamed")
    assert outcome(owner, "DELETE FROM db2.renamed") == "LG012"
    deploy(db, tables={TABLE: None})
    deploy(db, tables={"db2.renamed": {"key": ["source_id", "target_id"]}})
    assert stored(db, table="db2.renamed")["confidence_score"] == 90
    assert (drift(db), status(db).tables[-1].unadopted) == ([], 1)


def test_a_table_that_is_gone_can_leave_the_policy(db):
    with guard_off(db):
        db.execute(f"DROP TABLE {TABLE} CASCADE")
    assert drift(db) == [f"table {TABLE}: is gone"]
    install(db)
    assert (drift(db), states(db)[TABLE]) == ([], "gone")
    deploy(db, tables={TABLE: None})
    assert (drift(db), status(db).warnings) == ([], [])
