"""A short run of bench.faults, and evidence that each of its checks can fail."""

from dataclasses import replace

import pytest

from bench.faults.checks import CHECKS, Aftermath, findings
from bench.faults.rig import running_rig
from bench.faults.trial import run_trial
from tests.support.logs import tamper, undone
from tests.support.servers import VERSION

KINDS_OF_FAULT = 10


def test_nothing_is_lost_under_faults():
    """One test, so that parallel runners do not each pay for the run."""
    with running_rig(VERSION) as rig:
        happened, after = run_trial(rig, KINDS_OF_FAULT, seed=1)
        assert findings(after) == {}
        assert len(happened) == KINDS_OF_FAULT
        assert after.ledger.errors.keys() >= {"40001", "40P01", "LG010", "lost"}
        assert {event["kind"] for event in after.events} >= {
            *("application", "block", "stage", "hold", "review", "removal", "outcome", "intake")
        }
        with rig.superuser() as db, undone(db):
            tamper(db, "DELETE FROM linkgate.confidence_audit WHERE id = %s", [acknowledged(after)])
            failed = set(findings(Aftermath.read(db, after.ledger, rig.checkpoints())))
    assert failed == {"nothing_acknowledged_is_missing", "verify_passes"}

    for check, complaint, damaged in damages(after):
        found = findings(damaged).get(check, [])
        if not any(complaint in finding for finding in found):
            pytest.fail(f"{check} did not say {complaint!r}: {found[:3]}")
        failed.add(check)
    assert failed == {check.__name__ for check in CHECKS}


def acknowledged(after):
    refusals = after.refusals().keys() & after.ledger.refused
    return next(row["id"] for row in after.audit if row["token"] in refusals)


def damages(after):
    """Yields a check's name, words of its complaint, and an aftermath that deserves it."""
    ledger = after.ledger
    claim = next(
        event
        for event in after.of_kind("application")
        if event["context"] in ledger.committed
        and event["link"] not in after.queued
        and after.links.get(event["link"], {}).get("link_version") == 1
        and event["context"] == after.links[event["link"]]["context"]
        and event["stamp"][4:] == []
        and event["tier"] == "VERIFIED"
    )
    token, link = claim["context"], claim["link"]
    outcome = next(event for event in after.of_kind("outcome") if event["id"] in ledger.outcomes)
    cycle = next(event for event in after.of_kind("factor") if event["cause"] == "cycle")

    def without(event):
        return replace(after, events=[each for each in after.events if each is not event])

    def adding(*events):
        return replace(after, events=[*after.events, *events])

    def changing(**members):
        return replace(after, events=[e | members if e is claim else e for e in after.events])

    def told(**entries):
        return replace(after, ledger=replace(ledger, **entries))

    def row(**columns):
        return replace(after, links=after.links | {link: after.links[link] | columns})

    check = "nothing_acknowledged_is_missing"
    yield check, "was committed", without(claim)
    yield check, "as an outcome", without(outcome)

    check = "nothing_is_recorded_twice"
    yield check, "2 times", adding(claim)
    yield check, "2 times", replace(after, audit=after.audit * 2)

    check = "nothing_undone_is_kept"
    yield check, "rolled back", told(undone={token})
    yield check, "only part", told(in_doubt=[{token, "never sent"}])

    check = "no_stored_link_breaks_a_rule"
    retraction = {"kind": "review", "action": "retract", "link": link, "note": ""}
    hold = {"kind": "queue", "proposal": {}, "link": link}
    yield check, "speculative", changing(score=49)
    yield check, "not earned", changing(evidence=claim["evidence"][:1])
    yield check, "weak", changing(evidence=[])
    yield check, "dropped", adding(claim | {"score": 50})
    yield check, "lost VERIFIED", adding(claim | {"tier": "PROBABLE"})
    yield check, "retracted or held", adding(retraction, claim)
    yield check, "retracted or held", adding(hold, claim)
    yield check, "only one of", without(claim)
    yield check, "left it", row(confidence_score=100)
    yield check, "whether it is held", row(link_hold=1)
    yield check, "needs review", row(requires_review=True)

    check = "no_factor_is_applied_twice"
    twice = claim["score"] * claim["stamp"][3] // 10_000
    yield check, "nobody sent", changing(claimed_score=claim["score"], score=twice)
    yield check, "times its factor", changing(score=twice)
    yield check, "2 times", adding(after.of_kind("intake")[0])
    yield check, "one cycle", adding(cycle)

    yield "nothing_else_went_wrong", "hung", told(surprises=["a client hung"])
