"""The exact one-sided hypergeometric bound, and the size of sample that a precision needs."""

from bisect import bisect_left
from fractions import Fraction
from math import comb, exp, floor, fsum, lgamma

LARGEST_SAMPLE = 100_000
POWER = Fraction(4, 5)  # how often a sample of the chosen size reaches its target
_ROUNDING = 1e-14  # relative to the largest logarithm; many times what lgamma can be off by


def at_most_false(links: int, sampled: int, found: int, confidence: Fraction) -> int:
    """The most false links under which finding so few is likelier than 1 - confidence."""
    candidates = range(found + 1, found + links - sampled + 1)
    return found + bisect_left(
        candidates, True, key=lambda false: _is_rare(links, false, sampled, found, 1 - confidence)
    )


def most_allowed(links: int, precision: Fraction) -> int:
    return floor(links * (1 - precision))


def size_for(links: int, target: Fraction, assumed: Fraction, confidence: Fraction) -> int:
    """A sample that certifies `target` as often as POWER says, if the precision is `assumed`."""
    allowed = most_allowed(links, target)
    expected = min(round(links * (1 - assumed)), allowed)
    found = 0
    while True:
        size = _least_sample(links, allowed, found, confidence)
        if size == LARGEST_SAMPLE or not _is_rare(links, expected, size, found, POWER):
            return size
        found = min(found + 1 + found // 20, allowed)


def most_found(links: int, sampled: int, target: Fraction, confidence: Fraction) -> int:
    """How many false links a sample may hold and still certify `target`. -1 if it never does."""
    allowed = most_allowed(links, target)

    def fails(found: int) -> bool:
        return not _rules_out(links, allowed + 1, sampled, found, confidence)

    return bisect_left(range(min(sampled, allowed) + 1), True, key=fails) - 1


def _least_sample(links: int, allowed: int, found: int, confidence: Fraction) -> int:
    sizes = range(min(links, LARGEST_SAMPLE))
    return bisect_left(
        sizes, True, key=lambda size: _rules_out(links, allowed + 1, size, found, confidence)
    )


def _rules_out(links: int, false: int, sampled: int, found: int, confidence: Fraction) -> bool:
    return false > links or _is_rare(links, false, sampled, found, 1 - confidence)


def _is_rare(links: int, false: int, sampled: int, found: int, chance: Fraction) -> bool:
    """Whether a sample holds `found` false links or fewer with no more than that chance.

    Floats decide only what is far from a tie, so every machine gives the same answer.
    """
    sampled, false = sorted((sampled, false))  # the chance is the same, and the numbers smaller
    counts = range(max(0, sampled - (links - false)), min(found, sampled) + 1)
    samples = _log_comb(links, sampled)
    roughly = fsum(
        exp(_log_comb(false, count) + _log_comb(links - false, sampled - count) - samples)
        for count in counts
    )
    if abs(roughly - chance) > chance * _ROUNDING * lgamma(links + 10):
        return roughly < chance
    ways = comb(false, counts[0]) * comb(links - false, sampled - counts[0])
    total = 0
    for count in counts:
        total += ways
        ways *= (false - count) * (sampled - count)
        ways //= (count + 1) * (links - false - sampled + count + 1)
    return total <= chance * comb(links, sampled)


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
