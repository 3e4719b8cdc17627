"""Rivals, confirmations and known-false links, forged with valid hashes and seals."""

from functools import partial

import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.export import export_lineage
from linkgate.audit.verify import verify, verify_file
from linkgate.database import connect, scalar
from tests.support import links
from tests.support.links import (
    TABLE,
    decide,
    deploy,
    insert,
    on_pair,
    pair_key,
    queue,
    set_table,
)
from tests.support.logs import edit_body, reseal, seal, tamper, undone
from tests.support.servers import temporary_database

pair = partial(links.pair, matcher="calm")
LIGHT = [{"signal_name": name, "weight": 0.3} for name in ("name", "year")]


@pytest.fixture(scope="module")
def contested_dsn(server, template):
    with temporary_database(server, template) as dsn, connect(dsn) as db:
        deploy(
            db,
            gate={"audit": "transactional"},
            tables={TABLE: {"cardinality": "one_to_one"}},
            classes={"loud": {"ceiling": 0.7}},
            matchers={"calm": {}, "loud": {"class": "loud"}},
        )
        for link in (
            *(pair("a", "x", 80), pair("a", "y", 70), pair("b", "x", 95)),
            pair("a", "w", 80, evidence=LIGHT),
            *(pair("c", "z", 75), pair("c", "v", 95, matcher="loud")),
            *(pair("d", "u", 40), pair("e", "t", 90), pair("f", "s", 60), pair("g", "r", 70)),
        ):
            insert(db, link)
        decide(db, "reject", queue(db)[0]["id"])
        on_pair(db, "confirm", "f", "s")
        for ends in ("et", "gq"):
            on_pair(db, "record_outcome", *ends, "failure")
        insert(db, pair("b", "x", 96), pair("e", "p", 60), pair("f", "o", 99), pair("g", "q", 99))
        seal(db)
        yield dsn


@pytest.fixture
def log(contested_dsn):
    with connect(contested_dsn) as connection, undone(connection):
        yield connection


@pytest.fixture
def told(log, tmp_path):
    """What an export's verification says, which the database's must say too."""

    def told():
        reseal(log)
        with (path := tmp_path / "log.jsonl").open("wb") as out:
            export_lineage(log, out)
        found = verify_file(path).problems
        assert set(found) <= set(verify(log).problems)
        return [(each.event_id, each.message) for each in found if each.check == "verdict"]

    return told


def event(db, kind, ends, first=False):
    ids = "SELECT array_agg(id ORDER BY id) FROM linkgate.lineage WHERE kind = %s AND link_key = %s"
    return scalar(db, ids, [kind, Jsonb(pair_key(*ends))])[0 if first else -1]


def body(db, id):
    return scalar(db, "SELECT body FROM linkgate.lineage WHERE id = %s", [id])


def remove(db, id):
    tamper(db, f"DELETE FROM linkgate.lineage WHERE id = {id}")


def test_the_untouched_log_has_every_sort_of_grounds(log, told):
    result = verify(log)
    assert (result.problems, result.notes, told()) == ([], [], [])
    grounds = "SELECT DISTINCT json_object_keys(body -> 'grounds') FROM linkgate.lineage"
    assert {name for (name,) in log.execute(grounds)} == {
        *("matcher", "claimed_score", "weight", "stored", "confirmed", "known_false", "preferred")
    }


@pytest.mark.parametrize(
    ("statement", "ends", "said"),
    [
        (
            "DELETE FROM linkgate.known_false WHERE link_key ->> 'source_id' = 'e'",
            "et",
            "is known false by event",
        ),
        (
            "UPDATE linkgate.known_false SET event_id = 1 WHERE link_key ->> 'source_id' = 'g'",
            "gq",
            "is known false by event",
        ),
        (
            f"INSERT INTO linkgate.known_false VALUES ('{TABLE}',"
            """ '{"source_id": "a", "target_id": "x"}', 1)""",
            "ax",
            "is not known false",
        ),
        ("DELETE FROM linkgate.seats WHERE right(seat, 1) = 'z'", "cz", "lacks a seat"),
        (
            """UPDATE linkgate.seats SET waiting = waiting || '{"claimed_score": 100}'
               WHERE right(seat, 1) = 'u'""",
            "du",
            "with a claim that is not in the log",
        ),
        (
            """INSERT INTO linkgate.seats SELECT link_table, seat || 'x', waiting
               FROM linkgate.seats WHERE right(seat, 1) = 'u'""",
            "du",
            "a record that is not its own",
        ),
        (
            "UPDATE linkgate.seats SET waiting = '7' WHERE right(seat, 1) = 'u'",
            "",
            "no valid claim",
        ),
    ],
)
def test_a_side_table_that_differs_from_the_log(log, statement, ends, said):
    log.execute(statement)
    (problem,) = verify(log).problems
    assert said in problem.message
    assert all(f'"{end}"' in problem.link_key for end in ends)


def test_a_run_from_a_checkpoint_checks_the_links_that_changed(log, signing_key, tmp_path):
    since = write_checkpoint(log, signing_key, tmp_path).checkpoint
    insert(log, pair("a", "n", 60), pair("d", "m", 30), pair("h", "l"))
    on_pair(log, "record_outcome", "h", "l", "failure")
    assert verify(log, since=since).problems == []
    log.execute("DELETE FROM linkgate.known_false")
    assert ['"h"' in each.link_key for each in verify(log, since=since).problems] == [True]


def test_a_link_confirmed_by_no_reviewer(log, told):
    remove(log, event(log, "review", "fs"))
    said = "it is stored as confirmed, but no reviewer confirmed it"
    assert told() == [(event(log, "application", "fs"), said)]


def test_a_confirmed_link_replaced_with_no_reviewers_word(log, told):
    on_pair(log, "confirm", "g", "r")
    on_pair(log, "unconfirm", "g", "r")
    assert told() == []
    unconfirm = "SELECT max(id) FROM linkgate.lineage WHERE body ->> 'action' = 'unconfirm'"
    remove(log, scalar(log, unconfirm))
    ((id, message),) = told()
    assert (id, "no reviewer took" in message) == (event(log, "application", "gr"), True)


def test_two_rivals_both_admitted(log, told):
    id = event(log, "stage", "ay")
    tamper(log, f"DELETE FROM linkgate.confidence_audit WHERE id = {id}")
    tamper(log, f"UPDATE linkgate.lineage SET kind = 'application' WHERE id = {id}")
    edit_body(log, id, version=1)
    rival = '{"source_id": "a", "target_id": "x"}'
    assert told() == [(id, f"it was admitted while its rival {rival} was published")]


def test_a_link_admitted_beside_one_that_only_a_forged_log_has_published(log, told):
    remove(log, event(log, "outcome", "et"))
    remove(log, event(log, "queue", "et"))
    assert [id for id, _ in told()] == [event(log, "application", "ep")]


def test_a_cleared_link_that_did_not_make_way(log, told):
    on_pair(log, "record_outcome", "e", "t", "success")
    assert told() == []
    remove(log, event(log, "removal", "et"))
    assert [id for id, _ in told()] == [event(log, "outcome", "et")]


def test_rivals_whose_datasets_are_outside_the_key(db):
    db.execute(f"ALTER TABLE {TABLE} ADD one text NOT NULL, ADD other text NOT NULL")
    set_table(db, cardinality="one_to_one", dataset=["one", "other"])
    insert(db, pair("a", "x", one="p", other="q"), pair("a", "y", one="p", other="r"))
    insert(db, pair("a", "z", 60, one="p", other="q"))
    assert verify(db).problems == []
    tamper(db, f"UPDATE {TABLE} SET other = 'q'")
    assert any("while its rival" in each.message for each in verify(db).problems)


@pytest.mark.parametrize(
    ("ends", "members", "grounds", "said"),
    [
        ("ay", {}, {"claimed_score": 60}, "its rival was weaker"),
        ("aw", {}, {"weight": 0.5}, "its rival was weaker"),
        ("ay", {"reason": "conflict"}, {}, "its rival was no weaker"),
        ("bx", {"reason": "outranked"}, {}, "its rival was weaker"),
        ("bx", {}, {"stored": False}, "its rival was not stored"),
        ("cv", {"reason": "conflict"}, {}, "its rival's claim calibrates to 75"),
        ("cv", {}, {"claimed_score": 65}, "its rival's claim calibrates to 65"),
        ("ay", {"rival": pair_key("c", "z")}, {}, "is no rival of it"),
        ("ay", {"rival": None}, {}, "names no rival"),
        ("ay", {}, {"claimed_score": 99}, "do not bear out"),
        ("ay", {"rival": pair_key("a", "nothing")}, {}, "do not bear out"),
        ("ay", {}, {"confirmed": True}, "do not bear out"),
        ("ay", {}, {"known_false": True}, "do not bear out"),
        ("ay", {}, {"preferred": True}, "do not bear out"),
    ],
)
def test_a_verdict_that_its_rival_does_not_bear_out(log, told, ends, members, grounds, said):
    id = event(log, "stage", ends, first=True)
    edit_body(log, id, **members, grounds=body(log, id)["grounds"] | grounds)
    assert any(each == id and said in message for each, message in told())


def test_a_durable_verdict_may_cite_a_rival_that_was_rolled_back(db):
    set_table(db, cardinality="one_to_one")
    with db.transaction(force_rollback=True):
        insert(db, pair("a", "x", 80), pair("a", "y", 70))
    result = verify(db)
    assert (result.problems, len(result.notes)) == ([], 1)
    assert "1 blocked writes cite a rival's claim that is not in the log" in result.notes[0]


def test_links_whose_ids_overlap_but_that_were_never_published_together(db):
    """As when a writer waits for a transaction that stores its rival and then retracts it."""
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "x"))
    on_pair(db, "retract", "a", "x")
    insert(db, pair("a", "y"))
    one, other = event(db, "removal", "ax"), event(db, "application", "ay")
    for old, new in ((one, 0), (other, one), (0, other)):
        tamper(db, f"UPDATE linkgate.lineage SET id = {new} WHERE id = {old}")
    reseal(db)
    assert verify(db).problems == []

    tamper(db, "TRUNCATE linkgate.seals, linkgate.tree_nodes")
    for part in (f"id < {other}", f"id >= {other}"):
        db.execute(
            "INSERT INTO linkgate.unsealed"
            f" SELECT min(id), array_agg(id) FROM linkgate.lineage WHERE {part}"
        )
        seal(db)
    assert [each.event_id for each in verify(db).problems] == [one]


def test_a_new_meaning_of_an_outcome_frees_a_seat(db):
    deploy(db, outcomes={"partial": ["dubious"]}, tables={TABLE: {"cardinality": "one_to_one"}})
    insert(db, pair("a", "x", requires_review=True))
    on_pair(db, "record_outcome", "a", "x", "dubious")
    deploy(db, outcomes={"partial": ["partial"], "failure": ["dubious"]})
    assert insert(db, pair("a", "y", 60)) == 1
    assert verify(db).problems == []
    deploy(db, outcomes={"partial": ["dubious"], "failure": ["failure"]})
    assert verify(db).problems == []
