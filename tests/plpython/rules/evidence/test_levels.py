import pytest

from tests.support.signals import DAY, HOUR, NOW, WEIGHER, assess, seen, signal, weigh, weigher

AGES = [(-300, 0, HOUR), (HOUR + 1, DAY), (DAY + 1, 90 * DAY, None), (90 * DAY + 1,)]
AT_LEVEL = {
    "verified": seen("a"),
    "high": seen("a", age=DAY),
    "moderate": signal("a"),
    "low": seen("a", age=100 * DAY),
    "unknown": seen("a", age=100 * DAY, compacted=True),
}


@pytest.mark.parametrize(
    ("source", "name", "row"),
    [
        ("direct_observation", "x", "verified high moderate low"),
        ("session_context", "x", "high high moderate low"),
        ("persistent_memory", "x", "high moderate moderate low"),
        ("model_knowledge", "born", "high high high high"),
        ("model_knowledge", "gallery", "low low low low"),
        ("model_knowledge", "x", "moderate moderate moderate moderate"),
        ("inference", "x", "low low low low"),
        (None, "x", "moderate moderate moderate moderate"),
        ("direct_observation", "born", "verified high high high"),
        ("session_context", "born", "high high high high"),
        ("persistent_memory", "born", "high moderate moderate moderate"),
    ],
)
def test_level_by_source_and_age(source, name, row):
    for ages, level in zip(AGES, row.split(), strict=True):
        for age in ages:
            only = signal(name, 1, source, age)
            assert weigh(only).level == assess(only)["signals"][0]["level"] == level


@pytest.mark.parametrize(
    ("stakes", "row"),
    [
        ("negligible", "proceed proceed proceed proceed abstain"),
        ("moderate", "proceed proceed caveat verify abstain"),
        ("serious", "proceed verify verify verify abstain"),
    ],
)
def test_action_by_stakes_and_level(stakes, row):
    for (level, evidence), action in zip(AT_LEVEL.items(), row.split(), strict=True):
        assert (weigh(evidence).level, weigh(evidence).action(stakes)) == (level, action)


def test_stakes_that_do_not_exist():
    with pytest.raises(ValueError, match="negligible, moderate, serious"):
        assess(seen("a"), stakes="grave")


@pytest.mark.parametrize("age", [0, DAY, None, 100 * DAY])
@pytest.mark.parametrize(
    ("premises", "fields", "level"),
    [
        ([seen("p"), seen("Q", age=DAY)], {}, "moderate"),
        ([seen("p"), seen("q")], {"inference_steps": 2}, "low"),
        ([seen("p"), seen("q")], {"compacted": True}, "low"),
        ([seen("p")], {}, "low"),
        ([seen("p"), signal("q")], {}, "low"),
        ([seen("p"), seen("q"), signal("q")], {}, "low"),
        ([seen("p"), seen("q", origin="web forum")], {}, "low"),
        ([seen("p"), signal("q", 1, "inference", derived_from=["p"])], {}, "low"),
    ],
)
def test_an_inference_needs_one_step_from_strong_premises(premises, fields, level, age):
    inference = signal("i", 99, "inference", age, derived_from=["p", "q"], **fields)
    assert weigh(inference, *premises).level == level


def test_compaction_then_origin_and_the_unsourced_level():
    assert weigh(seen("a", compacted=True)).level == "high"
    assert weigh(seen("a", origin="WEBFORUM")).level == "low"
    assert weigh(seen("a", origin="WEBFORUM", compacted=True)).level == "low"
    assert weigh(signal("a"), on=weigher(unsourced="low")).level == "low"


@pytest.mark.parametrize(
    ("verified", "moderate", "level"),
    [
        ("1", "1", "verified"),
        ("1", "1.001", "moderate"),
        ("0.3", "0.1 0.2", "verified"),
        ("0.1 0.2", "0.30000000000000001", "moderate"),
        ("1", "1 1e-200", "moderate"),
        ("1e308 1e308", "1.7e308 1.7e308", "moderate"),
        ("1.7e308 1.7e308", "1e308 1e308", "verified"),
        ("5e-324", "6e-324", "moderate"),
        ("1", "1 1e-99999999999999999999", "verified"),
        ("1", "-0.499", "verified"),
        ("0.1 0.2", "-0.15", "low"),
        ("1", "-0.999", "low"),
        ("0.1 0.2", "-0.3", "unknown"),
        ("1e308 1e308", "-1.7e308 -1.7e308", "unknown"),
        ("0", "-0.0", "unknown"),
        ("", "-1", "unknown"),
    ],
)
@pytest.mark.parametrize("extra", ["", ', "compacted": false'], ids=["one pass", "analysis"])
def test_a_links_level_is_exact_on_the_decimals(verified, moderate, level, extra):
    fresh = ', "source": "direct_observation", "observed_at": "2027-01-15T08:00:00Z"'
    items = [
        f'{{"signal_name": "s", "weight": {weight}{source}{extra}}}'
        for weights, source in ((verified, fresh), (moderate, ""))
        for weight in weights.split()
    ]
    weighing = WEIGHER.weigh(f"[{', '.join(items)}]", NOW)
    assert (weighing.errors, weighing.level) == ((), level)
