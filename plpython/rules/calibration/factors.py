"""Turns a claimed score into a calibrated one, from a policy and the factors in force."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from ..policy import Policy
from .scopes import GLOBAL, ONE, SCORES, Scope, band_scores, capping, scope_of, scopes_in_force


class Step(NamedTuple):
    score: int
    factor: int  # in ten-thousandths
    event_id: int
    capped_by: str | None  # whose lower factor holds down an undeclared name or context


class Scale(NamedTuple):
    scope: str
    steps: tuple[Step, ...]  # by claimed score
    ranks: tuple[int, ...]  # the highest calibrated score up to each


class _Factor(NamedTuple):
    factor: int
    event_id: int
    capped_by: str | None = None


class FactorTable:
    def __init__(self, policy: Policy, heads: Mapping[int, Mapping[str, Any]]) -> None:
        """`heads` gives the body of the latest factor event of each scope and band, by its id.

        Raises ValueError unless they are those of exactly the policy's scopes and bands.
        """
        self._policy = policy
        self._bands = band_scores(policy)
        self._heads = {
            (body["scope"], body["band"]): _Factor(body["factor"], id) for id, body in heads.items()
        }
        wanted = {(scope, band) for scope in scopes_in_force(policy) for band in self._bands}
        if wanted != self._heads.keys() or len(heads) != len(wanted):
            raise ValueError("the factors in force are not those of the policy's scopes and bands")
        self._scales: dict[tuple[str, str | None], Scale] = {}

    def scale(self, matcher: str | None, context: str | None) -> Scale:
        if matcher not in self._policy.matchers:
            matcher = None
        scope = scope_of(self._policy, matcher, context)
        scale = self._scales.get((scope.name, matcher))
        if scale is None:
            scale = self._scales[scope.name, matcher] = self._build(scope, matcher)
        return scale

    def _build(self, scope: Scope, matcher: str | None) -> Scale:
        factors = self._shared(matcher) if scope == GLOBAL else self._own(scope)
        apply = _APPLICATIONS[self._policy.calibration.application]
        scores = apply(self._bands, {band: each.factor for band, each in factors.items()})
        steps = (Step(scores[s], *factors[band]) for band, own in self._bands.items() for s in own)
        return Scale(scope.name, tuple(steps), tuple(accumulate(scores, max)))

    def _own(self, scope: Scope) -> dict[int, _Factor]:
        factors = {band: self._heads[scope.name, band] for band in self._bands}
        for other in capping(self._policy, scope):
            for band in self._bands:
                cap = self._heads[other.name, band]
                if cap.factor < factors[band].factor:
                    factors[band] = cap._replace(capped_by=other.label)
        return factors

    def _shared(self, matcher: str | None) -> dict[int, _Factor]:
        """One factor serves every class, so each matcher's ceiling is applied here."""
        policy = self._policy
        ceiling, capped_by = policy.class_of(matcher).ceiling, None
        if matcher is None:
            for name in sorted(policy.matchers):
                if policy.class_of(name).ceiling < ceiling:
                    ceiling, capped_by = policy.class_of(name).ceiling, name
        heads = {band: self._heads[GLOBAL.name, band] for band in self._bands}
        return {
            band: head if head.factor <= ceiling else _Factor(ceiling, head.event_id, capped_by)
            for band, head in heads.items()
        }


def _multiply(bands: dict[int, range], factors: dict[int, int]) -> list[int]:
    return [score * factors[band] // ONE for band, own in bands.items() for score in own]


def _clip(bands: dict[int, range], factors: dict[int, int]) -> list[int]:
    return [min(s, own[-1] * factors[band] // ONE) for band, own in bands.items() for s in own]


def _monotonic(bands: dict[int, range], factors: dict[int, int]) -> list[int]:
    """Joins the bands' lower edges with lines, then lowers each score to those above it."""
    scores = _multiply(bands, factors)
    for low, own in bands.items():
        high = own.stop
        if high in SCORES:
            for s in own:
                line = (high - s) * low * factors[low] + (s - low) * high * factors[high]
                scores[s] = min(scores[s], line // (len(own) * ONE))
    return list(accumulate(reversed(scores), min))[::-1]


_APPLICATIONS = {"multiply": _multiply, "clip": _clip, "monotonic": _monotonic}
