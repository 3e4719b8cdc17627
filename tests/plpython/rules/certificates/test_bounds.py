import random
from fractions import Fraction
from functools import cache
from math import comb

import pytest
from scipy.stats import hypergeom

from linkgate.plpython.rules.certificates.bounds import (
    LARGEST_SAMPLE,
    at_most_false,
    most_allowed,
    most_found,
    size_for,
)

USUAL = Fraction(95, 100)


@pytest.mark.parametrize("confidence", [Fraction(9, 10), USUAL, Fraction(999, 1000)])
def test_the_bound_is_where_scipy_crosses_the_risk(confidence):
    chance, risk = random.Random(1), float(1 - confidence)
    for _ in range(60):
        links = round(10 ** chance.uniform(1, 7))
        sampled = chance.randint(1, min(links, 2000))
        found = int(sampled * chance.random() ** 4)
        bound = at_most_false(links, sampled, found, confidence)
        assert hypergeom.cdf(found, links, bound, sampled) > risk * (1 - 1e-9)
        assert hypergeom.cdf(found, links, bound + 1, sampled) < risk * (1 + 1e-9)


def test_every_small_case_agrees_with_counting_also_at_a_tie():
    def chance(links, false, sampled, found):
        ways = (comb(false, n) * comb(links - false, sampled - n) for n in range(found + 1))
        return Fraction(sum(ways), comb(links, sampled))

    assert chance(20, 19, 1, 0) == 1 - USUAL
    for links in range(22):
        for sampled in range(links + 1):
            for found in range(sampled + 1):
                likely = [
                    n for n in range(links + 1) if chance(links, n, sampled, found) > 1 - USUAL
                ]
                assert at_most_false(links, sampled, found, USUAL) == max(likely)


@pytest.mark.parametrize(
    ("links", "sampled"), [(40, 25), (1347, 300), (20_000, 100), (1_000_000, 400)]
)
@pytest.mark.parametrize("share", [0.002, 0.013, 0.1, 0.5])
def test_the_bound_covers_the_truth_as_often_as_it_says(links, sampled, share):
    chance, false, runs = random.Random(2), max(1, round(links * share)), 600
    bound = cache(lambda found: at_most_false(links, sampled, found, USUAL))
    samples = (chance.sample(range(links), sampled) for _ in range(runs))
    covered = sum(bound(sum(link < false for link in sample)) >= false for sample in samples)
    assert covered / runs >= 0.95 - 2 * (0.95 * 0.05 / runs) ** 0.5
    # And with no noise of simulation: the chance of every sample whose bound is too low.
    too_low = [found for found in range(min(false, sampled) + 1) if found <= sampled * share]
    missed = max((found for found in too_low if bound(found) < false), default=-1)
    assert hypergeom.cdf(missed, links, false, sampled) <= 0.05


@pytest.mark.parametrize("links", [1, 30, 1347, 1_000_000])
@pytest.mark.parametrize(("target", "assumed"), [("0.98", "0.995"), ("0.9", "0.93"), ("0.99", "1")])
def test_a_chosen_size_reaches_its_target_four_times_in_five(links, target, assumed):
    target, assumed = Fraction(target), Fraction(assumed)
    size = size_for(links, target, assumed, USUAL)
    found = most_found(links, size, target, USUAL)
    allowed = most_allowed(links, target)
    assert at_most_false(links, size, found, USUAL) <= allowed
    assert at_most_false(links, size - 1, found, USUAL) > allowed
    assert at_most_false(links, size, found + 1, USUAL) > allowed
    assert hypergeom.cdf(found, links, round(links * (1 - assumed)), size) >= 0.8


def test_a_size_is_capped_and_an_empty_table_needs_none():
    target = Fraction("0.99999")
    assert size_for(10**7, target, Fraction(1), USUAL) == LARGEST_SAMPLE
    assert most_found(10**7, LARGEST_SAMPLE, target, USUAL) == -1
    assert size_for(0, target, Fraction(1), USUAL) == 0
