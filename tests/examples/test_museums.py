"""The museum scripts, on synthetic artists."""

import csv
import json
from collections import Counter

from tests.support.links import claim
from tests.support.servers import temporary_database

MOMA = "\ufeffConstituentID,DisplayName,BeginDate,EndDate,Wiki QID,ULAN\n"
NGA = "constituentid,ulanid,forwarddisplayname,beginyear,endyear,wikidataid\n"


def test_the_authority_ids_give_the_outcomes(script, tmp_path):
    moma, nga = tmp_path / "moma.csv", tmp_path / "nga.csv"
    moma.write_text(f"{MOMA}1,Zoé Lind,1900,0,Q1,501\n2,Al Roe,0,0,Q2,\n3,No Lind,0,0,,\n", "utf-8")
    rows = "7,501,Zoe Lind,1900,,Q1\n8,502,Zoa Lind,1800,,\n9,501,Z. Lind,,,Q9\n6,503,Al Roe,,,\n"
    nga.write_text(NGA + rows)

    script("museums/match.py", "--moma", moma, "--nga", nga, "--out", tmp_path)

    outcomes = csv.DictReader((tmp_path / "outcomes.csv").read_text().splitlines())
    assert {row["target_id"]: row["outcome"] for row in outcomes} == {
        "nga:7": "success",
        "nga:8": "failure",
        "nga:9": "partial",
        "nga:6": "indeterminate",
    }
    tiers = {
        (each["matcher"], each["target_id"]): each["confidence_tier"]
        for path in tmp_path.glob("*.jsonl")
        for each in map(json.loads, path.read_text().splitlines())
    }
    assert tiers["name_similarity", "nga:8"] == tiers["name_and_dates", "nga:7"] == "VERIFIED"
    assert tiers["name_and_dates", "nga:8"] == "SPECULATIVE"
    assert Counter(matcher for matcher, _ in tiers) == {"name_similarity": 4, "name_and_dates": 4}
    swapped = ("--moma", nga, "--nga", moma, "--out", tmp_path)
    assert "has no column" in script("museums/match.py", *swapped, exit_code=1)


def test_a_sheet_is_labelled_from_the_outcomes(script, tmp_path):
    outcomes, sheet = tmp_path / "outcomes.csv", tmp_path / "sheet.csv"
    outcomes.write_text("source_id,target_id,outcome\na,b,failure\na,c,success\n")
    sheet.write_text("\ufefftarget_id,source_id,outcome,band\nc,a,,90\nz,a,,90\n", "utf-8")
    labelled = script("museums/label.py", outcomes, sheet)
    assert labelled.split() == ["source_id,target_id,outcome", "a,c,success", "a,z,"]
    sheet.write_text("id\n1\n")
    assert "needs source_id" in script("museums/label.py", outcomes, sheet, exit_code=1)


def test_the_replay_scores_the_second_half(server, script, tmp_path):
    claims, outcomes = tmp_path / "claims.jsonl", tmp_path / "outcomes.csv"
    cases = [(100, "success"), (75, "failure"), (75, "failure"), (30, "unsure")] * 30
    links = (claim(n, score, matcher="name_similarity") for n, (score, _) in enumerate(cases))
    claims.write_text("".join(json.dumps(link) + "\n" for link in links))
    rows = "".join(f"a:{n},b:{n},{word}\n" for n, (_, word) in enumerate(cases))
    outcomes.write_text(f"source_id,target_id,outcome\n{rows}")

    def replay(*options):
        with temporary_database(server) as dsn:
            arguments = (claims, outcomes, "--batch", 20, "--json", "--dsn", dsn, *options)
            return json.loads(script("museums/replay.py", *arguments))

    counts = {"scored": 45, "false_links": 30, "true_links": 15, "true_let_in": 15}
    assert replay("--no-calibration") == counts | {"false_let_in": 30, "ece": 0.5}
    calibrated = replay()
    assert calibrated.pop("ece") < 0.15
    assert calibrated == counts | {"false_let_in": 0}
