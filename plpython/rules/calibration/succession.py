"""Carries factors and pairs from one policy to the next.

One rule covers every change: no matcher or context gets a higher factor at any claimed score than
it had a moment before. The exception is the cold start of a name that was never declared.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..policy import Policy
from .bands import Band, Draft, State
from .calibrator import Calibrator
from .factors import FactorTable
from .pairs import History, Pair
from .scopes import (
    ONE,
    SCORES,
    BandKey,
    Scope,
    band_of,
    band_scores,
    capping,
    claimants,
    class_of,
    scope_of,
    scopes_in_force,
)


def band_keys(policy: Policy) -> list[BandKey]:
    return [(name, edge) for name in scopes_in_force(policy) for edge in policy.calibration.bands]


def succeed(state: State, before: Policy | None, after: Policy, now: int) -> Iterator[Draft]:
    """Bring the state under a new policy, and yield the factor events that say how."""
    yield from _Succession(state, before, after).factors()
    if before is not None:
        yield from _move_pairs(state, before, after, now)


@dataclass
class _Bound:
    """The highest factor by claimed score, and the old scopes whose limits come with it."""

    factors: list[int] = field(default_factory=lambda: [ONE] * len(SCORES))
    sources: set[str] = field(default_factory=set)

    def lower(self, factors: list[int]) -> None:
        self.factors = list(map(min, self.factors, factors))


class _Succession:
    def __init__(self, state: State, before: Policy | None, after: Policy) -> None:
        self._state = state
        self._before = before or after
        self._after = after
        self._old = {key: state.bands[key] for key in band_keys(before)} if before else {}
        self._old_scores = band_scores(self._before)
        heads = {
            n: {"scope": scope, "band": edge, "factor": band.factor}
            for n, ((scope, edge), band) in enumerate(self._old.items())
        }
        self._table = FactorTable(before, heads) if before else None
        known = {*before.matchers, *state.retired} if before else set()
        self._newcomers = after.matchers.keys() - known
        self._dropped = sorted(self._before.matchers.keys() - after.matchers.keys())

    def factors(self) -> Iterator[Draft]:
        after, bands = self._after, self._state.bands
        members: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
        for claimant in {*claimants(self._before), *claimants(after)}:
            members[scope_of(after, *claimant).name].append(claimant)
        for scope in scopes_in_force(after).values():
            yield from self._start(scope, members[scope.name])
        for key in self._old.keys() - set(band_keys(after)):
            del bands[key]
        for name in self._dropped:
            self._state.retired[name] = self._had(name, None)

    def _had(self, matcher: str | None, context: str | None) -> list[int]:
        if self._table is None:
            return [ONE] * len(SCORES)
        return [step.factor for step in self._table.scale(matcher, context).steps]

    def _start(self, scope: Scope, members: list[tuple[str | None, str | None]]) -> Iterator[Draft]:
        after = self._after
        ceiling = class_of(after, scope).ceiling
        caps = capping(after, scope)
        # Members that move in bring their factors. Those that stay matter only if they would gain.
        joining = _Bound()
        staying = []
        for matcher, context in members:
            if self._old and scope_of(self._before, matcher, context) == scope:
                staying.append((after.class_of(matcher).ceiling, self._had(matcher, context)))
            else:
                self._join(joining, matcher, context)
        if scope.name == "global":
            staying = self._under_shared_ceilings(members)
        for edge, scores in band_scores(after).items():
            own = self._overlapping(scope.name, scores)
            factor = min(ceiling, *joining.factors[edge : scores.stop], *(b.factor for b in own))
            cap = min((self._state.bands[other.name, edge].factor for other in caps), default=ONE)
            for limit, had in staying:
                least = min(had[edge : scores.stop])
                if min(factor, cap, limit) > least:
                    factor = least
            band = self._state.bands[scope.name, edge] = Band(factor)
            for source in joining.sources | {scope.name}:
                for old in self._overlapping(source, scores):
                    band.inherit(old)
            continues = bool(own) and self._old_scores.get(edge) == scores
            before = min((old.factor for old in own), default=None)
            if continues and factor == before:
                continue
            if continues:
                cause = "clamp" if factor == ceiling else "inherited"
            elif not self._old or scope.matcher in self._newcomers:
                cause = "cold_start"
            else:
                cause = "new_band" if own else "inherited"
            yield Draft.about("factor", scope, scores, cause=cause, before=before, factor=factor)

    def _under_shared_ceilings(
        self, members: list[tuple[str | None, str | None]]
    ) -> list[tuple[int, list[int]]]:
        """Under the global locus each matcher's ceiling applies on top of the one factor."""
        after = self._after
        lowest = min(after.class_of(name).ceiling for name in (None, *after.matchers))
        return [
            (after.class_of(name).ceiling if name in after.matchers else lowest, self._had(name, c))
            for name, c in members
            if name not in self._newcomers
        ]

    def _join(self, bound: _Bound, matcher: str | None, context: str | None) -> None:
        after = self._after
        pending, done = [matcher], set()
        while pending:
            name = pending.pop()
            if name in done:
                continue
            done.add(name)
            if name != matcher and name in after.matchers:
                bound.lower([after.class_of(name).ceiling] * len(SCORES))
            if name is not None and name in self._newcomers:
                # One name added as another goes may be a rename.
                if after.calibration.locus != "global":
                    pending += after.matchers[name].parents or self._dropped
                continue
            bound.lower(self._had(name, context))
            if name in after.matchers and name not in self._before.matchers:
                bound.lower(self._state.retired[name])
            scope = scope_of(self._before, name, context)
            bound.sources.update(each.name for each in (scope, *capping(self._before, scope)))

    def _overlapping(self, scope: str, scores: range) -> list[Band]:
        edges = {band_of(self._before, scores[0]), *(e for e in self._old_scores if e in scores)}
        return [self._old[scope, edge] for edge in edges if (scope, edge) in self._old]


def _disturbed(before: Policy, after: Policy) -> list[BandKey]:
    """The old bands whose pairs may move or count differently. The rest are never read."""
    old, new = before.calibration, after.calibration
    if (before.outcomes, old.min_new, old.min_samples) != (
        after.outcomes,
        new.min_new,
        new.min_samples,
    ):
        return band_keys(before)
    moves = {
        (scope_of(before, *claimant).name, scope_of(after, *claimant).name)
        for claimant in {*claimants(before), *claimants(after)}
    }
    changed = {name for move in moves if move[0] != move[1] for name in move}
    old_scores, new_scores = band_scores(before), band_scores(after)
    return [
        (scope, edge)
        for scope, edge in band_keys(before)
        if scope in changed or old_scores[edge] != new_scores.get(edge)
    ]


def _move_pairs(state: State, before: Policy, after: Policy, now: int) -> Iterator[Draft]:
    homes: dict[BandKey, list[History]] = defaultdict(list)
    for key in _disturbed(before, after):
        history = state.histories[key]
        state.histories[key] = History()
        parts: dict[BandKey, History] = defaultdict(History)
        for pair in history.seen:
            parts[pair.home(after)].seen.append(pair)
        for pair in history.fresh:
            parts[pair.home(after)].fresh.append(pair)
        for home, part in parts.items():
            homes[home].append(part)
    scopes = scopes_in_force(after)
    for (name, edge), own in sorted(homes.items()):
        history = state.histories[name, edge] = own[0] if len(own) == 1 else _merged(own)
        band = Calibrator(state, after, scopes[name], edge, now, deploying=True)
        size = class_of(after, scopes[name]).window
        kept = history.seen + history.fresh
        remapped = {pair for pair in kept if pair.meaning(before) != pair.meaning(after)}
        if remapped:
            read = history.window(before, size) + history.window(after, size)
            superseded = sorted(pair.id for pair in remapped)
            yield band.correct(superseded, window_changed=not remapped.isdisjoint(read))
        yield from band.catch_up()


def _merged(parts: list[History]) -> History:
    def in_order(pairs: Iterator[Pair]) -> list[Pair]:
        return sorted(pairs, key=lambda pair: pair.place)

    return History(
        in_order(pair for part in parts for pair in part.seen),
        in_order(pair for part in parts for pair in part.fresh),
    )
