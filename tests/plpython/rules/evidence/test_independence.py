import random
from itertools import combinations

import pytest

from tests.support.signals import DAY, assess, seen, signal, weigh, weigher


@pytest.mark.parametrize(
    ("first", "second", "why_not"),
    [
        (signal("a"), signal("b"), None),
        (seen("a", origin="o"), seen("b", origin="o"), None),
        (signal("a", derived_from=["z"]), signal("b", derived_from=["z"]), None),
        (signal("name"), signal("surname"), None),
        (signal("Birth place"), signal(" birthPLACE"), "same name"),
        (signal("café"), signal("CAFE\u0301\u200b"), "same name"),
        (signal("full_name"), signal("Surname"), "same group"),
        (signal("a"), signal("b", derived_from=["A"]), "derives"),
        (signal("a", 1, "model_knowledge"), signal("b", 1, "model_knowledge"), "both model"),
        (signal("a"), signal("b", 0), "weight is 0"),
        (signal("a"), signal("b", -0.1), "against"),
        (signal("a"), seen("b", age=91 * DAY), "more than 90d ago"),
        (signal("a"), signal("b", compacted=True), "summary"),
        (signal("a"), seen("b", origin="web forum"), "origin"),
        (signal("a"), signal("gallery", 1, "model_knowledge"), "changes often"),
        (signal("a"), signal("b", 1, "inference", derived_from=["z"]), "not in the evidence"),
    ],
)
def test_whether_a_second_signal_counts(first, second, why_not):
    weighing = weigh(first, second)
    verdict = assess(first, second)["signals"][1]
    assert weighing.corroborated == verdict["counted"] == (why_not is None)
    assert verdict["why_not"] is None if why_not is None else why_not in verdict["why_not"]


def test_distinct_origins():
    strict = weigher(distinct_origins=True)
    assert not weigh(seen("a", origin="Tate"), seen("b", origin="tate"), on=strict).corroborated
    assert weigh(seen("a", origin="Tate"), seen("b"), on=strict).corroborated


def test_derivation_at_any_remove_and_through_signals_that_do_not_count():
    chain = [signal(f"s{n}", n % 2, derived_from=[f"s{n + 1}"]) for n in range(256)]
    assert (weigh(*chain).errors, weigh(*chain).corroborated) == ((), False)
    chain[-1]["derived_from"] = ["s0"]
    (error,) = weigh(*chain).errors
    assert error.startswith("evidence[0].derived_from: forms a cycle")


def test_256_signals_can_all_count():
    signals = [signal(f"s{n}") for n in range(256)]
    assert weigh(*signals, on=weigher(256)).corroborated
    assert not weigh(*signals[1:], signal("s1"), on=weigher(256)).corroborated


def test_a_search_that_runs_out_of_steps_fails_closed():
    # A ring of five ties yields two signals, though it takes three groups to cover it.
    signals = []
    for ring in range(36):
        a, b, c, d, x, y = (f"{letter}{ring}" for letter in "abcdxy")
        signals += [signal(a, origin=x), signal(a, origin=y), signal(b, origin=y)]
        signals += [signal(c, derived_from=[b, d]), signal(d, origin=x)]
    assert weigh(*signals, on=weigher(72, distinct_origins=True)).corroborated
    too_many = weigher(73, distinct_origins=True)
    assert not weigh(*signals, on=too_many).corroborated
    assert "stopped at its limit" in assess(*signals, on=too_many)["to_earn"][0]


def most_independent(signals):
    """By brute force."""

    def ancestors(name):
        own = (each for each in signals if each["signal_name"] == name)
        parents = {parent for each in own for parent in each.get("derived_from", ())}
        return {name}.union(*map(ancestors, parents))

    def independent(one, other):
        return not (
            one["signal_name"] in lineage[other["signal_name"]]
            or other["signal_name"] in lineage[one["signal_name"]]
            or one["origin"] == other["origin"]
            or one["source"] == other["source"] == "model_knowledge"
        )

    lineage = {each["signal_name"]: ancestors(each["signal_name"]) for each in signals}
    positive = [each for each in signals if each["weight"] > 0]
    return max(
        size
        for size in range(6)
        for chosen in combinations(positive, size)
        if all(independent(*pair) for pair in combinations(chosen, 2))
    )


def test_the_search_agrees_with_brute_force():
    rng = random.Random(2)
    by_wanted = {wanted: weigher(wanted, distinct_origins=True) for wanted in (2, 3, 4, 5)}
    for _ in range(500):
        signals, derives = [], rng.choice([0, 0.4])
        for _ in range(rng.randint(2, 10)):
            name = rng.choice("bcdefg")
            source = rng.choice(["session_context"] * 3 + ["model_knowledge"])
            signals.append(
                signal(name, rng.choice([1] * 6 + [0]), source, origin=rng.choice("vwxyz"))
            )
            if rng.random() < derives:
                signals[-1]["derived_from"] = [chr(rng.randrange(ord("a"), ord(name)))]
        most = most_independent(signals)
        for wanted, on in by_wanted.items():
            assert weigh(*signals, on=on).corroborated == (most >= wanted), signals
