"""The rules in order, through real triggers."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.links import (
    ONE_SIGNAL,
    TWO_SIGNALS,
    audit,
    check,
    claim,
    deploy,
    events,
    insert,
    key,
    queue,
    set_factor,
    stored,
    submit,
)

GUESSES = [{**signal, "source": "inference"} for signal in TWO_SIGNALS]


def hours(count):
    return (datetime.now(UTC) + timedelta(hours=count)).isoformat()


def test_a_stored_row_holds_the_verdict_and_ignores_what_the_gate_owns(db):
    set_factor(db, 0.85)
    forged = {
        "claimed_score": 1,
        "evidence_level": "verified",
        "link_version": 9,
        "link_hold": 7,
        "link_legacy": True,
        "link_stamp": "{",
    }
    assert insert(db, claim(score=90, **forged)) == 1
    row = stored(db)
    assert (row["confidence_score"], row["confidence_tier"]) == (76, "PROBABLE")
    assert (row["claimed_score"], row["claimed_tier"]) == (90, "VERIFIED")
    assert (row["evidence_level"], row["link_version"]) == ("moderate", 1)
    assert (row["link_hold"], row["link_legacy"]) == (None, False)
    (event,) = events(db, "application")
    assert event["link_key"] == key()
    assert (event["body"]["score"], event["body"]["stamp"][3]) == (76, 8500)
    assert event["body"]["evidence"] == TWO_SIGNALS


def test_new_links_get_the_first_rule_that_fails(db):
    cases = [
        (claim(score=101, evidence=[]), "invalid_fields", None),
        (claim(last_reviewed=hours(-25)), "invalid_fields", None),
        (claim(last_reviewed=hours(1)), "invalid_fields", None),
        (claim(confidence_tier="verified"), "invalid_fields", None),
        (claim(match_method="Exact"), "invalid_fields", None),
        (claim(requires_review=None), "invalid_fields", None),
        (claim(score=10, confidence_tier="VERIFIED", evidence=[]), "empty_evidence", None),
        (claim(score=79, confidence_tier="VERIFIED"), "tier_mismatch", None),
        (claim(score=80, confidence_tier="PROBABLE"), "tier_mismatch", None),
        (claim(score=49, confidence_tier="PROBABLE"), "tier_mismatch", None),
        (claim(score=49, evidence=GUESSES), "speculative", "SPECULATIVE"),
        (claim(score=0), "speculative", "SPECULATIVE"),
        (claim(score=70, evidence=GUESSES), "weak_evidence", "PROBABLE"),
        (claim(score=80, confidence_tier="PROBABLE", evidence=ONE_SIGNAL), None, "PROBABLE"),
        (claim(score=50, last_reviewed=hours(-23)), None, "PROBABLE"),
        (claim(score=79), None, "PROBABLE"),
        (claim(score=80), None, "VERIFIED"),
        (claim(score=100), None, "VERIFIED"),
    ]
    for n, (link, reason, tier) in enumerate(cases):
        link |= key(n)
        checked, report = check(db, link), submit(db, link)
        assert (report["reason"], report["tier"]) == (reason, tier), link
        assert report["status"] == ("BLOCKED" if reason else "PASSED")
        assert checked == report
        assert (stored(db, n) is None) == (reason is not None)
    assert [row["block_reason"] for row in audit(db)] == [case[1] for case in cases if case[1]]


def test_every_invalid_field_is_listed(db):
    report = submit(db, {"source_id": "a"})
    assert {error.partition(":")[0] for error in report["errors"]} == {
        "target_id",
        "confidence_score",
        "confidence_tier",
        "evidence",
        "match_method",
        "last_reviewed",
        "requires_review",
    }


def test_flags(db):
    assert submit(db, claim(1, 10, confidence_tier="VERIFIED"))["flags"] == ["data_error"]
    report = submit(db, claim(2, 95, evidence=ONE_SIGNAL))
    assert (report["flags"], report["score"], report["tier"]) == (["downgraded"], 95, "PROBABLE")
    assert report["evidence"]["to_earn"]
    assert submit(db, claim(2, 96))["flags"] == ["improved"]
    assert events(db, "application")[-1]["body"]["stamp"][4:] == ["improved"]


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (claim(score=100), claim(score=80), "score_drop"),
        (claim(score=100), claim(score=81), None),
        (claim(score=90), claim(score=30), "score_drop"),
        (claim(score=85), claim(score=79), "verified_downgrade"),
        (claim(score=85), claim(score=99, evidence=ONE_SIGNAL), "verified_downgrade"),
        (claim(score=55), claim(score=45), "speculative"),
        (claim(score=60), claim(score=70, evidence=GUESSES), "weak_evidence"),
    ],
)
def test_history(db, first, second, reason):
    submit(db, first)
    before = stored(db)
    assert check(db, second)["reason"] == reason
    report = submit(db, second)
    assert (report["reason"], report["held"]) == (reason, reason is not None)
    if reason:
        (item,) = queue(db)
        assert stored(db) == before | {"requires_review": True, "link_hold": item["id"]}
        assert (item["reason"], item["cause"], report["review_item"]) == (
            reason,
            "claim",
            item["id"],
        )
        assert submit(db, claim(score=100))["reason"] == "pending_review"
        assert [row["block_reason"] for row in audit(db)] == [reason, "pending_review"]
        assert db.execute("SELECT FROM linkgate.db1_links").rowcount == 0


def test_the_policy_moves_the_tiers_but_not_the_scale_that_writers_claim_on(db):
    deploy(db, gate={"probable_from": 60, "verified_from": 90})
    assert submit(db, claim(1, 85))["tier"] == "PROBABLE"
    assert submit(db, claim(2, 55))["reason"] == "speculative"
    assert submit(db, claim(3, 85, confidence_tier="PROBABLE"))["reason"] == "tier_mismatch"


def test_roles_limit_who_claims_under_a_name(db, role):
    allowed, other = role("writer"), role("writer")
    deploy(db, matchers={"nightly": {"roles": [allowed.info.user]}})
    assert submit(allowed, claim(1, matcher="nightly"))["status"] == "PASSED"
    report = submit(other, claim(2, matcher="nightly"))
    assert "may not claim" in report["errors"][0]
    assert other.execute("UPDATE db2.entity_links SET match_method = 'exact'").rowcount == 0


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"match_method": "guessed"}, "invalid_fields"),
        ({"last_reviewed": hours(-25)}, "invalid_fields"),
        ({"requires_review": None}, "invalid_fields"),
        ({"target_id": None}, "invalid_fields"),
        ({"confidence_tier": "SPECULATIVE"}, "tier_mismatch"),
        ({"evidence": GUESSES}, "weak_evidence"),
    ],
)
def test_a_row_is_not_passed_for_resembling_the_one_before(db, difference, reason):
    assert insert(db, claim(1), claim(2, **difference), claim(3)) == 2
    assert [row["block_reason"] for row in audit(db)] == [reason]


def test_a_forged_hold_is_cleared_on_a_row_like_the_one_before(db):
    insert(db, claim(1, link_hold=None), claim(2, link_hold=7))
    assert stored(db, 2)["link_hold"] is None


def test_a_staged_claim_keeps_its_claimed_tier_whether_or_not_that_fell(db):
    set_factor(db, 0.8)
    insert(db, claim(1, 40), claim(2, 55))
    for view in ("db1_links", "decisions"):
        rows = db.execute(f"SELECT claimed_score, claimed_tier FROM linkgate.{view} ORDER BY 1")
        assert rows.fetchall() == [(40, "SPECULATIVE"), (55, "PROBABLE")]
