import base64

import pytest

from linkgate.plpython.rules.policy import parse
from linkgate.plpython.rules.policy.changes import changes
from linkgate.plpython.rules.policy.keys import SECTIONS

KEYS = [base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2)]
ABSENT = object()

# The second value is looser than the first.
ONE_WAY = [
    ("gate/probable_from", 50, 49),
    ("gate/verified_from", 80, 79),
    ("gate/min_independent_signals", 3, 2),
    ("gate/score_drop", 20, 21),
    ("gate/max_claim_age", "9h", "10h"),
    ("gate/max_clock_skew", "90s", "2m"),
    ("gate/audit", "durable", "auto"),
    ("gate/audit", "auto", "transactional"),
    ("tables/s.u", {"key": ["id"]}, ABSENT),
    ("tables/s.t/on_block", "reject", "skip"),
    ("tables/s.t/on_delete", "forbid", "record"),
    ("tables/s.pairs/cardinality", "one_to_one", "many_to_one"),
    ("tables/s.pairs/cardinality", "one_to_many", "many_to_many"),
    ("tables/s.pairs/symmetric", True, False),
    ("tables/s.pairs/keep", "best", "latest"),
    ("calibration/application", "monotonic", "multiply"),
    ("calibration/application", "multiply", "clip"),
    ("calibration/margin", 0.03, 0.031),
    ("calibration/sigmas", 0, 3),
    ("calibration/min_asymmetry", 4, 3.5),
    ("calibration/default_class", "capped", "standard"),
    ("classes/high/tighten_rate", 1, 0.9),
    ("classes/high/relax_rate", 0.02, 0.03),
    ("classes/high/max_relax_per_day", 0, 0.0001),
    ("classes/high/flood_windows", 2, 3),
    ("classes/high/ceiling", 0.95, 1),
    ("classes/high/stakes", "serious", "moderate"),
    ("evidence/fresh", "1h", "2h"),
    ("evidence/recent", "24h", "2d"),
    ("evidence/stale", "90d", "13w"),
    ("evidence/unsourced", "low", "moderate"),
    ("evidence/distinct_origins", True, False),
    ("matchers/m/class", "capped", "standard"),
    ("matchers/m/parents", ["p"], []),
    ("matchers/m/roles", ["a"], []),
    ("matchers/m/roles", ["a"], ["a", "b"]),
    ("matchers/m/unsourced", "unknown", "low"),
    ("matchers/m/unsourced", "low", ABSENT),
    ("matchers/m/unsourced", ABSENT, "high"),
    ("signals/s/group", "g", ABSENT),
    ("signals/s/durable", False, True),
    ("signals/s/volatile", True, False),
    ("signals/s", {"group": "g"}, ABSENT),
    ("signals/s", {"volatile": True}, ABSENT),
    ("signals/s", ABSENT, {"durable": True}),
    ("origins/o/trust", "low", "moderate"),
    ("origins/o", {"trust": "high"}, ABSENT),
]
BOTH_WAYS = [
    ("tables/s.t/key", ["a", "b"], ["b", "a"]),
    ("tables/s.t/columns", {}, {"evidence": "why"}),
    ("tables/s.pairs/cardinality", "one_to_many", "many_to_one"),
    ("tables/s.pairs/dataset", ABSENT, "prefix"),
    ("tables/s.pairs/ends", [["a"], ["b"]], [["b"], ["a"]]),
    ("calibration/locus", "matcher", "global"),
    ("calibration/estimator", "frequentist", "trimmed"),
    ("calibration/bands", [0], [0, 50]),
    ("calibration/min_samples", 10, 11),
    ("calibration/min_new", 5, 6),
    ("calibration/prior", [1, 1], [1, 2]),
    ("calibration/trim", 0, 0.1),
    ("classes/high/window", 50, 60),
    *((f"outcomes/{name}", ["a"], ["a", "b"]) for name in ("success", "partial", "failure")),
    ("outcomes/indeterminate", [], ["a"]),
    ("matchers/n", ABSENT, {}),
    ("matchers/m/class", "high", "standard"),
    ("matchers/m/roles", ["a"], ["b"]),
    ("matchers/m/contexts", [], ["c"]),
    ("signals/s/group", "g", "h"),
    ("federation/sites/x", ABSENT, {"public_key": KEYS[0]}),
    ("federation/sites/x/public_key", *KEYS),
]
NEITHER_WAY = [
    ("tables/s.pairs/records", ABSENT, ["r", "r"]),
    ("records/new", ABSENT, {"table": "s.r", "id": "id", "fields": ["name"]}),
    ("records/r/table", "s.r", "s.other"),
    ("records/r/id", "id", ["site", "id"]),
    ("records/r/fields", ["name"], ["name", "born"]),
    ("records/r/labels", ABSENT, ["Name"]),
    ("records/r/url", ABSENT, "https://example.org/{id}"),
]


def policy_with(path, value):
    document = node = {
        "tables": {
            "s.t": {"key": ["id"]},
            "s.pairs": {"key": ["a", "b"], "cardinality": "one_to_one"},
        },
        "classes": {"capped": {"ceiling": 0.5}},
        "matchers": {"m": {}, "p": {}},
        "records": {"r": {"table": "s.r", "id": "id", "fields": ["name"]}},
    }
    *steps, last = path.split("/")
    for step in steps:
        node = node.setdefault(step, {})
    if value is not ABSENT:
        node[last] = value
    return parse(document)


def amendments(path, old, new):
    return {each.amendment for each in changes(policy_with(path, old), policy_with(path, new))}


@pytest.mark.parametrize(("path", "strict", "loose"), ONE_WAY)
def test_only_loosening_is_an_amendment(path, strict, loose):
    assert amendments(path, strict, loose) == {True}
    assert amendments(path, loose, strict) == {False}


@pytest.mark.parametrize(("path", "one", "other"), BOTH_WAYS)
def test_a_change_of_unclear_direction_is_an_amendment(path, one, other):
    assert amendments(path, one, other) == amendments(path, other, one) == {True}


@pytest.mark.parametrize(("path", "one", "other"), NEITHER_WAY)
def test_where_records_are_kept_loosens_nothing(path, one, other):
    assert amendments(path, one, other) == amendments(path, other, one) == {False}


def test_every_key_has_a_case():
    cases = ONE_WAY + BOTH_WAYS + NEITHER_WAY
    covered = {(path.split("/")[0], path.split("/")[-1]) for path, _, _ in cases}
    assert covered >= {(section.path[0], key.name) for section in SECTIONS for key in section.keys}


def test_reject_loses_a_transactional_audit_row():
    before, after = (
        parse({"gate": {"audit": "transactional"}, "tables": {"s.t": {"key": ["a"], **setting}}})
        for setting in ({}, {"on_block": "reject"})
    )
    (change,) = changes(before, after)
    assert (change.key, change.before, change.after) == ('tables."s.t".on_block', "skip", "reject")
    assert change.amendment


def test_what_loosens_nothing():
    assert {each.amendment for each in changes(None, policy_with("gate/score_drop", 99))} == {False}
    assert amendments("gate/max_claim_age", "24h", "1d") == set()
    assert amendments("classes/unused", ABSENT, {"stakes": "negligible"}) == {False}
    assert amendments("signals", {"Born": {"durable": True}}, {"born": {"durable": True}}) == {
        False
    }
