"""The arithmetic of one calibration cycle. It is exact, so any machine gets the same digits."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

from ..policy import Calibration, ConsequenceClass
from .scopes import ONE


class Proposal(NamedTuple):
    """All in ten-thousandths, rounded down. The limits on rises have yet to be applied."""

    claimed: int
    observed: int
    target: int | None
    factor: int


def estimate(rules: Calibration, halves: Sequence[int]) -> Fraction:
    """The observed accuracy of outcomes worth 0, 1 or 2 halves."""
    if rules.estimator == "bayesian":
        successes, failures = rules.prior
        return (successes + Fraction(sum(halves), 2)) / (successes + failures + len(halves))
    if rules.estimator == "trimmed":
        cut = floor(rules.trim * len(halves))
        halves = sorted(halves)[cut : len(halves) - cut]
    return Fraction(sum(halves), 2 * len(halves))


def propose(
    rules: Calibration,
    limits: ConsequenceClass,
    factor: int,
    scores: Sequence[int],
    halves: Sequence[int],
) -> Proposal:
    n = len(scores)
    claimed = Fraction(sum(scores), 100 * n)
    observed = estimate(rules, halves)
    target = None
    if claimed:
        target = min(limits.ceiling, floor(ONE * observed / claimed))
        expected = Fraction(factor, ONE) * claimed
        gap = expected - observed
        if gap > rules.margin and n * gap**2 > rules.sigmas**2 * expected * (1 - expected):
            factor -= ceil(limits.tighten_rate * (factor - target))
        elif gap <= 0:
            factor += ceil(limits.relax_rate * (target - factor))
    return Proposal(floor(ONE * claimed), floor(ONE * observed), target, factor)
