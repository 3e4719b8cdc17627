import csv
import io
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.verify import verify
from linkgate.cli import review_pass
from linkgate.database import scalar
from linkgate.review.decide import Decision, decide
from linkgate.review.queue import Filters, find
from tests.support.kinds import CLAIM
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    events,
    key,
    queue,
    set_factor,
    stored,
    submit,
    submit_many,
)


def hold(db, numbers, score=60, **fields):
    submit_many(db, [claim(n, 90, **fields) for n in numbers])
    held = submit_many(db, [claim(n, score, **fields) for n in numbers])
    return [report["review_item"] for report in held]


def test_list_filters_and_show_compares(db, review):
    evidence = [{"signal_name": "full_name", "weight": 0.2, "origin": "\x1b[2Jforum"}]
    submit_many(db, [claim(1, matcher="a"), claim(2, matcher="b"), claim(3, requires_review=True)])
    item = submit(db, claim(1, 60, matcher="a", evidence=evidence))["review_item"]
    set_factor(db, 0.8)
    submit(db, claim(2, matcher="b"))

    def listed(*filters):
        return [each["link_key"]["source_id"] for each in review("list", "--json", *filters)]

    assert listed() == listed("--table", "DB2.entity_links") == ["a:3", "a:1", "a:2"]
    assert listed("--matcher", "a") == listed("--reason", "score_drop") == ["a:1"]
    assert listed("--cause", "factor") == listed("--key", json.dumps(key(2))) == ["a:2"]
    assert listed("--table", "db2.identity_matches") == []
    assert "Showing 1 of 3" in review("list", "--limit", 1)
    shown = [line.split() for line in review("show", item).splitlines()]
    assert ["signal", "full_name", "0.7", "0.2", "*"] in shown
    assert ["signal", "birth_year", "0.3", "-", "*"] in shown
    assert ["origin", "\\x1b[2Jforum", "*"] in shown
    assert "not open" in review("show", 999999, exit_code=1)


def test_a_bulk_decision_needs_a_note_and_a_choice_and_outlives_a_failure(db, review):
    hold(db, range(30), matcher="a")
    hold(db, [40], 30, matcher="a")
    hold(db, [50], matcher="b")
    db.execute(f"ALTER TABLE {TABLE} ADD CHECK (source_id <> 'a:7' OR confidence_score > 80)")
    review("approve", "--all", exit_code=2)
    review("approve", "--all", "-m", " ", exit_code=2)
    review("approve", "-m", "why", exit_code=2)
    review("--matcher", "b", "approve", "--all", "-m", "why", exit_code=2)
    assert "not an outcome" in review("approve", "--all", "-m", "x", "--outcome", "eh", exit_code=2)
    command = ("approve", "--matcher", "a", "-m", "why", "--json")

    rehearsed = review(*command, "--dry-run", exit_code=1)["items"]
    assert (len(queue(db)), events(db, "review")) == (32, [])
    done = review(*command, exit_code=1)["items"]

    assert Counter(each["link"] for each in done) == {"stored": 29, "moved to DB1": 1, None: 1}
    assert [each["link"] for each in rehearsed] == [each["link"] for each in done]
    assert [item["link_key"] for item in queue(db)] == [key(7), key(50)]
    assert {event["body"]["note"] for event in events(db, "review")} == {"why"}


def test_a_proposal_that_came_after_the_reviewer_looked_is_not_approved(db, review, role):
    (item,) = hold(db, [1])
    reviewer = role("linkgate_reviewer")
    looked_at = find(reviewer, Filters())
    submit(db, claim(1, 55))

    assert "newer" in review("approve", item, "--seen", item, "-m", "fine", exit_code=1)
    for action in ("approve", "reject", "retract"):
        (result,) = decide(reviewer, Decision(action, "fine", "success"), looked_at)
        assert "newer proposal" in result.error
    assert (stored(db)["confidence_score"], events(db, "outcome")) == (90, [])


def test_two_reviewers_at_once_decide_each_item_once(db, role):
    hold(db, range(60))
    items = find(db, Filters())
    work = [
        (role("linkgate_reviewer"), Decision("reject", "one"), items),
        (role("linkgate_reviewer"), Decision("retract", "other"), items[::-1]),
    ]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda each: list(decide(*each)), work))

    won = [each.item["id"] for own in results for each in own if not each.error]
    logged = [event["body"]["item"] for event in events(db, "review")]
    assert sorted(won) == sorted(logged) == [item["id"] for item in items]


def test_an_outcome_is_about_the_link_and_a_failure_that_stays_stored_returns(db, review):
    kept, removed, forgotten = hold(db, [1, 2, 3])

    review("reject", kept, "--outcome", "yes", "-m", "the stored link is right")
    review("retract", removed, "--outcome", "no", "-m", "two people")
    told = review("reject", forgotten, "--outcome", "no", "-m", "oops")

    pairs = [(e["body"]["outcome"], e["body"]["claimed_score"]) for e in events(db, "outcome")]
    assert pairs == [("success", 60), ("failure", 60), ("failure", 60)]
    assert "queued again" in told
    assert [(item["link_key"], item["reason"]) for item in queue(db)] == [
        (key(3), "failed_outcome")
    ]
    assert "not among those waiting" in review("reject", kept, "-m", "again", exit_code=1)


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_deciding_a_hold_does_not_settle_a_failure(db, review, action):
    def record(n, outcome):
        db.execute("SELECT linkgate.record_outcome(%s, %s, %s)", [TABLE, Jsonb(key(n)), outcome])

    submit_many(db, [claim(n, 90) for n in (1, 2, 3, 4)])
    record(1, "failure")
    record(3, "failure")
    items = [submit(db, claim(n, 60))["review_item"] for n in (1, 2, 3, 4)]
    record(2, "failure")
    review(action, items[2], "--outcome", "success", "-m", "the failure was a mistake")
    assert "queued again" in review(action, "--all", "-m", "only the scores were looked at")
    assert [(item["link_key"], item["reason"]) for item in queue(db)] == [
        (key(n), "failed_outcome") for n in (1, 2)
    ]
    assert [stored(db, n)["requires_review"] for n in (1, 2, 3, 4)] == [True, True, False, False]
    assert verify(db).ok
    review(action, "--reason", "failed_outcome", "-m", "kept on purpose")
    assert queue(db) == []


def test_a_filter_is_respelled_or_refused_and_never_just_misses(db, review, cli):
    db.execute(f"CREATE TABLE public.l (a bigint, b uuid, {CLAIM}, PRIMARY KEY (a, b))")
    deploy(db, tables={"public.l": {"key": ["a", "b"]}})
    given = {"a": "3", "b": str(UUID(int=0xABC)).upper()}
    fields = dict(list(claim(requires_review=True).items())[2:])
    db.execute("SELECT linkgate.submit('l', %s)", [Jsonb(given | fields)])
    assert len(review("list", "--table", "l", "--key", json.dumps(given), "--json")) == 1
    assert len(review("list", "--key", json.dumps(given), "--json")) == 1
    assert "--table" in review("list", "--key", '{"c": 1}', exit_code=2)
    deploy(db, tables={"public.l": None})
    assert cli("explain", "l", json.dumps(given)).exit_code == 0
    assert "never been guarded" in review("list", "--table", "public.k", exit_code=2)
    assert "factor" in review("reject", "--cause", "factr", "-m", "x", exit_code=2)
    assert "score_drop" in review("list", "--reason", "drop", exit_code=2)


def test_retract_reinstate_and_promote(db, review):
    guess = [{"signal_name": "hunch", "weight": 1, "source": "inference"}]
    submit_many(db, [claim(1), claim(2, 70, evidence=guess), claim(3, 20)])
    link = ("--table", TABLE, "--key", json.dumps(key(1)), "-m", "why")

    review("retract", *link)
    assert submit(db, claim(1))["reason"] == "retracted"
    assert "has no link" in review("retract", *link, exit_code=1)
    (retracted,) = review("list", "--retracted", "--json")
    review("reinstate", retracted["id"], "-m", "a mistake")
    assert submit(db, claim(1))["status"] == "PASSED"

    assert "speculative" in review("promote", "--all", "-m", "checked", exit_code=1)
    assert stored(db, 2)["confidence_score"] == 70
    assert [each["link_key"] for each in review("list", "--db1", "--json")] == [key(3)]


def test_the_keyboard_pass(db, review, monkeypatch):
    items = hold(db, range(1, 8))
    shown = review_pass.print_item

    def while_the_reviewer_reads(item):
        shown(item)
        if item["latest_event"] == items[3]:
            submit(db, claim(4, 55))
            db.execute("SELECT linkgate.reject(%s, 'elsewhere')", [items[4]])

    monkeypatch.setattr(review_pass, "print_item", while_the_reviewer_reads)

    output = review(input="?ay\nfirst\n" + "abs" + "xn\n" + "as\n" + "rs\n" + "rs\n" + "q")

    decided = [(e["body"]["action"], e["body"]["note"]) for e in events(db, "review")]
    assert [action for action, _ in decided] == ["approve", "retract", *["reject"] * 3]
    assert {note for _, note in decided} == {"first", "elsewhere"}
    assert [event["body"]["outcome"] for event in events(db, "outcome")] == ["success", "failure"]
    assert "newer proposal" in output
    assert [item["link_key"] for item in queue(db)] == [key(2), key(7)]


def test_a_sample_spreads_over_bands_and_reads_back(db, cli, review, tmp_path):
    deploy(db, matchers={"a": {}, "b": {}})
    submit_many(db, [claim(n, 95, matcher="a") for n in range(40)])
    submit_many(db, [claim(n, 30, matcher="a") for n in range(40, 45)])
    submit_many(db, [claim(50, 70, matcher="b", source_id="=007"), claim(51, 70, matcher="b")])
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'yes')", [TABLE, json.dumps(key(0))])

    def draw(size, seed=0):
        return review("sample", "--table", TABLE, "-n", size, "--seed", seed, "--json")

    assert sorted(row["band"] for row in draw(2)) == [25, 70]
    assert Counter(row["verdict"] for row in draw(6)) == {"passed": 4, "DB1": 2}
    assert draw(10) == draw(10) != draw(10, seed=1)
    assert len(draw(100)) == 46

    sheet = tmp_path / "sheet.csv"
    review("sample", "--table", TABLE, "-n", 6, "-o", sheet)
    review("sample", "--table", TABLE, "-o", sheet, exit_code=2)
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    submit_many(db, [claim(n, 10, matcher="a") for n in range(40, 45)])
    filled = io.StringIO()
    writer = csv.DictWriter(filled, list(rows[0]))
    writer.writeheader()
    writer.writerows(row | {"outcome": "Yes"} for row in rows)
    assert cli("outcomes", "-", "--table", TABLE, input=filled.getvalue()).exit_code == 0
    scores = scalar(
        db, "SELECT array_agg(claimed_score ORDER BY claimed_score) FROM linkgate.outcomes"
    )
    assert scores == [30, 30, 70, 70, 95, 95, 95]
