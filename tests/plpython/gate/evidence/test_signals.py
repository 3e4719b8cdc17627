"""Independence, contrary evidence and malformed signals, through a plain INSERT."""

import pytest

from tests.support.links import deploy
from tests.support.provenance import DAY, seen, signal, written

RECALLED = signal("a", source="model_knowledge")
INFERRED = signal("b", source="inference", derived_from=["premise"])
INDEPENDENCE = {
    "bare signals": ([signal("a"), signal("b")], "VERIFIED"),
    "one signal": ([seen("a")], "PROBABLE"),
    "one name": ([seen("Death Year"), seen("deathyear ")], "PROBABLE"),
    "one group": ([seen("full_name"), seen("surname")], "PROBABLE"),
    "a group and another": ([seen("full_name"), seen("surname"), seen("born")], "VERIFIED"),
    "derived": ([seen("a"), seen("b", derived_from=["a"])], "PROBABLE"),
    "derived at a remove": (
        [seen("a"), seen("b", 0, derived_from=["a"]), seen("c", derived_from=["b"])],
        "PROBABLE",
    ),
    "both recalled": ([RECALLED, signal("b", source="model_knowledge")], "PROBABLE"),
    "recalled and inferred": ([RECALLED, INFERRED, seen("premise", 0)], "PROBABLE"),
    "recalled and seen": ([RECALLED, seen("b")], "VERIFIED"),
    "one origin": ([seen("a", origin="moma"), seen("b", origin="moma")], "VERIFIED"),
    "one is low": ([seen("a", 2), seen("b", age=100 * DAY)], "PROBABLE"),
    "one has no weight": ([seen("a"), seen("b", 0)], "PROBABLE"),
    "one is against": ([seen("a"), seen("b", -0.1)], "PROBABLE"),
    "a chain of 256": (
        [seen(f"s{n}", derived_from=[f"s{n - 1}"]) for n in range(256)],
        "PROBABLE",
    ),
}


@pytest.mark.parametrize("case", INDEPENDENCE)
def test_verified_needs_independent_signals(gate, case):
    evidence, tier = INDEPENDENCE[case]
    row = written(gate, evidence)
    assert (row["confidence_score"], row["confidence_tier"]) == (90, tier)


@pytest.mark.parametrize(("other", "tier"), [("MoMA", "PROBABLE"), ("nga", "VERIFIED")])
def test_a_policy_can_ask_for_distinct_origins(gate, other, tier):
    deploy(gate, evidence={"distinct_origins": True})
    evidence = [seen("a", origin="moma"), seen("b", origin=other)]
    assert written(gate, evidence)["confidence_tier"] == tier


def test_three_signals_must_be_independent_in_pairs(gate):
    deploy(gate, gate={"min_independent_signals": 3})
    evidence = [seen("full_name"), seen("born"), seen("surname")]
    assert written(gate, evidence)["confidence_tier"] == "PROBABLE"


@pytest.mark.parametrize(
    ("weights", "level", "reason"),
    [
        ((0.1, 0.2, -0.149), "verified", None),
        ((0.1, 0.2, -0.15), "low", "weak_evidence"),
        ((0.1, 0.2, -0.299), "low", "weak_evidence"),
        ((0.1, 0.2, -0.3), "unknown", "weak_evidence"),
        ((0, 0, -1), "unknown", "weak_evidence"),
    ],
)
def test_disconfirming_evidence(gate, weights, level, reason):
    result = written(gate, list(map(seen, "abc", weights)), "moderate")
    assert (result["evidence_level"], result.get("reason")) == (level, reason)


@pytest.mark.parametrize(("stale_weight", "level"), [(1, "verified"), (1.01, "low")])
def test_the_links_level_is_where_half_its_weight_lies(gate, stale_weight, level):
    row = written(gate, [seen("a"), seen("b", stale_weight, age=100 * DAY)])
    assert row["evidence_level"] == level


MALFORMED = [
    ("source", "hearsay"),
    ("source", 1),
    ("observed_at", "yesterday"),
    ("observed_at", "2020-02-30"),
    ("observed_at", "2020-01-01T00:00:00"),
    ("observed_at", "2999-01-01"),
    ("origin", ["moma"]),
    ("derived_from", "a"),
    ("inference_steps", 0),
    ("inference_steps", 1.5),
    ("compacted", "yes"),
]


def test_each_malformed_field_is_listed_with_its_position(gate):
    bad = [{**signal(f"s{n}"), field: value} for n, (field, value) in enumerate(MALFORMED)]
    report = written(gate, [signal("a"), *bad])
    assert report["reason"] == "invalid_fields"
    assert [error.partition(":")[0] for error in report["errors"]] == [
        f"evidence[{position}].{field}" for position, (field, _) in enumerate(MALFORMED, 1)
    ]


def test_a_cycle_of_derivations_is_invalid(gate):
    cycle = [signal("a", derived_from=["b"]), signal("b", derived_from=["a"])]
    report = written(gate, [signal("x"), *cycle])
    assert report["reason"] == "invalid_fields"
    assert report["errors"][0].startswith("evidence[1].derived_from")
    assert "cycle" in report["errors"][0]
