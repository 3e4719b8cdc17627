"""After a reconcile, the table is what a best-first pass and then the rules would give."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from linkgate.database import connect, scalar
from linkgate.database.transactions import transact
from linkgate.review.reconcile import reconcile
from tests.support.links import (
    TABLE,
    db1,
    decide,
    deploy,
    events,
    insert,
    on_pair,
    pair,
    published,
    queue,
    set_factor,
    set_table,
    submit,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")

CEILINGS = {"calm": 1.0, "loud": 0.7}


@pytest.fixture
def db(db):
    set_table(db, cardinality="one_to_one")
    return db


def size(db):
    return scalar(db, "SELECT count(*) FROM linkgate.lineage")


def random_claims(chance, prefix, records=12, count=45):
    """No two have one calibrated score, so no tie makes the order matter."""
    claims, scores = {}, set()
    while len(claims) < count:
        ends = (f"{prefix}s{chance.randrange(records)}", f"{prefix}t{chance.randrange(records)}")
        matcher, claimed = chance.choice(list(CEILINGS)), chance.randint(10, 100)
        score = claimed * round(CEILINGS[matcher] * 10) // 10
        if score not in scores and (ends, matcher) not in claims:
            scores.add(score)
            claims[ends, matcher] = (claimed, score)
    return claims


def best_first(claims, out):
    taken, links = set(), set()
    for (ends, _), (_, score) in sorted(claims.items(), key=lambda each: -each[1][1]):
        if ends not in out and taken.isdisjoint(ends):
            taken.update(ends)
            links |= {ends} if score >= 50 else set()
    return links


@pytest.mark.parametrize("keep", ["latest", "best"])
def test_order_does_not_matter(db, cli, keep):
    set_table(db, keep=keep)
    deploy(
        db,
        calibration={"min_samples": 200},  # so that the factors are known
        classes={"high": {"window": 200}, **{m: {"ceiling": c} for m, c in CEILINGS.items()}},
        matchers={name: {"class": name} for name in CEILINGS},
    )
    wanted = set()
    for seed in range(8):
        chance = random.Random(f"{keep} {seed}")
        claims = random_claims(chance, f"{seed}")
        false, gone, true = (chance.sample(sorted({e for e, _ in claims}), 4) for _ in range(3))
        steps = [("claim", each) for each in claims]
        steps += [("failure", e) for e in false] + [("retract", e) for e in gone]
        steps += [("success", e) for e in true if e not in false] + [("reconcile", ())]
        chance.shuffle(steps)
        claimed = set()
        for action, what in steps:  # a step that comes too soon goes to the back
            if action == "claim":
                submit(db, pair(*what[0], claims[what][0], matcher=what[1]))
                claimed.add(what[0])
            elif action == "reconcile":
                reconcile(db, TABLE, "midway")
            elif action != "retract":
                on_pair(db, "record_outcome", *what, action)
            elif what not in claimed:
                steps.append((action, what))
            elif what in db1(db) or what in set(
                db.execute(f"SELECT source_id, target_id FROM {TABLE}")
            ):
                on_pair(db, "retract", *what)
        wanted |= best_first(claims, {*false, *gone})
        foreseen = reconcile(db, TABLE)
        done = reconcile(db, TABLE, "at the end", batch_size=5)
        assert published(db) == wanted
        assert foreseen.published_after == done.published_after == len(wanted)
        assert foreseen.changes == done.changes
        before = size(db)
        assert (reconcile(db, TABLE, "again").changes, size(db)) == ([], before)


def test_the_command_says_what_it_would_do_and_then_does_it(db, cli, role):
    insert(db, pair("a", "x", 95), pair("a", "y", 90), pair("b", "z", 55), pair("c", "w", 85))
    on_pair(db, "record_outcome", "a", "x", "failure")
    set_factor(db, 0.9)
    before = size(db)
    said = cli("reconcile", "--table", TABLE).output
    assert "known false" in said
    assert "VERIFIED to PROBABLE" in said
    assert "Would be published: 2 links, from 2." in said
    assert size(db) == before + 1  # the intake of that outcome
    assert cli("reconcile", "--table", TABLE, "--apply").exit_code == 2

    reviewer = role("linkgate_reviewer")
    done = reconcile(reviewer, TABLE, "March")
    assert [done.links(change) for change in ("added", "removed", "moved")] == [1, 2, 1]
    assert (published(db), db1(db), queue(db)) == (
        {("a", "y"), ("c", "w")},
        {("b", "z"): "speculative"},
        [],
    )
    assert {(e["body"]["role"], e["body"]["note"]) for e in events(db, "review")} == {
        (reviewer.info.user, "March")
    }
    again = json.loads(cli("reconcile", "--table", TABLE, "--apply", "-m", "x", "--json").output)
    assert (again["changes"], again["published_after"]) == ([], 2)


def test_it_leaves_score_drops_and_flags_for_a_person(db):
    insert(db, pair("a", "x", 100), pair("b", "y", 100, requires_review=True))
    upsert(db, pair("a", "x", 70))
    set_factor(db, 0.9)
    reconcile(db, TABLE, "nightly")
    assert [(item["reason"], item["stored_score"]) for item in queue(db)] == [
        ("flagged", 90),
        ("score_drop", 90),
    ]
    assert decide(db, "approve", queue(db)[1]["id"])["score"] == 63


def test_a_link_comes_back_with_its_own_columns(db):
    db.execute(f"ALTER TABLE {TABLE} ADD note text NOT NULL, ADD parts int[]")
    insert(
        db,
        pair("a", "x", 90, note="first", parts=[1, 2]),
        pair("a", "y", 80, note="second", parts=None),
    )
    on_pair(db, "retract", "a", "x")
    reconcile(db, TABLE, "nightly")
    assert db.execute(f"SELECT note, parts FROM {TABLE}").fetchall() == [("second", None)]
    on_pair(db, "reinstate", "a", "x")
    reconcile(db, TABLE, "nightly")
    assert db.execute(f"SELECT note, parts FROM {TABLE}").fetchall() == [("first", [1, 2])]


def test_a_link_that_the_table_refuses_stops_no_other(db, cli):
    insert(db, *(pair(s, t + s, score) for s in "abc" for t, score in (("x", 70), ("y", 90))))
    db.execute(f"CREATE TABLE public.uses (id bigint REFERENCES {TABLE} (id))")
    db.execute(f"INSERT INTO public.uses SELECT id FROM {TABLE} WHERE source_id = 'b'")
    result = cli("reconcile", "--table", TABLE, "--apply", "-m", "nightly")
    assert (result.exit_code, "foreign key" in result.output) == (1, True)
    assert published(db) == {("a", "ya"), ("b", "xb"), ("c", "yc")}


def test_the_weakest_link_of_a_crowded_entity_is_queued_once(db):
    set_table(db, dataset="prefix")
    insert(db, pair("m:1", "n:1", 95), pair("n:1", "w:1", 60), pair("w:1", "m:2", 90))
    assert reconcile(db, TABLE, "nightly").entity_conflicts == 1
    (item,) = queue(db)
    assert (item["reason"], item["stored_score"]) == ("entity_conflict", 60)
    decide(db, "reject", item["id"])
    assert reconcile(db, TABLE, "nightly").entity_conflicts == 0


def test_a_killed_run_loses_nothing(db, dsn):
    insert(db, *(pair(f"s{n}", f"{t}{n}", s) for n in range(30) for t, s in (("x", 70), ("y", 90))))
    for batches in (1, 3):
        with connect(dsn) as victim:
            left = iter(range(batches, 0, -1))

            def kill(_, victim=victim, left=left):
                if next(left) == 1:
                    db.execute("SELECT pg_terminate_backend(%s, 5000)", [victim.info.backend_pid])

            with pytest.raises(Exception, match=r"terminat|closed"):
                reconcile(victim, TABLE, "nightly", batch_size=8, advance=kill)
        assert len(published(db) | db1(db).keys()) == 60
    reconcile(db, TABLE, "nightly")
    assert published(db) == {(f"s{n}", f"y{n}") for n in range(30)}


def test_it_runs_beside_writers(db, dsn):
    deploy(
        db,
        classes={m: {"ceiling": c} for m, c in CEILINGS.items()},
        matchers={m: {"class": m} for m in CEILINGS},
    )
    batches = [random_claims(random.Random(seed), f"{seed}") for seed in range(6)]

    def write():
        with connect(dsn) as writer:
            for claims in batches:
                for (ends, matcher), (claimed, _) in claims.items():
                    link = pair(*ends, claimed, matcher=matcher)
                    transact(writer, partial(submit, writer, link))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            reconcile(db, TABLE, "meanwhile", batch_size=3)
        writing.result()
    reconcile(db, TABLE, "at the end")
    assert published(db) == set().union(*(best_first(claims, set()) for claims in batches))


def test_a_tie_between_links_that_fall_is_settled_in_one_run(db):
    insert(db, pair("a", "y"))
    insert(db, pair("a", "x"))
    set_factor(db, 0.5)
    reconcile(db, TABLE, "The factor fell")
    assert reconcile(db, TABLE).changes == []
