import pytest

from tests.support.signals import DAY, assess, seen, signal


@pytest.mark.parametrize(
    ("signals", "wording"),
    [
        ([seen("a"), signal("b", 0.1)], 'These records match, as just observed in "a".'),
        ([seen("a", age=DAY), seen("b", 2, DAY)], 'These records match on "b" and "a".'),
        ([seen("95% alike", age=DAY)], "These records match on evidence[0]."),
        ([signal("a", 1, "persistent_memory")], "According to stored memory, these records match"),
        ([seen("a", age=99 * DAY)], 'may match, but most of the evidence is weak. Check "a"'),
        ([seen("a"), seen("b", -0.5)], 'much of the evidence is against it. Check "b"'),
        ([seen("a"), seen("b", -1)], "not known whether these records match: the evidence against"),
        ([], "not known whether these records match: no signal speaks for it."),
    ],
)
def test_wording(signals, wording):
    assert wording in assess(*signals)["wording"]


@pytest.mark.parametrize(
    ("signals", "score", "traps"),
    [
        ([seen("a"), seen("born", age=999 * DAY)], 99, []),
        ([signal("a", 1, "model_knowledge")], 80, ["model_knowledge_alone"]),
        ([signal("a", 1, "model_knowledge")], None, ["model_knowledge_alone"]),
        ([signal("a", 1, "model_knowledge")], 79, []),
        ([signal("a", 1, "model_knowledge"), seen("b")], 99, []),
        ([signal("a")], 99, ["no_source"]),
        ([seen("a", age=91 * DAY)], 99, ["stale_observation"]),
        ([seen("gallery", age=2 * DAY)], 99, ["stale_observation"]),
        ([seen("a", age=2 * DAY)], 99, []),
        ([seen("a", compacted=True)], 99, ["summary_for_original"]),
        ([seen("a", origin="web forum")], 99, ["weak_origin"]),
        ([seen("a"), seen("b", -0.1)], 99, ["contrary_outvoted"]),
        ([seen("a"), seen("b", -2)], 99, []),
    ],
)
def test_traps(signals, score, traps):
    assert [each["trap"] for each in assess(*signals, claimed_score=score)["traps"]] == traps


def test_what_would_earn_the_tier_and_pass_the_stakes():
    level, contrary, tier = assess(signal("a"), seen("b", -0.5), stakes="serious")["to_earn"]
    assert 'at level verified. Observe "a"' in level
    assert 'less than half of the weight for it. Resolve "b"' in contrary
    assert tier.startswith("To earn VERIFIED, add 1 signal ")
    assert tier.endswith('independent of "a".')
    followed = assess(seen("a"), seen("c"), seen("b", -0.5), stakes="serious")
    assert (followed["action"], followed["to_earn"]) == ("proceed", [])
