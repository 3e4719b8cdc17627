"""A plan says what a deploy then does, and writes nothing."""

import copy
import json
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import scalar
from linkgate.plpython.rules.policy import parse
from linkgate.policy.deploy import deploy
from linkgate.policy.file import to_toml
from linkgate.policy.plan import plan
from linkgate.policy.versions import read_version
from linkgate.review.reconcile import reconcile
from tests.support import links
from tests.support.links import (
    ONE_SIGNAL,
    TABLE,
    check,
    claim,
    insert,
    key,
    on_pair,
    pair,
    pair_key,
    published,
    submit,
    upsert,
)

KEY = ["source_id", "target_id"]


def changed(db, **sections):
    document = copy.deepcopy(read_version(db).document)
    for name, values in sections.items():
        document[name] |= values
    return parse(document)


def with_keys(db, **keys):
    return changed(db, tables={TABLE: read_version(db).document["tables"][TABLE] | keys})


def shifts(backtest):
    return {(each.before, each.after): each.count for each in backtest.shifts}


def test_it_counts_the_verdicts_that_would_change(db, role, cli, tmp_path):
    old = (datetime.now(UTC) - timedelta(hours=30)).isoformat()
    insert(db, claim(1, 85), claim(2, 82), claim(3, 95), claim(4, 55), claim(5, 45))
    insert(db, claim(6, evidence=[]), claim(7, last_reviewed=old), claim(8, match_method="x"))
    submit(db, claim(9, "high"))
    submit(db, ["not a link"])
    upsert(db, claim(4, 30), claim(3, 95, evidence=ONE_SIGNAL))
    insert(db, claim(10, 70))
    upsert(db, claim(10, 58))
    gate = {"verified_from": 90, "probable_from": 40, "max_claim_age": "2d", "score_drop": 10}
    policy = changed(db, gate=gate)

    written = "SELECT (SELECT last_value FROM linkgate.event_ids), count(*) FROM linkgate.lineage"
    before = db.execute(written).fetchone()
    auditor = role("linkgate_auditor")
    auditor.execute("BEGIN READ ONLY")
    found = plan(auditor, policy)
    assert db.execute(written).fetchone() == before

    assert (found.replaces, found.amendment, found.obstacles) == (1, True, [])
    assert (found.stored.judged, found.attempts.judged) == (5, 14)
    assert shifts(found.stored) == {("VERIFIED", "held (verified_downgrade)"): 2}
    assert shifts(found.attempts) == {
        ("VERIFIED", "PROBABLE"): 2,
        ("staged (speculative)", "PROBABLE"): 1,
        ("blocked (invalid_fields)", "VERIFIED"): 1,
        ("PROBABLE", "held (score_drop)"): 1,
    }
    assert [each.key for each in found.stored.shifts[0].examples] == [key(1), key(2)]
    assert plan(db, policy, since=timedelta(0)).attempts.judged == 0
    assert "only 2 links" in plan(db, policy, limit=2).notes[0]

    path = tmp_path / "policy.toml"
    path.write_text(to_toml(policy.document))
    text = cli("policy", "plan", path).stdout
    assert "~ gate.probable_from: 50 -> 40  [amendment" in text
    assert "Stored links: 2 of 5 verdicts would change." in text
    assert "--replaces 1 --amend" in text
    assert json.loads(cli("policy", "plan", path, "--json").stdout)["attempts"]["changed"] == 5
    deploy(db, policy, "as planned", amend=True, replaces=found.replaces)
    assert "No differences" in cli("policy", "plan", path).stdout


def test_it_uses_the_factors_that_the_policy_would_start_with(db, role):
    links.deploy(db, matchers={"v1": {}, "other": {}, "job": {}})
    insert(db, *(claim(n, matcher="v1") for n in range(20)))
    outcomes = [{"key": key(n), "outcome": "yes" if n % 2 else "no"} for n in range(20)]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])
    db.execute("SELECT linkgate.calibrate()")
    sent = {100: claim(100, matcher="v2"), 101: claim(101, matcher="other")}
    insert(db, *sent.values())
    insert(role("writer"), claim(102, matcher="job"))

    matchers = {
        "v2": {"parents": ["v1"]},
        "other": {"class": "high"},
        "job": {"roles": ["linkgate_admin"]},
    }
    policy = changed(db, matchers=matchers)
    found = plan(db, policy)
    assert shifts(found.stored) == {("VERIFIED", "VERIFIED"): 1}
    assert shifts(found.attempts)["VERIFIED", "blocked (invalid_fields)"] == 1

    deploy(db, policy, "as planned", amend=True)
    assert found.stored.shifts[0].examples[0].score_after == check(db, sent[101])["score"] == 85
    [inherited] = [each for each in found.factors if each.before is None]
    assert (inherited.band, inherited.after) == (90, check(db, sent[100])["factor"])
    assert inherited.after < 0.7


def test_it_shows_what_guarding_a_table_would_meet(db, role, cli, tmp_path):
    db.execute(
        f"""CREATE TABLE public.fit AS
            SELECT n::text AS source_id, 'b' AS target_id, 90 AS confidence_score,
                   CASE n WHEN 1 THEN 'high' ELSE 'VERIFIED' END AS confidence_tier,
                   '{json.dumps(ONE_SIGNAL)}'::json AS evidence, 'exact' AS match_method,
                   CASE WHEN n <> 4 THEN now() END AS last_reviewed,
                   CASE WHEN n <> 5 THEN false END AS requires_review
            FROM generate_series(1, 5) AS n;
            ALTER TABLE public.fit ADD PRIMARY KEY (source_id, target_id);
            CREATE TABLE public.unfit (LIKE public.fit);
            ALTER TABLE public.unfit ALTER confidence_score TYPE text, ADD evidence_level text"""
    )
    tables = {f"public.{name}": {"key": KEY} for name in ("fit", "unfit", "absent")}
    policy = changed(db, tables={**tables, TABLE: {"key": ["id"]}})
    found = plan(db, policy)
    assert shifts(found.stored) == {
        ("unguarded", "PROBABLE"): 2,
        ("unguarded", "blocked (invalid_fields)"): 3,
    }
    rekeyed, absent, unfit = found.obstacles
    assert "cannot change while it is guarded" in rekeyed
    assert "does not exist" in absent
    assert 'ALTER TABLE public.unfit ADD UNIQUE ("source_id", "target_id");' in unfit
    notes = "\n".join(plan(role("linkgate_admin"), policy).notes)
    assert "does not own public.fit" in notes
    assert "cannot read public.fit" in notes
    assert "will overwrite evidence_level of public.unfit" in notes

    path = tmp_path / "policy.toml"
    path.write_text(to_toml(policy.document))
    result = cli("policy", "plan", path)
    assert (result.exit_code, "To deploy" in result.stdout) == (1, False)
    assert "ADD UNIQUE" in result.stderr
    assert scalar(db, "SELECT count(*) FROM linkgate.guarded_tables") == 3


def test_it_counts_the_conflicts_that_a_cardinality_would_meet(db, role, cli, tmp_path):
    insert(db, pair("a", "x", 70), pair("a", "y", 75), pair("b", "y", 78), pair("c", "z", 60))
    insert(db, pair("c", "w", 95), pair("d", "v", 55), pair("e", "v", 99), pair("f", "u"))
    on_pair(db, "record_outcome", "c", "w", "failure")
    on_pair(db, "confirm", "d", "v")
    policy = with_keys(db, cardinality="one_to_one")
    found = plan(role("linkgate_auditor"), policy)
    (conflicts,) = found.conflicts
    assert conflicts.examples == [
        {"key": pair_key("a", "y"), "rival": pair_key("b", "y")},
        {"key": pair_key("e", "v"), "rival": pair_key("d", "v")},
    ]
    outranked = {(tier, "staged (outranked)"): 1 for tier in ("PROBABLE", "VERIFIED")}
    assert (shifts(found.stored), shifts(found.attempts)) == (outranked, outranked)
    assert (found.amendment, plan(db, policy, limit=1).conflicts) == (False, [conflicts])

    path = tmp_path / "policy.toml"
    path.write_text(to_toml(policy.document))
    text = cli("policy", "plan", path).stdout
    assert "a stored rival beats 2 of its links" in text
    assert f"linkgate reconcile --table {TABLE}" in text
    before = published(db)
    deploy(db, policy, "as planned")
    reconcile(db, TABLE, "as planned")
    assert before - published(db) == {("a", "y"), ("e", "v")}


def test_loosening_a_cardinality_is_an_amendment_that_frees_the_outranked(db):
    links.set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "x", 75), pair("a", "y", 70), pair("b", "x", 95))
    assert plan(db, changed(db, gate={"score_drop": 10})).attempts.changed == 0
    found = plan(db, with_keys(db, cardinality="many_to_one"))
    assert (found.amendment, found.conflicts) == (True, [])
    assert shifts(found.attempts) == {("staged (conflict)", "VERIFIED"): 1}


def test_the_backtest_knows_of_confirmations_and_of_keeping_the_best(db):
    links.set_table(db, keep="best")
    insert(db, pair("a", "x", 90, matcher="one"), pair("b", "y", 60, matcher="one"))
    on_pair(db, "confirm", "b", "y")
    upsert(db, pair("a", "x", 85, matcher="two"), pair("b", "y", 30, matcher="one"))
    assert shifts(plan(db, with_keys(db, keep="latest")).attempts) == {
        ("recorded (weaker_claim)", "VERIFIED"): 1
    }
    standard = read_version(db).document["classes"]["standard"] | {"ceiling": 0.5}
    lowered = plan(db, changed(db, classes={"standard": standard}))
    assert shifts(lowered.stored) == {("VERIFIED", "held (score_drop)"): 1}


@pytest.mark.parametrize("keys", [{"cardinality": "many_to_one"}, {"symmetric": True}])
def test_rivals_that_could_lie_on_two_shards_are_refused(db, keys):
    db.execute("INSERT INTO linkgate.shard VALUES ('east', 0, 2)")
    (obstacle,) = plan(db, with_keys(db, **keys)).obstacles
    assert "could lie on different shards" in obstacle
    with pytest.raises(psycopg.Error, match="could lie on different shards"):
        links.set_table(db, **keys)
