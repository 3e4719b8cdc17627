"""A matcher's own level for signals with no source holds wherever its evidence is weighed."""

import json
import time
from datetime import UTC, datetime, timedelta

from linkgate.database import scalar
from linkgate.plpython.rules.evidence.ageing import Ageing
from linkgate.plpython.rules.evidence.reader import SOURCES
from linkgate.plpython.rules.policy import parse
from linkgate.policy.plan import plan
from tests.support.links import TABLE, TWO_SIGNALS, check, claim, deploy, insert, stored, submit

STRICT = {"agent": {"unsourced": "low"}}


def test_leaving_out_a_source_earns_no_more_than_admitting_a_weak_one(db):
    deploy(db, matchers=STRICT)
    assert submit(db, claim(1, matcher="other"))["tier"] == "VERIFIED"
    for ask in (check, submit):
        report = ask(db, claim(2, matcher="agent"))
        assert (report["reason"], report["evidence"]["level"]) == ("weak_evidence", "low")
    assert insert(db, claim(3, matcher="agent"), claim(4, matcher="other")) == 1
    db.execute(f"UPDATE {TABLE} SET matcher = 'agent' WHERE source_id = 'a:1'")
    assert stored(db)["matcher"] == "other"
    for source in SOURCES:
        admitted = claim(5, matcher="agent", evidence=[s | {"source": source} for s in TWO_SIGNALS])
        assert check(db, admitted)["evidence_level"] != "unknown"


def test_assess_takes_the_matcher_from_the_option_or_the_claim(db, cli, tmp_path):
    deploy(db, matchers={"agent": {"unsourced": "low", "class": "low"}})
    policy = tmp_path / "policy.toml"
    policy.write_text('[matchers.agent]\nunsourced = "low"\nclass = "low"')
    for where in ([], ["--policy", policy]):
        for given, options, expected in [
            (TWO_SIGNALS, [], ("moderate", "caveat")),
            (claim(matcher="agent"), [], ("low", "verify")),
            (TWO_SIGNALS, ["--matcher", "agent"], ("low", "proceed")),
        ]:
            found = json.loads(cli("assess", json.dumps(given), "--json", *where, *options).stdout)
            assert (found["level"], found["action"]) == expected
    assert "At negligible stakes" in cli("assess", "[]", "--matcher", "agent").stdout


def test_the_backtest_shows_which_links_would_fall(db):
    insert(db, claim(1, matcher="agent"), claim(2, matcher="other"))
    document = scalar(db, "SELECT document FROM linkgate.policies")
    (shift,) = plan(db, parse(document | {"matchers": STRICT})).stored.shifts
    assert [each.matcher for each in shift.examples] == ["agent"]


def test_an_unsourced_signal_does_not_stand_in_for_one_that_has_aged():
    old = {"source": "direct_observation", "observed_at": datetime.now(UTC) - timedelta(days=99)}
    dated = {"signal_name": "address", "weight": 0.1, **old}
    fresh = {"signal_name": "name", "weight": 5, "source": "session_context"}
    evidence = json.dumps([fresh, dated, TWO_SIGNALS[1]], default=datetime.isoformat)
    ageing = Ageing(parse({"matchers": STRICT}))
    assert ageing.loss(evidence, "other", "VERIFIED", "moderate", time.time()) is None
    assert ageing.loss(evidence, "agent", "VERIFIED", "moderate", time.time())["tier"] == "PROBABLE"
