"""Shares a spot check among bands, so that its labels go where they decide the most.

Within a band the draw is uniform, so the band's observed accuracy stays unbiased.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import islice
from math import ceil
from typing import NamedTuple

from ..policy import Policy

_THIN, _FAILING, _LEAKING = range(3)  # the order in which bands are served
_PRIOR_OUTCOMES = 2  # what a band's calibrated score is worth beside its outcomes


class Stratum(NamedTuple):
    """One matcher's band."""

    waiting: int  # claims with no outcome
    admitted: int  # those of them that today's factors let in
    expected: float  # their mean calibrated score, from 0 to 1
    outcomes: int
    successes: float

    @property
    def accuracy(self) -> float:
        prior = _PRIOR_OUTCOMES
        return (self.successes + prior * self.expected) / (self.outcomes + prior)


def shares(policy: Policy, strata: Sequence[Stratum], size: int) -> list[int]:
    """How many claims to draw from each."""
    even = ceil(size / max(len(strata), 1))
    bids = (_bids(policy, stratum, place, even) for place, stratum in enumerate(strata))
    won = Counter(bid[-1] for bid in islice(merge(*bids), size))
    return [won[place] for place in range(len(strata))]


def _bids(policy: Policy, band: Stratum, place: int, even: int) -> Iterator[tuple[float, ...]]:
    """One for each of its claims. The lowest bid wins."""
    needed, gain = _to_shut(policy, band)
    leak = (1 - band.accuracy) * band.admitted / band.waiting
    for turn in range(band.waiting):
        if band.outcomes < policy.calibration.min_new and turn < even:
            yield _THIN, turn, band.outcomes, place
        elif turn < needed:
            yield _FAILING, -gain / needed, turn, place
        else:
            # The cube favours a label's chance of removing a false link over the band's size. This
            # goes deep into a few bands: a factor that falls on ten unlucky labels is slow to rise.
            yield _LEAKING, -(leak**3) * (band.waiting - turn), turn, place


def _to_shut(policy: Policy, band: Stratum) -> tuple[float, float]:
    """The labels that would show a band too poor to be let in, and the errors that would save."""
    rules, cut = policy.calibration, policy.gate.probable_from / 100
    shortfall = cut - band.accuracy
    if shortfall <= 0 or not band.admitted:
        return 0, 0
    in_all = max(float(rules.sigmas) ** 2 * cut * (1 - cut) / shortfall**2, rules.min_samples)
    return max(in_all - band.outcomes, rules.min_new), band.admitted * shortfall
