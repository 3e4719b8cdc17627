"""What a person has said of a link outlasts every later claim."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import records, scalar
from linkgate.review.reconcile import reconcile
from tests.support.clusters import until
from tests.support.links import (
    ONE_SIGNAL,
    TABLE,
    TWO_SIGNALS,
    check,
    db1,
    decide,
    deploy,
    events,
    insert,
    on_pair,
    pair,
    pair_key,
    published,
    queue,
    set_factor,
    set_table,
    submit,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")

AX = {("a", "x")}


@pytest.fixture
def reviewer(role):
    return role("linkgate_reviewer")


@pytest.fixture
def writer(role):
    return role("writer")


def label(db, source, target, word):
    return on_pair(db, "record_outcome", source, target, word)


def row(db, *columns):
    return db.execute(f"SELECT {', '.join(columns)} FROM {TABLE} WHERE target_id = 'x'").fetchone()


def reasons(db):
    return [item["reason"] for item in queue(db)]


def withdraw(db, matcher, *kept, dry_run=False):
    with db.transaction():
        db.execute("CREATE TEMP TABLE claimed (source_id text, target_id text) ON COMMIT DROP")
        db.cursor().executemany("INSERT INTO claimed VALUES (%s, %s)", kept)
        return scalar(
            db, "SELECT linkgate.withdraw(%s, %s, 'claimed', %s)", [TABLE, matcher, dry_run]
        )


@pytest.mark.parametrize("before", [[pair("a", "x")], [pair("a", "x", 30)], []])
def test_a_failure_unpublishes_whenever_the_link_is_written(db, reviewer, writer, before):
    for link in before:
        submit(writer, link)
    label(reviewer, "a", "x", "failure")
    assert published(db) == set()
    submit(writer, pair("a", "x", 95, matcher="another"))
    assert (published(db), reasons(db)) == (set(), ["failed_outcome"])
    assert row(db, "confidence_score", "requires_review") == (95, True)
    label(reviewer, "a", "x", "success")
    assert published(db) == AX


def test_a_reviewer_settles_a_failure(db, reviewer):
    insert(db, pair("a", "x"))
    label(db, "a", "x", "failure")
    assert len(records(reviewer, "TABLE linkgate.known_false_links")) == 1
    decide(reviewer, "reject", queue(db)[0]["id"])
    label(db, "a", "x", "failure")
    assert (published(db), queue(db)) == (AX, [])


@pytest.mark.parametrize("overruled", [False, True])
@pytest.mark.parametrize("corrected", [False, True])
def test_a_delete_leaves_a_failure_standing_unless_it_is_corrected_meanwhile(
    db, reviewer, writer, overruled, corrected
):
    set_table(db, on_delete="record")
    insert(db, pair("a", "x"))
    label(db, "a", "x", "failure")
    if overruled:
        decide(db, "reject", queue(db)[0]["id"])
    with ThreadPoolExecutor() as pool:
        with reviewer.transaction():
            label(reviewer, "a", "x", "success" if corrected else "failure")
            delete = pool.submit(writer.execute, f"DELETE FROM {TABLE}")
            until(lambda: delete.done() or records(db, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert delete.result().rowcount == 1
    insert(writer, pair("a", "x"))
    assert published(db) == (AX if corrected else set())


def test_a_changed_mapping_queues_the_links_that_it_turns_false(db):
    deploy(db, outcomes={"partial": ["partial", "dubious"]})
    insert(db, pair("a", "x"), pair("b", "y"))
    label(db, "a", "x", "dubious")
    label(db, "b", "y", "no")
    deploy(db, outcomes={"partial": ["no"], "failure": ["dubious"]})
    assert published(db) == {("b", "y")}
    assert pair_key("a", "x") in [item["link_key"] for item in queue(db)]


@pytest.mark.parametrize("undo", ["corrected", "settled"])
def test_a_false_link_gives_up_its_seat_and_does_not_take_it_back(db, undo):
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "x", 95))
    label(db, "a", "x", "failure")
    assert submit(db, pair("a", "y", 70))["status"] == "PASSED"
    if undo == "corrected":
        label(db, "a", "x", "success")
    else:
        assert decide(db, "reject", queue(db)[0]["id"])["link"] == "moved to DB1"
    assert (published(db), db1(db)) == ({("a", "y")}, {("a", "x"): "outranked"})
    reconcile(db, TABLE, "nightly")
    assert published(db) == AX


@pytest.mark.parametrize(
    "claims",
    [
        [pair("a", "x")],
        [pair("a", "x", 20)],
        [pair("a", "x"), pair("a", "x", 55)],
        [pair("a", "y", 99), pair("a", "x")],
    ],
    ids=["stored", "in DB1", "held", "outranked"],
)
def test_a_confirmed_link_is_published_and_stays(db, reviewer, writer, claims):
    set_table(db, cardinality="one_to_one", on_block="reject")
    set_factor(db, 0.9)
    for link in claims:
        submit(writer, link)
    assert on_pair(reviewer, "confirm", "a", "x")["score"] == 100
    assert (published(db), queue(db)) == (AX, [])
    tier, evidence = row(db, "confidence_tier", "evidence")
    assert (tier, evidence[:2], evidence[2]["source"]) == (
        "VERIFIED",
        TWO_SIGNALS,
        "direct_observation",
    )
    assert events(db, "application")[-1]["body"]["role"] == reviewer.info.user
    assert on_pair(reviewer, "confirm", "a", "x")["link"] == "unchanged"

    assert upsert(writer, pair("a", "x", 10, matcher="doubter")) == 1
    assert submit(writer, pair("a", "z", 100))["reason"] == "outranked"
    assert reconcile(reviewer, TABLE, "nightly").links("removed") == 0
    assert (row(db, "confidence_score", "requires_review"), queue(db)) == ((100, False), [])
    doubt = "SELECT claimed_score, reason FROM linkgate.link_claims WHERE matcher = 'doubter'"
    assert reviewer.execute(doubt).fetchall() == [(10, "confirmed")]


def test_rule_5_gives_a_confirmed_link_its_tier(db):
    hunch = [{"signal_name": "hunch", "weight": 1, "source": "inference"}]
    upsert(db, pair("a", "x", 70, evidence=hunch), pair("b", "y", 70, evidence=ONE_SIGNAL))
    assert [on_pair(db, "confirm", *ends)["tier"] for ends in ("ax", "by")] == [
        "PROBABLE",
        "VERIFIED",
    ]


def test_only_a_reviewer_undoes_a_confirmation(db, reviewer, writer):
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "y", 90), pair("a", "x", 70))
    on_pair(reviewer, "confirm", "a", "x")
    with pytest.raises(psycopg.Error, match="has a rival that is confirmed"):
        on_pair(reviewer, "confirm", "a", "y")
    with pytest.raises(psycopg.Error, match="has no claim"):
        on_pair(reviewer, "confirm", "b", "z")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        on_pair(writer, "unconfirm", "a", "x")
    assert on_pair(reviewer, "unconfirm", "a", "x")["link"] == "moved to DB1"
    assert (published(db), db1(db)) == ({("a", "y")}, {("a", "x"): "outranked"})


def test_deciding_outcomes(db, reviewer):
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "y", 90), pair("a", "x", 30), pair("b", "z", 30), pair("c", "x", 20))

    def send(**words):
        items = [{"key": pair_key(*ends), "outcome": word} for ends, word in words.items()]
        found = scalar(
            reviewer, "SELECT linkgate.decide_outcomes(%s, %s, 'sheet')", [TABLE, Jsonb(items)]
        )
        return [each.get("decision") for each in found]

    words = {"ax": "yes", "ay": "no", "bz": "no", "cx": "yes", "dw": "yes"}
    assert send(**words) == ["confirmed", "retracted", "retracted", "refused", None]
    assert send(**words) == ["unchanged", "unchanged", "unchanged", "refused", None]
    assert (published(db), queue(db)) == (AX, [])
    assert submit(db, pair("b", "z"))["reason"] == "retracted"
    assert send(bz="yes") == ["confirmed"]
    assert published(db) == AX | {("b", "z")}


def test_a_rejected_proposal_stays_rejected(db, writer):
    upsert(writer, pair("a", "x", 95))
    decide(db, "reject", submit(writer, pair("a", "x", 70))["review_item"])
    for score in (70, 51):
        assert check(writer, pair("a", "x", score))["reason"] == "rejected"
        assert submit(writer, pair("a", "x", score))["reason"] == "rejected"
    assert (queue(db), row(db, "confidence_score", "requires_review")) == ([], (95, False))
    against = [*TWO_SIGNALS, {"signal_name": "death_year", "weight": -0.1}]
    for news in (
        {"score": 50},
        {"score": 70, "evidence": against},
        {"score": 70, "matcher": "other"},
    ):
        report = submit(writer, pair("a", "x", **news))
        assert report["held"]
        decide(db, "reject", report["review_item"])


def test_a_rerun_erases_no_objection(db):
    upsert(db, pair("a", "x", 95, matcher="careless"))
    upsert(db, pair("a", "x", 20, matcher="careful"))
    upsert(db, pair("a", "x", 96, matcher="careless"))
    (item,) = queue(db)
    assert (item["proposed_matcher"], item["proposed_score"]) == ("careful", 20)
    assert [(c["matcher"], c["claimed_score"]) for c in item["claims"]] == [
        ("careful", 20),
        ("careless", 96),
    ]
    assert decide(db, "approve", item["id"])["link"] == "moved to DB1"


def test_keep_best(db, writer):
    set_table(db, keep="best", on_block="reject")
    deploy(
        db,
        classes={"half": {"ceiling": 0.4}},
        matchers={"loud": {"class": "half"}, "a": {}, "b": {}},
    )
    upsert(writer, pair("a", "x", 70, matcher="b"))
    upsert(writer, pair("a", "x", 90, matcher="a"))
    assert submit(writer, pair("a", "x", 100, matcher="loud"))["reason"] == "weaker_claim"
    assert upsert(writer, pair("a", "x", 85, matcher="b")) == 1
    assert (row(db, "matcher", "confidence_score"), queue(db)) == (("a", 90), [])

    assert submit(writer, pair("a", "x", 30, matcher="b"))["reason"] == "disagreement"
    upsert(writer, pair("a", "x", 91, matcher="a"))
    reconcile(db, TABLE, "nightly")
    assert (row(db, "confidence_score", "link_hold"), reasons(db)) == ((91, None), ["disagreement"])
    decide(db, "approve", queue(db)[0]["id"])
    assert submit(writer, pair("a", "x", 30, matcher="b"))["reason"] == "rejected"
    assert (published(db), queue(db)) == (AX, [])


def test_withdrawn_links_are_queued_and_then_dropped(db, writer):
    set_table(db, keep="best")
    upsert(db, *(pair(s, t, matcher="m") for s, t in ("ax", "by", "cz", "dw", "ev", "fu")))
    upsert(db, pair("b", "y", 70, matcher="other"), pair("g", "t", 30, matcher="m"))
    on_pair(db, "confirm", "f", "u")
    counts = {"withdrawn": 6, "queued": 4}
    assert (withdraw(writer, "m", ("e", "v"), dry_run=True), queue(db)) == (counts, [])
    assert withdraw(writer, "m", ("e", "v")) == counts
    assert (reasons(db), db1(db), len(published(db))) == (["withdrawn"] * 4, {}, 6)

    upsert(writer, pair("c", "z", matcher="m"))
    decide(db, "reject", queue(db)[3]["id"])
    reconcile(db, TABLE, "nightly")
    assert published(db) == {tuple(each) for each in ("by", "cz", "dw", "ev", "fu")}
    assert scalar(db, f"SELECT matcher FROM {TABLE} WHERE source_id = 'b'") == "other"
    assert withdraw(writer, "m", ("e", "v"), ("c", "z")) == {"withdrawn": 0, "queued": 0}
    assert queue(db) == []
    assert submit(writer, pair("a", "x", matcher="m"))["status"] == "PASSED"


def test_withdrawing_needs_the_matchers_role(db, writer, reviewer):
    deploy(db, matchers={"m": {"roles": ["somebody_else"]}})
    for caller, matcher in ((writer, "m"), (reviewer, "other")):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            withdraw(caller, matcher)
