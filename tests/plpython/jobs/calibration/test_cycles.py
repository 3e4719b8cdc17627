"""Cycles, deploys and their views and commands on a real server."""

import json

import psycopg
import pytest

from linkgate.calibration.factors import wilson_interval
from linkgate.database import records, scalar
from tests.support.clusters import until
from tests.support.links import claim, deploy, events, submit
from tests.support.outcomes import calibrate, factor, judged, record
from tests.support.simulation import replayed_database
from tests.support.tampering import set_guard


def lag(db):
    return db.execute("SELECT waiting, oldest IS NOT NULL FROM linkgate.calibration_lag").fetchone()


def test_outcomes_tighten_the_next_claim_and_the_window_can_be_hashed_in_sql(db):
    judged(db, range(9), "yes")
    assert lag(db) == (0, False)
    calibrate(db)
    judged(db, range(9, 20), "no")
    assert lag(db) == (20, True)
    (cycle,) = calibrate(db)["cycles"]
    assert (cycle["factor"], factor(db), lag(db)) == (6000, 6000, (0, False))
    assert submit(db, claim(99))["score"] == 54
    record(db, 99, "yes")
    assert scalar(db, "SELECT score FROM linkgate.outcomes ORDER BY event_id DESC") == 54
    assert scalar(
        db,
        "SELECT sha256(string_agg(pair.hash, '' ORDER BY position)) = window_hash"
        " FROM linkgate.factor_history AS cycle"
        " JOIN linkgate.factor_pairs AS pair ON factor_event = cycle.event_id"
        " WHERE cycle.event_id = %s GROUP BY window_hash",
        [cycle["id"]],
    )


def test_an_idle_call_writes_nothing(db):
    with db.transaction():
        assert calibrate(db) == {"admitted": 0, "cycles": [], "anomalies": []}
        assert scalar(db, "SELECT pg_current_xact_id_if_assigned()") is None


def test_limits_and_pairs_outlast_every_deploy(db):
    deploy(db, matchers={"a": {"contexts": ["x"]}}, classes={"standard": {"window": 10}})
    judged(db, range(10), "no", matcher="a", context="x")
    judged(db, range(10, 30), "yes", matcher="a", context="x")
    calibrate(db)
    assert factor(db, "matcher:a") == 2500
    changes = [
        {"calibration": {"locus": "context", "bands": [0, 85]}},
        {"matchers": {"a": None}},
        {"calibration": {"locus": "global"}},
        {"matchers": {"a": {}}, "calibration": {"locus": "matcher"}},
    ]
    for n, change in enumerate(changes, 1):
        deploy(db, **change)
        judged(db, range(100 * n, 100 * n + 5), "yes", matcher="a", context="x")
        (cycle,) = calibrate(db)["cycles"]
        assert (cycle["n"], cycle["factor"], cycle["limited_by"]) == (10, 2500, "daily_cap")
    assert replayed_database(db) == []


def test_a_changed_mapping_corrects_at_deploy(db):
    judged(db, range(10), "unsure")
    calibrate(db)
    deploy(db, outcomes={"failure": ["UNSURE"], "indeterminate": []})
    history = records(db, "SELECT * FROM linkgate.factor_history WHERE cause = 'correction'")
    assert [row["supersedes"] for row in history] == [[e["id"] for e in events(db, "outcome")]]
    assert factor(db) == 2000
    assert scalar(db, "SELECT array_agg(DISTINCT outcome) FROM linkgate.outcomes") == ["failure"]
    assert replayed_database(db) == []


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE linkgate.calibration_bands SET rises = '[]'",
        "UPDATE linkgate.calibration_bands SET seen = '{}'",
        "DELETE FROM linkgate.outcome_inbox WHERE event_id % 2 = 0",
        "UPDATE linkgate.factor_heads SET event_id = (SELECT min(event_id)"
        " FROM linkgate.factor_history WHERE band = 90 AND scope = 'undeclared')"
        " WHERE band = 90 AND scope = 'undeclared'",
    ],
)
def test_a_replay_catches_an_edit_to_the_working_tables(db, edit):
    deploy(db, classes={"standard": {"window": 20}})
    judged(db, range(20), "no")
    judged(db, range(20, 60), "yes")
    calibrate(db)
    judged(db, range(60, 70), "yes")
    db.execute(edit)
    # A replay misses an outcome only once every older transaction, even autovacuum's, has ended.
    recorded_by = events(db, "outcome")[-1]["body"]["xid"]
    oldest_open = "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::int8"
    until(lambda: scalar(db, oldest_open) > recorded_by)
    calibrate(db)
    assert replayed_database(db)


def test_a_cycle_refuses_a_pair_that_fails_its_hash(db):
    judged(db, range(10), "no")
    set_guard(db, "DISABLE")
    db.execute("ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only")
    db.execute(
        "UPDATE linkgate.lineage SET body = replace(body::text, '\"no\"', '\"yes\"')::json"
        " WHERE kind = 'outcome'"
    )
    with pytest.raises(psycopg.Error, match="fails its hash"):
        calibrate(db)


def test_the_commands(db, cli):
    deploy(db, matchers={"a": {}}, classes={"standard": {"window": 20, "flood_windows": 1}})
    judged(db, range(9), "yes", matcher="a")
    judged(db, range(9, 21), "no", matcher="a")
    judged(db, range(30, 33), "yes", matcher="a", score=60)
    output = cli("calibrate").stdout
    assert "matcher:a  90-94  20        1.0000  0.6000  tighten" in output
    assert "volume_anomaly: 21 outcomes" in output
    assert scalar(db, "SELECT outcomes_in_an_hour FROM linkgate.anomalies") == 21

    lines = {
        line.split()[0]: line
        for line in cli("factors", "--matcher", "a").stdout.splitlines()
        if line
    }
    assert "0.40 (0.22-0.61)  ....----o----.....|..  0.6000  tighten from 1.0000" in lines["90-94"]
    assert "flooded" in lines["90-94"]
    assert "too few outcomes to judge; 3 waiting" in lines["60-69"]
    bands = json.loads(cli("factors", "--matcher", "other", "--json").stdout)
    assert [(b["band"], b["factor"]) for b in bands if b["capped_by"] == "a"] == [(90, 0.6)]


def test_wilson_interval():
    assert wilson_interval(81, 263) == (0.2553, 0.3662)  # Newcombe, 1998
    assert wilson_interval(0, 20) == (0, 0.1611)
