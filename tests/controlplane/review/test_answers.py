"""An answer makes the fitting decision, and undoing it brings back what was there."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from linkgate.audit.verify import verify
from linkgate.database import records, scalar
from linkgate.policy.versions import read_version
from linkgate.review import answers, worklist
from linkgate.review.cases import read_case
from linkgate.review.queue import Filters
from tests.support.clusters import until
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    events,
    key,
    queue,
    set_factor,
    submit,
    submit_many,
)
from tests.support.records import map_records


@pytest.fixture
def reviewer(db, role):
    deploy(db, tables={TABLE: {"cardinality": "one_to_one", "keep": "best"}})
    return role("linkgate_reviewer")


def pair(a, b, score, **fields):
    return claim(a, score, target_id=f"b:{b}", **fields)


def look(connection, link=None):
    return read_case(connection, read_version(connection).policy, TABLE, link or key(1))


def give(connection, choice, case=None, decide=True):
    case = case or look(connection)
    answer = answers.Answer(choice, case.version, secrets.token_hex(8), decide=decide)
    return answers.give(connection, read_version(connection).policy, TABLE, case.link.key, answer)


def published(db):
    query = f"SELECT source_id || target_id, confidence_score FROM {TABLE}_published"
    return dict(db.execute(query))


def state(db):
    views = {
        TABLE: "source_id, target_id, confidence_score, confidence_tier, evidence, matcher,"
        " requires_review, link_hold IS NULL",
        "linkgate.review_queue": "link_key, reason, cause, held, proposed_score, rivals",
        "linkgate.db1_links": "link_key, reason, confidence_score, rival",
        "linkgate.retracted_links": "link_key",
        "linkgate.known_false_links": "link_key",
        "linkgate.seats WHERE waiting IS NOT NULL": "seat, waiting",
    }
    return {
        view: records(db, f"SELECT {columns} FROM {view} ORDER BY ROW({columns})::text")
        for view, columns in views.items()
    }


def failure(db):
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'no')", [TABLE, json.dumps(key(1))])


def verdict(choice):
    return lambda db: give(db, choice)


CONTEST = [pair(1, 1, 80), pair(3, 2, 70), pair(1, 2, 95)]


@pytest.mark.parametrize(
    ("steps", "choice", "after"),
    [
        ([claim(1, 90), claim(1, 60)], "same", {"a:1b:1": 100}),
        ([claim(1, 90), claim(1, 60)], "different", {}),
        ([claim(1, 90, matcher="m"), claim(1, 20, matcher="n")], "different", {}),
        ([claim(1, 90), failure], "same", {"a:1b:1": 100}),
        ([claim(1, 90), failure], "unsure", {}),
        ([claim(1, 90), failure, pair(1, 2, 70)], "same", {"a:1b:1": 100}),
        ([claim(1, 30)], "same", {"a:1b:1": 100}),
        ([claim(1, 30)], "different", {}),
        ([pair(1, 2, 90), pair(2, 1, 85), claim(1, 60)], "same", {"a:1b:1": 100}),
        ([claim(1, 90), verdict("same")], "different", {}),
        ([claim(1, 90), verdict("different")], "same", {"a:1b:1": 100}),
        ([pair(1, 2, 20), claim(1, 10)], "same", {"a:1b:1": 100}),
        (CONTEST, "1", {"a:1b:1": 100, "a:3b:2": 70}),
        (CONTEST, "2", {"a:1b:2": 100}),
        (CONTEST, "none", {"a:3b:2": 70}),
    ],
)
def test_an_answer_and_its_undoing(db, reviewer, steps, choice, after):
    for step in steps:
        step(db) if callable(step) else submit(db, step)
    before, said = state(db), look(db).link.outcomes

    answered = give(reviewer, choice)
    assert published(db) == after
    assert answers.undo(reviewer, answered)

    assert state(db) == before
    assert look(db).link.outcomes == said
    counted = "SELECT count(*) FROM linkgate.outcomes WHERE superseded_by IS NULL AND value >= 0"
    assert scalar(db, counted) == len(said)
    assert verify(db).problems == []


def test_an_item_that_is_queued_again_can_be_approved(db, reviewer):
    submit(db, claim(1, 90))
    submit(db, claim(1, 60))
    answers.undo(reviewer, give(reviewer, "same"))
    reviewer.execute("SELECT linkgate.approve(%s, 'lower')", [queue(db)[0]["id"]])
    assert published(db) == {"a:1b:1": 60}


def test_a_label_decides_nothing_and_can_be_undone(db, reviewer):
    submit(db, claim(1))
    before = state(db)
    answered = give(reviewer, "different", decide=False)
    assert (published(db), events(db, "review")) == ({}, [])
    answers.undo(reviewer, answered)
    assert state(db) == before


def test_undo_publishes_nothing_speculative_and_overrules_nobody(db, reviewer, role):
    submit_many(db, [claim(n) for n in (1, 2, 3)])
    lowered, changed, replaced = (give(reviewer, "different", look(db, key(n))) for n in (1, 2, 3))
    give(db, "same", look(db, key(2)))
    submit(db, pair(3, 4, 90))

    for connection, answered, told in (
        (role("linkgate_reviewer"), lowered, "another role's"),
        (reviewer, changed, "has changed since"),
        (reviewer, replaced, "published since"),
    ):
        with pytest.raises(psycopg.Error, match=told):
            answers.undo(connection, answered)
    set_factor(db, 0.3)
    assert not answers.undo(reviewer, lowered)
    assert published(db) == {"a:2b:2": 100, "a:3b:4": 90}


def test_a_change_that_commits_during_the_answer_stops_it(db, reviewer, role):
    submit(db, claim(1))
    case, writer = look(reviewer), role("writer")
    waits = "SELECT pg_blocking_pids(%s) <> '{}'"
    with ThreadPoolExecutor() as pool:
        with writer.transaction():
            submit(writer, claim(1, 85))
            answering = pool.submit(give, reviewer, "same", case)
            until(lambda: scalar(db, waits, [reviewer.info.backend_pid]))
        assert isinstance(answering.exception(), answers.Changed)
    assert (published(db), events(db, "outcome")) == ({"a:1b:1": 85}, [])


def test_an_edited_record_is_a_change_too(db, reviewer):
    map_records(db)
    submit(db, claim(1))
    case = look(reviewer)
    db.execute("UPDATE art.a SET born = 1800")
    with pytest.raises(answers.Changed):
        give(reviewer, "same", case)


def test_a_dataset_outside_the_key_finds_its_records(db, reviewer):
    map_records(db)
    db.execute(f"ALTER TABLE {TABLE} ADD here text NOT NULL, ADD there text NOT NULL")
    deploy(db, tables={TABLE: {"dataset": ["here", "there"]}})
    link = {"source_id": "1", "target_id": "2"}
    submit(db, claim(1, 30, **link, here="b", there="a"))
    assert [each.title for each in look(reviewer, link).link.records] == [
        "Ada Lynd 1",
        "Ada Lind 2",
    ]


def test_reviewers_at_once_get_different_items_until_a_reservation_runs_out(db, role):
    submit_many(db, [claim(n, requires_review=True) for n in range(12)])
    policy, everything = read_version(db).policy, worklist.Selection(Filters())

    def take(connection, holder):
        item = worklist.next_item(connection, policy, everything, 0, str(holder))
        return item and item["id"]

    connections = [role("linkgate_reviewer") for _ in range(12)]
    with ThreadPoolExecutor(12) as pool:
        taken = list(pool.map(take, connections, range(12)))
    assert sorted(taken) == [item["id"] for item in queue(db)]
    assert (take(db, "late"), take(db, 3)) == (None, taken[3])
    db.execute("UPDATE linkgate.reservations SET until = now()")
    assert take(db, "late") == min(taken)
