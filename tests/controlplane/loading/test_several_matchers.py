"""Files in which matchers meet on a link, and files that are all they claim. All synthetic."""

import json

import pytest

from linkgate.database import records
from linkgate.loading import claims as loading
from linkgate.loading import outcomes as recording
from linkgate.review.reconcile import reconcile
from tests.support.links import (
    TABLE,
    claim,
    db1,
    events,
    on_pair,
    pair,
    published,
    queue,
    set_table,
    stored,
    upsert,
)
from tests.support.logins import login


def lines(*links):
    return "".join(json.dumps(each) + "\n" for each in links)


def by(matcher, n, score=90, **fields):
    return claim(n, score, matcher=matcher, **fields)


def claims(db):
    rows = records(db, "SELECT * FROM linkgate.link_claims WHERE NOT withdrawn")
    return {(r["link_key"]["source_id"], r["matcher"]): r["claimed_score"] for r in rows}


@pytest.fixture(params=[1, 100], ids=["apart", "one batch"])
def batches(request, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", request.param)
    monkeypatch.setattr(recording, "BATCH_ROWS", request.param)


@pytest.mark.parametrize("keys", [{}, {"keep": "best"}, {"symmetric": True}], ids=str)
def test_each_matchers_claim_is_judged_and_a_reload_changes_nothing(db, twice, role, batches, keys):
    set_table(db, **keys)
    turned = {"source_id": "b:1", "target_id": "a:1"} if "symmetric" in keys else {}
    rows = [by("x", 1, 85), by("x", 1), by("y", 1, 88, **turned), by("x", 2, 30), by(None, 2)]
    rows += [by("x", 3), by("y", 3, 60)]

    counts = twice("load", lines(*rows), "--dsn", login(role("writer")))

    assert counts["repeated_key"] == 1
    assert claims(db) == {
        ("a:1", "x"): 90,
        ("a:1", "y"): 88,
        ("a:2", "x"): 30,
        ("a:2", None): 90,
        ("a:3", "x"): 90,
        ("a:3", "y"): 60,
    }
    assert stored(db)["matcher"] == ("x" if "keep" in keys else "y")
    assert [item["reason"] for item in queue(db)] == [
        "disagreement" if "keep" in keys else "score_drop"
    ]


def test_news_from_one_matcher_is_judged_and_so_is_a_file_that_another_has_overwritten(db, run):
    text = lines(by("x", 1), by("y", 1, 88))
    run("load", text)
    assert run("load", text, "--dry-run") == run("load", text) == {"passed": 1, "unchanged": 1}

    upsert(db, by("z", 1, 89))
    assert run("load", text) == {"passed": 2}
    assert stored(db)["matcher"] == "y"

    run("load", lines(by("x", 1, 95), by("y", 1, 88)))
    assert claims(db)["a:1", "x"] == 95
    run("load", lines(by("x", 1, 95, requires_review=True), by("y", 1, 88)))
    assert stored(db)["requires_review"]


def test_outcomes_with_and_without_a_matcher_settle_once(db, twice, batches):
    for matcher in "xy":
        upsert(db, *(by(matcher, n) for n in (1, 2, 3)))
    rows = ["1,no,", "2,yes,x", "3,no,x", "1,yes,x", "2,no,", "3,yes,y"]
    text = "".join(f"a:{row[0]},b:{row}\n" for row in rows)

    twice("outcomes", f"source_id,target_id,outcome,matcher\n{text}")

    said = [(e["link_key"]["source_id"], e["body"]) for e in events(db, "outcome")]
    assert sorted((link, body["matcher"], body["word"]) for link, body in said) == [
        *[("a:1", "x", "yes"), ("a:1", "y", "no"), ("a:2", "x", "no"), ("a:2", "y", "no")],
        *[("a:3", "x", "no"), ("a:3", "y", "yes")],
    ]
    assert published(db) == {("a:1", "b:1"), ("a:3", "b:3")}


def test_a_complete_file_withdraws_its_matchers_other_links(db, cli, twice, role):
    upsert(db, by("x", 1), by("x", 2), by("x", 3, 30), by("y", 4), by("x", 5), by("z", 6))
    text = lines(by("x", 1), by("y", 2), by("x", 5, evidence=[]), by("z", 7, evidence=[]))
    load = ("load", "-", "--table", TABLE, "--complete", "--dsn", login(role("writer")))

    foreseen = json.loads(cli(*load, "--dry-run", "--json", input=text).stdout)["withdrawn"]
    assert [(each["matcher"], each["links"]) for each in foreseen] == [("x", 2), ("y", 1)]
    assert events(db, "withdrawal") == []
    assert "withdrawn by y: 1, of which 1 are stored" in cli(*load, input=text).stdout

    assert set(claims(db)) == {("a:1", "x"), ("a:2", "y"), ("a:5", "x"), ("a:6", "z")}
    twice("load", lines(by("x", 1), by("y", 2), by("x", 5)), "--complete")
    assert (db1(db), [item["reason"] for item in queue(db)]) == ({}, ["withdrawn"])
    reconcile(db, TABLE, "nightly")
    assert {source for source, _ in published(db)} == {"a:1", "a:2", "a:5", "a:6"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (lines(by("x", 1)) + "{broken\n", "1 of the rows failed"),
        (lines(by("x", 1, evidence=[])), "no valid claim"),
        (",".join(claim()) + "\n", "no valid claim"),
        (lines(by("x", 1), by(None, 3)), "line 2 names no matcher"),
    ],
    ids=["unreadable", "invalid", "empty", "unnamed"],
)
def test_a_doubtful_file_withdraws_nothing(db, cli, text, why):
    upsert(db, by("x", 2), by(None, 4))

    result = cli("load", "-", "--table", TABLE, "--complete", input=text)

    assert (result.exit_code, events(db, "withdrawal")) == (1, [])
    assert why in result.stderr


def test_a_load_that_is_cut_short_withdraws_nothing(db, cli, monkeypatch):
    upsert(db, by("x", 2))
    db.execute(f"""
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END';
        CREATE TRIGGER hang_up BEFORE INSERT ON {TABLE}
        FOR EACH ROW WHEN (NEW.confidence_score = 30) EXECUTE FUNCTION hang_up()""")
    monkeypatch.setattr(loading, "BATCH_ROWS", 1)
    text = lines(by("x", 1), by("x", 3, 30), by("x", 2))

    assert cli("load", "-", "--table", TABLE, "--complete", input=text).exit_code != 0
    assert (bool(stored(db, 1)), events(db, "withdrawal")) == (True, [])


def test_outcomes_decide_and_a_refusal_is_named_by_its_line(db, cli, twice, role, batches):
    set_table(db, cardinality="one_to_one")
    upsert(db, pair("a", "x"), pair("a", "y", 80), pair("b", "z", 30), pair("b", "w", 20))
    on_pair(db, "confirm", "a", "x")
    text = "source_id,target_id,outcome\na,y,yes\na,x,no\nb,z,yes\nb,w,yes\n"
    options = ("--decide", "-m", "checked", "--dsn", login(role("linkgate_reviewer")))

    for dry_run, after in ((["--dry-run"], {("a", "x")}), ([], {("a", "y"), ("b", "z")})):
        result = cli("outcomes", "-", "--table", TABLE, "--json", *options, *dry_run, input=text)
        assert json.loads(result.stdout)["decisions"] == {"confirmed": 2, "retracted": 1}
        assert (result.exit_code, published(db)) == (1, after)
        assert "Line 5: refused" in result.stderr
        assert ("linkgate reconcile --table" in result.stderr) == (not dry_run)
    assert twice("outcomes", text, *options, exit_code=1)["refused"] == 1


@pytest.mark.parametrize(
    "options", [["--decide"], ["-m", "why"], ["--decide", "-m", "why", "--trial"]]
)
def test_a_decision_needs_a_note_and_no_trial(db, cli, options):
    result = cli("outcomes", "-", "--table", TABLE, *options, input="")
    assert (result.exit_code, "--decide" in result.stderr) == (2, True)
