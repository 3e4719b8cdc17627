"""Which signals are independent of each other. A set of signals is a bit mask of positions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_

from ..names import normalise, quote
from ..policy import Policy
from .levels import traits_of
from .reader import InvalidEvidence, Signal

# The search is NP-hard. It counts steps, not time, so that a replay reaches the same verdict.
SEARCH_STEPS = 50_000
FROM_A_MODEL = ("model_knowledge", "inference")


def ties_of(signal: Signal, policy: Policy) -> frozenset[str]:
    """Two signals with a tie in common are not independent. One name implies one group."""
    group = traits_of(signal, policy).group
    ties = [f"name:{signal.name}" if group is None else f"group:{normalise(group)}"]
    if signal.source in FROM_A_MODEL:
        ties.append("model:")
    if signal.origin is not None and policy.evidence.distinct_origins:
        ties.append(f"origin:{signal.origin}")
    return frozenset(ties)


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def conflicts_of(signals: Sequence[Signal], ties: Sequence[frozenset[str]]) -> list[int]:
    """For each signal, itself and those it is not independent of. Raises InvalidEvidence."""
    holders = _masks(ties)
    return [
        reduce(or_, map(holders.__getitem__, own), relatives)
        for own, relatives in zip(ties, _relatives(signals), strict=True)
    ]


def _masks(labels: Iterable[Iterable[str]]) -> dict[str, int]:
    masks: dict[str, int] = {}
    for position, own in enumerate(labels):
        for label in own:
            masks[label] = masks.get(label, 0) | 1 << position
    return masks


def _relatives(signals: Sequence[Signal]) -> list[int]:
    """For each signal, its ancestors and descendants by `derived_from`."""
    if not any(signal.premises for signal in signals):
        return [0] * len(signals)
    named = _masks([signal.name] for signal in signals)
    premises: dict[str, set[str]] = {name: set() for name in named}
    for signal in signals:
        premises[signal.name] |= signal.premises.keys() & named.keys()
    # Sorted, so that the cycle reported does not depend on the process's hash seed.
    sorter = TopologicalSorter({name: sorted(each) for name, each in premises.items()})
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        position = next(
            at
            for at, each in enumerate(signals)
            if each.name == cycle[0] and cycle[1] in each.premises
        )
        labels = {signal.name: quote(signal.label) for signal in signals}
        path = " -> ".join(labels[name] for name in cycle[:4]) + (
            " -> ..." if len(cycle) > 4 else ""
        )
        raise InvalidEvidence(f"evidence[{position}].derived_from: forms a cycle: {path}") from None
    above, below = dict(named), dict(named)
    for name in order:
        for premise in premises[name]:
            above[name] |= above[premise]
    for name in reversed(order):
        for premise in premises[name]:
            below[premise] |= below[name]
    return [above[signal.name] | below[signal.name] for signal in signals]


class Selection:
    """`chosen` is a set of candidates, independent in pairs, to which none can be added.

    It has `wanted` members if any such set does, unless the search `gave_up`.
    """

    def __init__(self, candidates: int, conflicts: list[int], wanted: int) -> None:
        self._conflicts = conflicts
        self._steps_left = SEARCH_STEPS
        self.chosen = self._extended(0, members(candidates))
        if self.chosen.bit_count() < wanted and self.chosen != candidates:
            self.chosen = max(self.chosen, self._least_tied_first(candidates), key=int.bit_count)
            if self.chosen.bit_count() < wanted and (found := self._search(candidates, wanted)):
                self.chosen = self._extended(found, members(candidates))
        self.enough = self.chosen.bit_count() >= wanted
        self.gave_up = self._steps_left < 0 and not self.enough

    def _extended(self, chosen: int, positions: Iterable[int]) -> int:
        for position in positions:
            if not self._conflicts[position] & chosen:
                chosen |= 1 << position
        return chosen

    def _least_tied_first(self, candidates: int) -> int:
        chosen, conflicts = 0, self._conflicts
        while candidates:
            _, best = min(
                ((conflicts[at] & candidates).bit_count(), at) for at in members(candidates)
            )
            chosen |= 1 << best
            candidates &= ~conflicts[best]
        return chosen

    def _search(self, candidates: int, wanted: int) -> int:
        """Branch and bound: a group in which all conflict yields one signal at most."""
        if wanted == 1:
            return candidates & -candidates
        self._steps_left -= candidates.bit_count()
        # The first wanted - 1 groups cannot be enough, so an answer has a member outside them.
        outside = candidates
        for _ in range(wanted - 1):
            fitting = outside
            while fitting:
                lowest = fitting & -fitting
                outside ^= lowest
                fitting &= self._conflicts[lowest.bit_length() - 1] ^ lowest
            if not outside:
                return 0
        for position in members(outside):
            if self._steps_left < 0:
                break
            if rest := self._search(candidates & ~self._conflicts[position], wanted - 1):
                return rest | 1 << position
            candidates ^= 1 << position
        return 0
