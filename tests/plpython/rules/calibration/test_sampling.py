from random import Random

from linkgate.plpython.rules.calibration.sampling import Stratum, shares
from linkgate.plpython.rules.policy import parse

POLICY = parse({})


def band(waiting, successes, outcomes=7, expected=0.8):
    return Stratum(waiting, waiting, expected, outcomes, successes)


def test_bands_of_which_little_is_known_share_alike():
    assert shares(POLICY, [band(1000, 0, 0), band(50, 0, 0), band(50, 1, 2)], 30) == [10, 10, 10]


def test_a_small_band_that_looks_false_gets_just_enough_to_be_shut():
    assert shares(POLICY, [band(1000, 5), band(30, 0, expected=0.55)], 50) == [41, 9]


def test_a_band_that_is_shut_already_comes_last():
    shut = Stratum(500, 0, 0.2, 7, 0)
    assert shares(POLICY, [shut, band(40, 7)], 50) == [10, 40]


def test_the_rest_go_deep_into_the_band_with_most_false_links():
    assert shares(POLICY, [band(400, 7), band(400, 4), band(400, 5)], 50) == [0, 50, 0]


def test_a_sheet_is_full_and_no_band_is_overdrawn():
    random = Random(0)
    for _ in range(300):
        strata = []
        for _ in range(random.randrange(6)):
            waiting, outcomes = random.randint(1, 40), random.randrange(20)
            admitted, successes = random.randint(0, waiting), random.randint(0, outcomes)
            strata.append(Stratum(waiting, admitted, random.random(), outcomes, successes))
        size, cut = random.randrange(100), random.choice([0, 50, 80])
        drawn = shares(parse({"gate": {"probable_from": cut}}), strata, size)
        assert sum(drawn) == min(size, sum(each.waiting for each in strata))
        assert all(n <= each.waiting for n, each in zip(drawn, strata, strict=True))
