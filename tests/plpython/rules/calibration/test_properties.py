"""Seeded walks through outcomes, corrections and policies, for every combination of choices."""

import itertools
import random
from collections import defaultdict

import pytest

from linkgate.plpython.rules.calibration.bands import DAY, HOUR
from tests.support.simulation import Simulation, replayed

LOCI = ("global", "matcher", "context")
COMBINATIONS = list(
    itertools.product(
        ("frequentist", "bayesian", "trimmed"), LOCI, ("multiply", "clip", "monotonic")
    )
)
NAMES = ("a", "b", "c", "stranger", None)
CLAIMANTS = list(itertools.product(NAMES, ("x", "y", None)))
SCORES = (0, 55, 75, 90, 100)
CAPS = {"standard": 200, "high": 100}


def random_policy(rng, estimator, locus, application):
    quick = {"window": 6, "tighten_rate": 1, "relax_rate": 0.25, "flood_windows": 4}
    declared = [name for name in "abc" if rng.random() < 0.7]
    swapped = rng.random() < 0.2
    return {
        "calibration": {
            "estimator": estimator,
            "locus": locus,
            "application": application,
            "bands": rng.choice([[0], [0, 80], [0, 60, 95], [0, 80]]),
            "min_samples": 3,
            "min_new": 2,
            "sigmas": 0.5,
            "trim": 0.2,
        },
        "classes": {
            name: {**quick, "max_relax_per_day": cap / 10_000, "ceiling": rng.choice([0.7, 1, 1])}
            for name, cap in CAPS.items()
        },
        "outcomes": {
            "success": ["yes", "unsure"] if swapped else ["yes", "meh"],
            "indeterminate": ["meh"] if swapped else ["unsure"],
        },
        "matchers": {
            name: {
                "class": rng.choice(list(CAPS)),
                "contexts": rng.sample(["x", "y"], rng.randrange(3)),
                "parents": [other for other in declared if other < name and rng.random() < 0.3],
            }
            for name in declared
        },
    }


def factors_now(simulation):
    """Every claimant's factors, having checked the rules that hold at each moment."""
    policy, table, factors = simulation.policy, simulation.table(), {}
    for matcher, context in CLAIMANTS:
        steps = table.scale(matcher, context).steps
        factors[matcher, context] = [step.factor for step in steps]
        assert max(factors[matcher, context]) <= policy.class_of(matcher).ceiling
        scores = [step.score for step in steps]
        assert all(0 <= score <= claim for claim, score in enumerate(scores))
        if policy.calibration.application == "monotonic":
            assert scores == sorted(scores)
            assert all(s.score <= claim * s.factor // 10_000 for claim, s in enumerate(steps))
    for own in factors.values():
        assert all(map(int.__le__, factors["stranger", None], own))
    return factors


def walk(seed, estimator, locus, application, moves=60):
    rng = random.Random(f"{seed} {estimator} {locus} {application}")
    documents = [random_policy(rng, estimator, locus, application)]
    simulation = Simulation(**documents[0])
    ever_declared = set(simulation.policy.matchers)
    trail = defaultdict(list)
    factors = factors_now(simulation)
    for move in range(moves):
        before, roll = factors, rng.random()
        if roll < 0.3:
            other_locus = rng.choice([locus, locus, *LOCI])
            documents.append(random_policy(rng, estimator, other_locus, application))
            simulation.deploy(**rng.choice(documents[-3:]))  # an earlier one is a revert
        else:
            words = ["no"] * 9 if move % 20 < 3 else ["yes"] * 9
            for _ in range(rng.choice([0, 10, 40])):
                word = rng.choice([*words, "partial", "meh", "unsure"])
                link = rng.randrange(20) if rng.random() < 0.2 else None
                simulation.record(word, rng.choice(SCORES), *rng.choice(CLAIMANTS), link=link)
            simulation.calibrate()
        factors = factors_now(simulation)
        newcomers = simulation.policy.matchers.keys() - ever_declared
        ever_declared |= newcomers
        for claimant, own in factors.items():
            if claimant[0] in newcomers:
                trail[claimant].clear()  # a cold start
            elif roll < 0.3:
                assert all(map(int.__le__, own, before[claimant])), "a deploy lifted a factor"
            recent = [old for time, old in trail[claimant] if time > simulation.now - DAY]
            for score in SCORES:
                lowest = min((old[score] for old in recent), default=own[score])
                assert own[score] - lowest <= max(CAPS.values())
            trail[claimant].append((simulation.now, own))
        simulation.now += rng.choice([0, 1, HOUR, 5 * HOUR])
    return simulation


@pytest.mark.parametrize(("estimator", "locus", "application"), COMBINATIONS)
def test_limits_hold_and_the_replay_agrees(estimator, locus, application):
    simulation = walk(0, estimator, locus, application)
    rises = defaultdict(list)
    for _, now, kind, _, _, body, _ in simulation.events:
        if kind == "factor" and body.get("move") == "relax":
            own = rises[body["scope"], body["band"]]
            own.append((now, body["factor"] - body["before"]))
            assert sum(rise for time, rise in own if time > now - DAY) <= max(CAPS.values())
    assert rises, "the walk never tried the cap"
    replay, problems = replayed(simulation.events)
    assert problems == []
    assert replay.heads == {key: id for key, (id, _) in simulation.heads.items()}
    for claimant in CLAIMANTS:
        assert replay.table().scale(*claimant) == simulation.table().scale(*claimant)


@pytest.mark.parametrize("seed", range(5))
def test_a_window_is_the_last_pairs_in_the_order_recorded(seed):
    rng = random.Random(seed)
    simulation = Simulation(classes={"standard": {"window": 20}}, calibration={"min_new": 1})
    for _ in range(60):
        for _ in range(rng.randrange(8)):
            simulation.record(rng.choice(["yes", "no", "unsure"]), link=rng.randrange(150))
        simulation.record("yes")
        cycles = simulation.calibrate()
        standing = [id for id, body in simulation.latest.values() if body["word"] != "unsure"]
        if len(standing) >= 10:
            assert cycles[-1]["pairs"] == standing[-20:]
