"""Every cell of the table of levels and the table of stakes, through a plain INSERT."""

import pytest

from tests.support.links import check, claim, deploy
from tests.support.provenance import DAY, HOUR, MINUTE, assess, seen, signal, written

# Each column of the table, near both of its ends.
AGES = [
    (0, HOUR - 10 * MINUTE),
    (HOUR + MINUTE, DAY - 10 * MINUTE),
    (DAY + MINUTE, 90 * DAY - 10 * MINUTE, None),
    (90 * DAY + MINUTE, 9000 * DAY),
]
PREMISE = seen("premise", weight=0.01, age=2 * HOUR)
WEAK_PREMISE = signal("weak", weight=0.01)


def always(level):
    return [level] * len(AGES)


def inferred(**fields):
    return {"source": "inference", **fields}


LEVELS = [
    ("x", {"source": "direct_observation"}, ["verified", "high", "moderate", "low"]),
    ("x", {"source": "session_context"}, ["high", "high", "moderate", "low"]),
    ("x", {"source": "persistent_memory"}, ["high", "moderate", "moderate", "low"]),
    ("born", {"source": "model_knowledge"}, always("high")),
    ("gallery", {"source": "model_knowledge"}, always("low")),
    ("x", {"source": "model_knowledge"}, always("moderate")),
    ("x", inferred(derived_from=["premise"]), always("moderate")),
    ("x", inferred(derived_from=["premise"], inference_steps=2), always("low")),
    ("x", inferred(derived_from=["premise", "weak"]), always("low")),
    ("x", inferred(derived_from=["premise", "absent"]), always("low")),
    ("x", inferred(), always("low")),
    ("x", {}, always("moderate")),
    ("born", {"source": "direct_observation"}, ["verified", "high", "high", "high"]),
    ("born", {"source": "session_context"}, always("high")),
    ("born", {"source": "persistent_memory"}, ["high", "moderate", "moderate", "moderate"]),
    (
        "x",
        {"source": "direct_observation", "compacted": True},
        ["high", "moderate", "low", "unknown"],
    ),
    ("x", {"source": "direct_observation", "origin": "wiki"}, ["moderate"] * 3 + ["low"]),
    ("x", {"source": "direct_observation", "origin": "forum"}, always("low")),
]


@pytest.mark.parametrize(("name", "fields", "row"), LEVELS, ids=str)
def test_a_signals_level(gate, name, fields, row):
    premises = [PREMISE, WEAK_PREMISE] if "derived_from" in fields else []
    for ages, level in zip(AGES, row, strict=True):
        for age in ages:
            with gate.transaction(force_rollback=True):
                result = written(gate, [signal(name, age=age, **fields), *premises])
            assert result["evidence_level"] == level, age


def test_the_policy_sets_the_level_of_an_unsourced_signal(gate):
    deploy(gate, evidence={"unsourced": "low"})
    row = written(gate, [signal("a"), signal("b")])
    assert (row["evidence_level"], row["confidence_tier"]) == ("low", "PROBABLE")


EXAMPLES = {
    "verified": {},
    "high": {"age": 2 * HOUR},
    "moderate": {"age": 2 * DAY},
    "low": {"age": 100 * DAY},
    "unknown": {"age": 100 * DAY, "compacted": True},
}
ACTIONS = {
    "negligible": ["proceed", "proceed", "proceed", "proceed", "abstain"],
    "moderate": ["proceed", "proceed", "caveat", "verify", "abstain"],
    "serious": ["proceed", "verify", "verify", "verify", "abstain"],
}
CELLS = [(s, *cell) for s, row in ACTIONS.items() for cell in zip(EXAMPLES, row, strict=True)]


@pytest.mark.parametrize(("stakes", "level", "action"), CELLS)
def test_the_stakes(gate, stakes, level, action):
    evidence = [seen(name, **EXAMPLES[level]) for name in ("a", "b")]
    assessment = assess(gate, evidence, stakes)
    assert (assessment["level"], assessment["action"]) == (level, action)
    assert "%" not in assessment["wording"]
    report = check(gate, claim(evidence=evidence, matcher=stakes))
    assert report.get("caveat") == (assessment["wording"] if action == "caveat" else None)

    result = written(gate, evidence, stakes)
    staged = gate.execute("SELECT reason, evidence_level FROM linkgate.db1_links").fetchall()
    assert result["evidence_level"] == level
    if action in ("proceed", "caveat"):
        assert (result["confidence_score"], staged) == (90, [])
    else:
        assert (result["status"], staged) == ("BLOCKED", [("weak_evidence", level)])
        assert result["evidence"]["action"] == action
