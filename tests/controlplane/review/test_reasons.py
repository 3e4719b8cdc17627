"""The review commands on each kind of item: what they advise is what happens."""

import json
import re
import shlex

import pytest

from linkgate.review.decide import Decision, decide
from linkgate.review.queue import Filters, find
from tests.support.links import (
    TABLE,
    claim,
    events,
    key,
    queue,
    set_table,
    stored,
    submit,
    submit_many,
)
from tests.support.logins import login
from tests.support.records import map_records

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture(autouse=True)
def artists(db):
    map_records(db)
    set_table(db, cardinality="one_to_one", keep="best", dataset="prefix", symmetric=True)


def conflict(db):
    submit(db, claim(1, 80, matcher="m"))
    submit(db, claim(1, 95, matcher="m", target_id="b:2"))


def rival_gone(db):
    conflict(db)
    db.execute("CREATE TEMP TABLE claimed AS SELECT 'a:1' AS source_id, 'b:1' AS target_id")
    db.execute("SELECT linkgate.withdraw(%s, 'm', 'claimed')", [TABLE])


def tie(db):
    submit(db, claim(1, 80, matcher="m"))
    submit(db, claim(1, 80, matcher="m", target_id="b:2"))


def disagreement(db):
    submit(db, claim(1, 80, matcher="m"))
    submit(db, claim(1, 20, matcher="other"))


def withdrawn(db):
    submit(db, claim(1, 80, matcher="m"))
    db.execute("CREATE TEMP TABLE claimed AS SELECT 'a:9' AS source_id, 'b:9' AS target_id")
    db.execute("SELECT linkgate.withdraw(%s, 'm', 'claimed')", [TABLE])


def chain(db):
    links = (("b:1", "c:1"), ("c:1", "a:2"))
    submit_many(db, [claim(1, 80), *(claim(source_id=a, target_id=b) for a, b in links)])
    db.execute("SELECT linkgate.queue_entity_conflicts(%s)", [TABLE])


def false(db):
    submit(db, claim(1, 80))
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'no')", [TABLE, json.dumps(key(1))])


def partner(db):
    query = f"SELECT target_id, confidence_score FROM {TABLE}_published WHERE source_id = 'a:1'"
    return db.execute(query).fetchone()


KEPT, CONFIRMED = ("b:1", 80), ("b:1", 100)


@pytest.mark.parametrize(
    ("arrange", "told", "advised"),
    [
        (
            conflict,
            "b:2 Ada Lynd 2 m 95 in DB1",
            {"approve": ("b:2", 95), "reject": KEPT},
        ),
        (rival_gone, "has gone since", {"reject": KEPT}),
        (tie, "exactly as high", {"approve": ("b:2", 80), "reject": KEPT}),
        (disagreement, "other 20 20 full_name 0.7, birth_year 0.3", {"reject": KEPT}),
        (withdrawn, "m (withdrawn) 80", {"approve": None, "reject": KEPT}),
        (chain, "a:2 Ada Lind 2 a", {"approve": KEPT}),
        (false, "failure postgres", {}),
    ],
)
def test_show_advises_commands_that_do_what_it_says(db, review, arrange, told, advised):
    arrange(db)
    (item,) = queue(db)
    listed = review("list", "--reason", item["reason"], "--cause", item["cause"])
    assert "Ada Lind 1 + Ada Lynd 1" in listed

    shown = review("show", item["id"])
    assert told in " ".join(shown.split())
    assert "Name Ada Lind 1 Ada Lynd 1 " in " ".join(shown.split())
    commands = [shlex.split(each) for each in re.findall("linkgate review (.*)", shown)]
    after = advised | {"confirm": CONFIRMED, "retract": None}
    assert {each[0] for each in commands} == after.keys()
    for action, *_ in commands:
        with db.transaction(force_rollback=True):
            (result,) = decide(db, Decision(action, "why"), find(db, Filters()))
            assert (result.error, partner(db)) == (None, after[action])
    review(*commands[0])
    assert (queue(db), partner(db)) == ([], after[commands[0][0]])


def test_confirm_and_unconfirm(db, review):
    conflict(db)
    submit(db, claim(3, 20))
    waiting = {each["link_key"]["target_id"]: each for each in review("list", "--db1", "--json")}
    assert waiting["b:2"]["rival"] == key(1)
    ids = [each["id"] for each in waiting.values()]
    assert "is true" in review("confirm", *ids, "--outcome", "No", "-m", "x", exit_code=2)

    told = review("confirm", *ids, "--outcome", "Yes", "-m", "In the catalogue")

    assert [" ".join(line.split()) for line in told.splitlines()[1:3]] == [
        "2 confirmed",
        "1 moved to DB1, as a rival",
    ]
    assert (partner(db), stored(db, 3)["confidence_score"]) == (("b:2", 100), 100)
    by_key = ("--table", TABLE, "--key", json.dumps(key(1)), "-m", "why")
    assert "unconfirm" in review("confirm", *by_key, exit_code=1)
    assert "linkgate explain" in review("approve", *by_key, exit_code=1)
    assert "not confirmed" in review("unconfirm", *by_key, exit_code=1)
    confirmed = review("list", "--confirmed", "--json")
    assert [each["note"] for each in confirmed] == ["In the catalogue"] * 2

    review("unconfirm", *(each["id"] for each in confirmed), "-m", "The wrong catalogue")

    assert (partner(db), stored(db, 3)) == (("b:2", 95), None)
    assert review("list", "--confirmed", "--json") == []


def test_the_keyboard_picks_a_rival_and_confirms(db, review):
    conflict(db)
    submit(db, claim(3, requires_review=True))

    output = review("-m", "looked", input="2c")

    assert "[a] approve: stores the strongest rival in this link's place" in output
    assert "Name Ada Lind 1 Ada Lynd 1 Ada Lynd 2 *" in " ".join(output.split())
    assert "[2] pick b:2 Ada Lynd 2" in output
    assert (partner(db), stored(db, 3)["confidence_score"]) == (("b:2", 100), 100)
    outcomes = [event["body"]["outcome"] for event in events(db, "outcome")]
    assert outcomes == ["failure", "success", "success"]


def test_an_item_is_shown_to_an_auditor_and_when_its_table_is_detached(db, cli, role):
    conflict(db)
    show = ("review", "show", queue(db)[0]["id"], "--dsn", login(role("linkgate_auditor")))
    assert "b:2" in cli(*show).output
    assert cli("detach", TABLE, "-m", "A migration").exit_code == 0
    assert "b:2" in cli(*show).output
    assert cli("attach", TABLE, "-m", "Done").exit_code == 0
