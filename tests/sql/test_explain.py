import json

import pytest
from psycopg import errors
from psycopg.types.json import Jsonb

from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.lifecycle.scripts import code_hash
from linkgate.server import temporary_server
from tests.support.histories import OTHERS, decide, record, tighten, varied_history
from tests.support.links import (
    TABLE,
    TWO_SIGNALS,
    claim,
    deploy,
    insert,
    key,
    on_pair,
    pair,
    pair_key,
    set_table,
    submit,
)
from tests.support.servers import SETTINGS, VERSION
from tests.support.tampering import set_guard


def explain(db, n=1, at=None, table=TABLE):
    link = key(n) if isinstance(n, int) else n
    return scalar(db, "SELECT linkgate.explain(%s, %s, %s)", [table, Jsonb(link), at])


def told(cli, n, *options):
    result = cli("explain", TABLE, json.dumps(key(n)), *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def now(db):
    return scalar(db, "SELECT clock_timestamp()")


def test_a_stored_link_is_explained_to_an_auditor_who_cannot_write(db, role, cli):
    varied_history(db)
    auditor = role("linkgate_auditor")
    auditor.execute("SET default_transaction_read_only = on")
    story = explain(auditor)
    assert (story["state"], story["score"], story["tier"]) == ("stored", 65, "PROBABLE")
    assert story["claim"]["claimed_score"] == 90
    assert (story["claim"]["matcher"], story["evidence"]) == ("names", TWO_SIGNALS)
    assert (story["db_role"], story["policy_version"]) == (db.info.user, 2)
    assert (story["code_hash"], story["factor"]) == (code_hash(), 0.7332)
    assert [pair["link_key"] for pair in story["pairs"]] == [key(n) for n in OTHERS]
    assert sum(pair["outcome"] == "failure" for pair in story["pairs"]) == 16
    leaf = "SELECT event_id FROM linkgate.sealed_events WHERE leaf_index = %s AND seal = 2"
    assert scalar(db, leaf, [story["seal"]["leaf_index"]]) == story["event_id"]
    assert [(a["kind"], a["claimed_score"]) for a in story["later_attempts"]] == [("hold", 10)]
    assert story["open_review"]["held"] is True
    assert explain(auditor, 101)["open_review"] is None
    assert explain(auditor, 103)["open_review"]["held"] is False
    assert explain(auditor, 99)["state"] == "unknown"

    words = told(cli, 1)
    for phrase in (
        "is stored with a score of 65, PROBABLE",
        "The factor was 0.7332",
        "40 pairs of claim and outcome: 24 success, 16 failure",
        f"a claim of 10 by names from role {db.info.user} was held as score_drop",
        code_hash(),
        "Seal 2",
    ):
        assert phrase in words
    assert "recorded failure for a claim of 90 by names" in told(cli, 103)
    assert json.loads(told(cli, 1, "--json")) == story


def test_each_state_now_and_at_the_time(db, cli):
    deploy(db, tables={TABLE: {"on_delete": "record"}})
    steps = [
        (lambda: None, "unknown", None, "has no claim"),
        (lambda: submit(db, claim(1, 400)), "blocked", None, "must be an integer from 0 to 100"),
        (lambda: submit(db, claim(1, 20)), "staged", 20, "waits in DB1"),
        (lambda: submit(db, claim(1, 80)), "stored", 80, "not sealed yet"),
        (lambda: submit(db, claim(1, 95)), "stored", 95, "raised the stored score"),
        (lambda: decide(db, "retract", 1, "no\x1b[2J"), "retracted", 95, r"retract: no\x1b[2J"),
        (lambda: submit(db, claim(1, 99)), "retracted", 95, "blocked as retracted"),
        (lambda: decide(db, "reinstate", 1), "removed", 95, "no longer stored"),
        (lambda: submit(db, claim(1, 70)), "stored", 70, "score of 70, PROBABLE"),
        (lambda: submit(db, claim(1, 30)), "stored", 70, "held for review as score_drop"),
        (lambda: decide(db, "approve", 1), "staged", 30, "moved to DB1"),
        (lambda: submit(db, claim(1, 75)), "stored", 75, "score of 75"),
        (lambda: db.execute(f"DELETE FROM {TABLE}"), "removed", 75, "was deleted"),
        (lambda: submit(db, claim(1, 85)), "stored", 85, "score of 85"),
        (lambda: deploy(db, tables={TABLE: None}), "unguarded", 85, "is not guarded"),
    ]
    seen = []
    for step, state, score, _ in steps:
        step()
        story = explain(db)
        assert (story["state"], story.get("score")) == (state, score)
        seen.append((now(db), story))
    for (at, story), (*_, phrase) in zip(seen, steps, strict=True):
        assert explain(db, at=at) | {"at": None} == story
        assert phrase in told(cli, 1, "--at", at.isoformat())
    assert explain(db, 2)["state"] == "unknown"
    set_guard(db, "DISABLE")
    db.execute(f"DROP TABLE {TABLE}")
    assert "score of 85" in told(cli, 1)
    assert "has no claim" in told(cli, 2)


def test_rivals_and_verdicts_are_told_in_words_now_and_at_the_time(db, cli):
    set_table(db, cardinality="one_to_one", keep="best")
    db.execute("CREATE TEMP TABLE claimed (source_id text, target_id text)")
    withdraw = f"SELECT linkgate.withdraw('{TABLE}', 'names', 'claimed', false)"
    reconcile = f"SELECT linkgate.reconcile_links('{TABLE}', %s, 'tidy')"
    rekey = f"SELECT linkgate.rekey('{TABLE}', 'source_id', 'c', 'd', 'merged')"

    def send(source, target, score, matcher="names"):
        return lambda: submit(db, pair(source, target, score, matcher=matcher))

    steps = [
        (send("a", "x", 80), "ax", "stored", True, None),
        (send("a", "y", 70), "ay", "staged", False, "outranked by source_id=a, target_id=x"),
        (send("b", "x", 95), "bx", "staged", False, "the weaker link source_id=a, target_id=x"),
        (lambda: None, "ax", "stored", True, "with source_id=b, target_id=x, a claim of 95"),
        (send("a", "x", 20, "dates"), "ax", "stored", True, "dates disagrees: it claims only 20"),
        (send("c", "z", 90), "cz", "stored", True, None),
        (
            lambda: on_pair(db, "record_outcome", "c", "z", "no"),
            "cz",
            "stored",
            False,
            "known false",
        ),
        (lambda: on_pair(db, "confirm", "c", "z"), "cz", "stored", True, "has confirmed it"),
        (send("c", "z", 55), "cz", "stored", True, "has confirmed it"),
        (send("e", "v", 90), "ev", "stored", True, None),
        (lambda: db.execute(withdraw), "ay", "withdrawn", False, "names has withdrawn its claim"),
        (
            lambda: db.execute(reconcile, [Jsonb([pair_key("e", "v")])]),
            "ev",
            "removed",
            False,
            "has withdrawn",
        ),
        (lambda: db.execute(rekey), "cz", "moved", False, "moved it to source_id=d, target_id=z"),
    ]
    seen = []
    for step, ends, state, is_published, phrase in steps:
        step()
        story = explain(db, pair_key(*ends))
        assert (story["state"], story["published"]) == (state, is_published)
        assert phrase in " ".join(story["in_words"]) if phrase else story["in_words"] == []
        seen.append((now(db), story))
    for at, story in seen:
        assert explain(db, story["key"], at) | {"at": None} == story
        words = cli("explain", TABLE, json.dumps(story["key"]), "--at", at.isoformat()).stdout
        assert all(sentence in words for sentence in story["in_words"])
        assert ("No factor applies" in words) == ("confirmed" in story["flags"])
        assert "rolled back" not in words


def test_pairs_keep_the_meaning_that_their_cycle_gave_them(db):
    tighten(db, matcher=None)
    submit(db, claim(1))
    before = explain(db)["pairs"]
    deploy(db, outcomes={"failure": ["failure"], "partial": ["partial", "rejected"]})
    record(db, {100: "failure"})
    assert explain(db)["pairs"] == before != []


def test_the_row_is_the_highest_version_though_a_trigger_logs_it_first(db):
    db.execute(
        f"""CREATE FUNCTION db2.raise_score() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN UPDATE {TABLE} SET confidence_score = 95; RETURN NULL; END $$;
            CREATE TRIGGER raise_score AFTER INSERT ON {TABLE}
            FOR EACH ROW EXECUTE FUNCTION db2.raise_score()"""
    )
    insert(db, claim(1))
    assert explain(db)["score"] == 95


def test_any_spelling_of_a_key_and_a_partition_find_the_link(db, role):
    name = '"Art Data"."Links"'
    db.execute(
        f"""CREATE SCHEMA "Art Data";
            CREATE TABLE {name} (
                n int, seen timestamptz, confidence_score int, confidence_tier text, evidence jsonb,
                match_method text, last_reviewed timestamptz, requires_review boolean,
                PRIMARY KEY (n, seen)) PARTITION BY LIST (n);
            CREATE TABLE "Art Data".rest PARTITION OF {name} DEFAULT"""
    )
    deploy(db, tables={name: {"key": ["n", "seen"]}})
    link = {field: value for field, value in claim().items() if field not in key()}
    submit(db, link | {"n": 7, "seen": "2020-01-01T00:00:00Z"}, name)
    auditor = role("linkgate_auditor")
    auditor.execute("SET default_transaction_read_only = on; SET TimeZone = 'Asia/Tokyo'")
    spelled = {"n": "7", "seen": "2020-01-01 05:30+05:30"}
    assert explain(auditor, spelled, table='"Art Data".rest')["state"] == "stored"
    deploy(db, tables={name: None})
    assert explain(auditor, spelled, table=name)["state"] == "unguarded"


def test_mistakes_are_named(db, cli):
    for arguments, message in [
        ((TABLE, '{"source_id": "a"}'), "exactly these members, none null: source_id, target_id"),
        ((TABLE, "a:1"), "json"),
        (("db2.typo", "{}"), "has never been guarded"),
        ((TABLE, json.dumps(key()), "--at", "teatime"), "teatime"),
    ]:
        result = cli("explain", *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.output
    with pytest.raises(errors.InvalidParameterValue):
        db.execute("SELECT linkgate.explain(%s, NULL)", [TABLE])


def test_a_standby_explains_as_the_primary_does():
    with temporary_server(VERSION, SETTINGS) as primary, connect(primary.dsn()) as db:
        install(db, starter=True)
        varied_history(db)
        with temporary_server(VERSION, start=False) as standby:
            standby.clone(primary.dsn(), "-R", "--no-sync")
            standby.start(SETTINGS)
            with connect(standby.dsn()) as auditor:
                auditor.execute("SET ROLE linkgate_auditor")
                assert scalar(auditor, "SELECT pg_is_in_recovery()")
                for n in (1, 2, 3, 4, 99):
                    assert explain(auditor, n) == explain(db, n)


def test_adopted_and_legacy_rows(db, cli):
    deploy(db, tables={TABLE: None})
    insert(
        db,
        claim(1, matcher=None),
        claim(2, 85, evidence=[], matcher="old"),
        claim(3, match_method="guess"),
    )
    deploy(db, tables={TABLE: {"key": ["source_id", "target_id"]}})
    assert explain(db, 1)["state"] == "unknown"
    cli("adopt", TABLE)
    assert (explain(db, 1)["state"], explain(db, 1)["flags"]) == ("stored", ["adopted"])
    legacy = explain(db, 2)
    assert (legacy["state"], legacy["reason"], legacy["score"]) == (
        "legacy",
        "empty_evidence",
        None,
    )
    assert (legacy["claim"]["matcher"], legacy["claim"]["claimed_score"]) == ("old", 85)
    assert (legacy["policy_version"], legacy["code_hash"]) == (3, code_hash())
    assert "is a legacy row" in told(cli, 2)
    assert "it must be exact, fuzzy or inferred" in told(cli, 3)
    submit(db, claim(2))
    assert explain(db, 2)["state"] == "stored"
