"""What a writer is told about its evidence, and what a reviewer can do about it."""

import re

import pytest
from psycopg import Error, errors

from linkgate.database import scalar
from tests.support.histories import decide, record
from tests.support.links import claim, deploy, insert, stored, submit, warnings
from tests.support.paths import ROOT
from tests.support.provenance import DAY, HOUR, assess, seen, signal

STALE = [seen("a", age=100 * DAY), seen("b", age=100 * DAY)]
TRAPS = {
    "model_knowledge_alone": signal("x", source="model_knowledge"),
    "no_source": signal("x"),
    "stale_observation": seen("x", age=100 * DAY),
    "summary_for_original": seen("x", compacted=True),
    "weak_origin": seen("x", origin="forum"),
}


def traps(assessment):
    return {each["trap"]: each["message"] for each in assessment["traps"]}


@pytest.mark.parametrize("trap", TRAPS)
def test_assess_names_the_trap_and_its_signal(gate, trap):
    found = traps(assess(gate, [TRAPS[trap]], score=90))
    assert list(found) == [trap]
    assert '"x"' in found[trap]


def test_contrary_evidence_is_a_trap_and_sound_evidence_is_none(gate):
    assert list(traps(assess(gate, [seen("a"), seen("x", -0.2)]))) == ["contrary_outvoted"]
    assert traps(assess(gate, [seen("a"), seen("b")])) == {}
    assert traps(assess(gate, [TRAPS["model_knowledge_alone"]], score=60)) == {}


def test_the_wording_is_as_sure_as_the_level(gate):
    def wording(**fields):
        return assess(gate, [seen("a", **fields)])["wording"]

    assert wording().startswith("These records match")
    assert wording(age=2 * HOUR).startswith("These records match")
    assert wording(age=2 * DAY).startswith("According to an earlier direct observation")
    assert "may match" in wording(age=100 * DAY)
    assert 'Check "a"' in wording(age=100 * DAY)
    assert "not known" in wording(age=100 * DAY, compacted=True)


def test_assess_reports_bad_evidence_and_refuses_unknown_stakes(gate):
    assert assess(gate, [signal("a", source="x")])["errors"][0].startswith("evidence[0].source")
    with pytest.raises(errors.InvalidParameterValue, match="negligible, moderate, serious"):
        assess(gate, STALE, "dire")


def test_a_downgrade_says_what_did_not_count_and_what_would_earn_the_tier(gate):
    evidence = [seen("full_name"), seen("surname"), seen("x", age=100 * DAY), seen("y", -0.1)]
    report = submit(gate, claim(evidence=evidence))
    assert (report["status"], report["flags"]) == ("PASSED", ["downgraded"])
    assert [each["why_not"] for each in report["evidence"]["signals"]] == [
        None,
        'it is in the same group as "full_name"',
        "its level is low: it was observed more than 90d ago",
        "it speaks against the link",
    ]
    assert "To earn VERIFIED, add 1 signal" in report["evidence"]["to_earn"][0]
    assert submit(gate, claim(evidence=[*evidence, seen("born")]))["tier"] == "VERIFIED"


def test_a_weak_evidence_warning_says_what_would_pass(gate):
    with warnings(gate) as seen_by_client:
        assert insert(gate, claim(evidence=STALE)) == 0
    ((_, report),) = seen_by_client
    assert report["reason"] == "weak_evidence"
    assert all("more than 90d ago" in each["why_not"] for each in report["evidence"]["signals"])
    assert 'Observe "a" and "b"' in report["evidence"]["to_earn"][0]
    assert insert(gate, claim(evidence=[seen("a"), seen("b")])) == 1
    assert scalar(gate, "SELECT count(*) FROM linkgate.db1_links") == 0


def test_weak_evidence_on_a_stored_link_holds_it(gate):
    submit(gate, claim(1, 70))
    report = submit(gate, claim(1, 75, evidence=STALE))
    assert (report["reason"], report["held"]) == ("weak_evidence", True)
    assert (stored(gate)["confidence_score"], stored(gate)["requires_review"]) == (70, True)


def test_only_a_reviewer_promotes_and_only_weak_evidence(db, role):
    writer, reviewer = role("writer"), role("linkgate_reviewer")
    insert(writer, claim(1, evidence=STALE), claim(2, 30, evidence=STALE))
    with pytest.raises(errors.InsufficientPrivilege):
        decide(writer, "promote", 1)
    assert decide(reviewer, "promote", 1, "saw the file")["link"] == "stored"
    row = stored(db)
    assert (row["confidence_tier"], row["evidence_level"]) == ("PROBABLE", "low")
    assert (row["confidence_score"], row["evidence"]) == (90, STALE)
    review = db.execute("SELECT action, reason, note, db_role FROM linkgate.reviews").fetchall()
    assert review == [("promote", "weak_evidence", "saw the file", reviewer.info.user)]
    for n, message in [(1, "not waiting in DB1"), (2, "speculative")]:
        with pytest.raises(Error, match=message):
            decide(reviewer, "promote", n)
    assert db.execute("SELECT reason FROM linkgate.db1_links").fetchall() == [("speculative",)]


def test_the_pages_queries_run_for_a_reviewer(gate):
    page = (ROOT / "docs/evidence.md").read_text()
    assessed, stale, reliable = re.findall(r"```sql\n(.*?)```", page, re.S)
    insert(gate, *(claim(n, evidence=[seen("a", age=9 * DAY)]) for n in range(30)))
    record(gate, dict.fromkeys(range(30), "success"))
    deploy(gate, evidence={"stale": "7d"})
    gate.execute("SET LOCAL ROLE linkgate_reviewer")
    assert "To pass at serious stakes" in scalar(gate, assessed)[0]
    assert gate.execute(stale).rowcount == 30
    assert gate.execute(reliable).fetchall() == [("a", "direct_observation", None, 30, 1)]
