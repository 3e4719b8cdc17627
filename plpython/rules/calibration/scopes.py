"""Who shares a factor, and which band a claimed score falls in."""

from bisect import bisect_right
from typing import NamedTuple

from ..policy import ConsequenceClass, Policy

ONE = 10_000  # a factor of 1
SCORES = range(101)
BandKey = tuple[str, int]  # a scope's name and a band's lower edge


class Scope(NamedTuple):
    name: str
    matcher: str | None = None
    context: str | None = None

    @property
    def label(self) -> str:
        """For reports."""
        if self.matcher is None:
            return self.name
        return self.matcher if self.context is None else f"{self.matcher}/{self.context}"


GLOBAL = Scope("global")
UNDECLARED = Scope("undeclared")


def scope_of(policy: Policy, matcher: str | None, context: str | None) -> Scope:
    locus = policy.calibration.locus
    if locus == "global":
        return GLOBAL
    if matcher is None or matcher not in policy.matchers:
        return UNDECLARED
    if locus == "matcher":
        return Scope(f"matcher:{matcher}", matcher)
    name = "context:" + matcher.replace("%", "%25").replace("/", "%2F")
    if context in policy.matchers[matcher].contexts:
        return Scope(f"{name}/{context}", matcher, context)
    return Scope(name, matcher)


def claimants(policy: Policy) -> list[tuple[str | None, str | None]]:
    """Every matcher and context that the policy tells apart. None stands for all the others."""
    named = [
        (name, context)
        for name in sorted(policy.matchers)
        for context in (*sorted(policy.matchers[name].contexts), None)
    ]
    return [*named, (None, None)]


def scopes_in_force(policy: Policy) -> dict[str, Scope]:
    """Each scope comes after those that cap it."""
    scopes = (scope_of(policy, *claimant) for claimant in claimants(policy))
    return {scope.name: scope for scope in scopes}


def capping(policy: Policy, scope: Scope) -> list[Scope]:
    """The scopes that an undeclared name or context may not score above."""
    if scope == UNDECLARED:
        return [other for other in scopes_in_force(policy).values() if other != scope]
    if scope.matcher is None or scope.context is not None or policy.calibration.locus != "context":
        return []
    contexts = sorted(policy.matchers[scope.matcher].contexts)
    return [scope_of(policy, scope.matcher, context) for context in contexts]


def class_of(policy: Policy, scope: Scope) -> ConsequenceClass:
    return policy.class_of(scope.matcher)


def band_of(policy: Policy, claimed_score: int) -> int:
    edges = policy.calibration.bands
    return edges[bisect_right(edges, claimed_score) - 1]


def band_scores(policy: Policy) -> dict[int, range]:
    """The claimed scores of each band, by its lower edge."""
    edges = policy.calibration.bands
    return {edge: range(edge, end) for edge, end in zip(edges, (*edges[1:], 101), strict=True)}
