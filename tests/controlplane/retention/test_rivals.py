"""Under a cardinality, one link's key is in its rivals' events, audit rows, items and seats."""

import pytest
from psycopg.types.json import Jsonb

from linkgate.database import scalar
from linkgate.retention.erase import erase
from linkgate.review.reconcile import reconcile
from tests.support.links import TABLE, claim, deploy, queue, submit
from tests.support.retention import dump, read_everything, verified
from tests.support.servers import temporary_database


@pytest.fixture
def dsn(server, template):
    with temporary_database(server, template) as dsn:
        yield dsn


def link(db, source, target, score):
    return submit(db, claim(1, score, source_id=source, target_id=target))["reason"]


def act(db, call, source, target, word):
    key = Jsonb({"source_id": source, "target_id": target})
    db.execute(f"SELECT linkgate.{call}(%s, %s, %s)", [TABLE, key, word])


@pytest.mark.parametrize(
    ("her", "shape"),
    [("a:quenneville", {}), ("a:quenneville", {"symmetric": True}), ("918273645", {})],
)
def test_a_rival_is_erased_everywhere(server, dsn, db, cli, tmp_path, her, shape):
    deploy(db, tables={TABLE: {"cardinality": "one_to_one", **shape}})
    assert link(db, her, "b:1", 70) is None
    assert link(db, "a:1", "b:1", 60) == "outranked"
    assert link(db, "a:2", "b:2", 60) is None
    assert link(db, her, "b:2", 90) == "conflict"
    assert link(db, "a:3", "b:1", 80) == "conflict"
    assert link(db, her, "b:4", 30) == "outranked"
    act(db, "record_outcome", her, "b:4", "failure")
    act(db, "record_outcome", her, "b:5", "failure")
    act(db, "confirm", her, "b:1", "checked")
    db.execute("SELECT linkgate.plan_reconcile(%s, true)", [TABLE])

    assert erase(db, TABLE, her, "asked").redacted
    assert her not in dump(server, dsn)
    verified(db, tmp_path)
    read_everything(db, cli, tmp_path, TABLE)
    for item in queue(db):
        assert cli("review", "show", item["id"]).exit_code == 0

    reconcile(db, TABLE, "freed")
    published = db.execute(f"SELECT source_id, target_id FROM {TABLE}_published")
    assert set(published) == {("a:2", "b:2"), ("a:3", "b:1")}
    assert queue(db) == []
    deploy(db, outcomes={"failure": ["failure", "no"]})
    assert scalar(db, "SELECT count(*) FROM linkgate.known_false") == 0
    verified(db, tmp_path)


def test_her_waiting_claim_frees_the_seat(server, dsn, db, tmp_path):
    deploy(db, tables={TABLE: {"cardinality": "one_to_one"}})
    assert link(db, "a:quenneville", "b:1", 40) == "speculative"
    erase(db, TABLE, "a:quenneville", "asked")
    assert "quenneville" not in dump(server, dsn)
    assert link(db, "a:1", "b:1", 30) == "speculative"


def test_an_item_whose_challenger_was_erased_can_only_be_kept(db, cli, tmp_path):
    deploy(db, tables={TABLE: {"cardinality": "one_to_one"}})
    link(db, "a:1", "b:1", 60)
    link(db, "a:quenneville", "b:1", 90)
    erase(db, TABLE, "a:quenneville", "asked")
    (item,) = queue(db)
    assert cli("review", "show", item["id"]).exit_code == 0
    assert "claimed any longer" in cli("review", "approve", item["id"], "-m", "swap").output
    assert cli("review", "reject", item["id"], "-m", "keep").exit_code == 0
    verified(db, tmp_path)
