"""Whatever PostgreSQL accepts gets a verdict and an audit row, and the batch goes on."""

import json

import pytest

from linkgate.database import records
from tests.support.links import TWO_SIGNALS, audit, claim, deploy, submit_many


def signal(weight="1", more=""):
    return f'[{{"signal_name": "a", "weight": {weight}{more}}}]'


EVIDENCE = {
    "null": "evidence",
    "{}": "evidence",
    '"text"': "evidence",
    "[null]": "evidence[0]",
    signal("true"): "evidence[0].weight",
    signal('"0.5"'): "evidence[0].weight",
    signal("1e5000"): "evidence[0].weight",
    '[{"signal_name": " ", "weight": 1}]': "evidence[0].signal_name",
    json.dumps([{"signal_name": f"s{n}", "weight": 1} for n in range(257)]): "256",
    signal(more=f', "note": "{"x" * 2**20}"'): "1 MB",
    "[" * 2000 + "]" * 2000: "32",
}
ONLY_JSON = {
    signal(more=r', "note": "\u0000"'): "evidence",
    signal(more=r', "note": "\ud800"'): "evidence",
    signal(more=', "size": 1e999999'): "evidence",
}
TIMES = ["infinity", "-infinity", "0044-03-15 BC", "20000-01-01", "0001-01-01 00:00+15"]


@pytest.mark.parametrize("mode", ["durable", "transactional"])
@pytest.mark.parametrize("type", ["jsonb", "json"])
def test_claim_columns(db, type, mode):
    db.execute(
        f"""CREATE TABLE links (
                id int PRIMARY KEY, confidence_score bigint, confidence_tier text, evidence {type},
                match_method text, last_reviewed timestamptz, requires_review boolean,
                size float8 DEFAULT 'NaN', exact numeric DEFAULT 1e5000,
                bytes bytea DEFAULT '\\x00',
                extra json DEFAULT '"\\u0000"', grid float8[] DEFAULT '{{{{Infinity}},{{1}}}}')"""
    )
    deploy(db, gate={"audit": mode}, tables={"public.links": {"key": ["id"]}})
    bad = EVIDENCE | (ONLY_JSON if type == "json" else {})
    good = json.dumps(TWO_SIGNALS, indent=1)
    rows = [
        *((90, "VERIFIED", evidence, "now") for evidence in bad),
        *((90, "VERIFIED", good, time) for time in TIMES),
        (2**63 - 1, "\x1e\x1f\\'\"" * 500_000, good, "now"),
        (10, "SPECULATIVE", signal(more=', "size": 1e5000'), "now"),
        (90, "VERIFIED", signal(more=', "size": 1e5000'), "now"),
        (90, "VERIFIED", good, "now"),
    ]
    columns = "id, confidence_score, confidence_tier, evidence, last_reviewed"
    with db.cursor().copy(
        f"COPY links ({columns}, match_method, requires_review) FROM STDIN"
    ) as copy:
        for id, row in enumerate(rows):
            copy.write_row((id, *row, "exact", False))

    assert db.execute("SELECT FROM links").rowcount == 2
    assert db.execute("SELECT body::jsonb IS NULL FROM linkgate.lineage").rowcount > len(rows)
    assert db.execute(
        "SELECT attempted::jsonb IS NULL FROM linkgate.confidence_audit"
    ).rowcount == (len(rows) - 2)
    audited = records(
        db,
        "SELECT * FROM linkgate.confidence_audit WHERE block_reason = 'invalid_fields' ORDER BY id",
    )
    named = [*bad.values(), *["last_reviewed"] * len(TIMES), "confidence_score"]
    for row, name in zip(audited, named, strict=True):
        assert name in row["report"]["errors"][0]
    assert audited[-1]["attempted"]["confidence_tier"]["length"] == 2_500_000


def test_values_that_no_column_could_hold(db):
    links = [
        claim(1, confidence_score="90"),
        claim(2, confidence_score=87.5),
        claim(3, confidence_score=10**40),
        claim(4, last_reviewed="last week", match_method="guess"),
        claim(5, requires_review="no"),
        claim(6, confidance=1),
        claim(7, source_id=None),
        claim(8, matcher="m" * 201),
        None,
        {},
        claim(9),
    ]
    reports = submit_many(db, links)
    assert [[error.partition(":")[0] for error in r["errors"]][:2] for r in reports] == [
        ["confidence_score"],
        ["confidence_score"],
        ["confidence_score"],
        ["last_reviewed", "match_method"],
        ["requires_review"],
        ["confidance"],
        ["source_id"],
        ["matcher"],
        ["link", "confidence_score"],
        ["link", "confidence_score"],
        [],
    ]
    attempts = [row["attempted"] for row in audit(db)]
    assert len(attempts) == 10
    assert all(link in attempts for link in links[:6])
