"""A plan says what a deploy then does, and writes nothing."""

import copy
import json
from datetime import UTC, datetime, timedelta

from psycopg.types.json import Jsonb

from linkgate.database import scalar
from linkgate.plpython.rules.policy import parse
from linkgate.policy.deploy import deploy
from linkgate.policy.file import to_toml
from linkgate.policy.plan import plan
from linkgate.policy.versions import read_version
from tests.support import links
from tests.support.links import ONE_SIGNAL, TABLE, check, claim, insert, key, submit, upsert

KEY = ["source_id", "target_id"]


def changed(db, **sections):
    document = copy.deepcopy(read_version(db).document)
    for name, values in sections.items():
        document[name] |= values
    return parse(document)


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
