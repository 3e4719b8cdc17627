"""Runs the cycles that new pairs make due. The server, the replay and the bench all call this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..policy import Policy
from .bands import DAY, HOUR, Draft, State
from .cycle import propose
from .pairs import Pair, content_address, counted
from .scopes import BandKey, Scope, band_scores, class_of, scope_of

MAX_INTAKE = 20_000  # pairs admitted by one event, which bounds memory


def admit(state: State, policy: Policy, pairs: Iterable[Pair], now: int) -> Iterator[Draft]:
    """Add pairs to their bands in this order, and yield the anomalies and cycles that follow."""
    arrived: dict[BandKey, list[Pair]] = defaultdict(list)
    for pair in pairs:
        arrived[pair.home(policy)].append(pair)
    for (_, edge), own in sorted(arrived.items()):
        scope = scope_of(policy, own[0].matcher, own[0].context)
        yield from Calibrator(state, policy, scope, edge, now).admit(own)


class Calibrator:
    """One band at one moment."""

    def __init__(
        self,
        state: State,
        policy: Policy,
        scope: Scope,
        edge: int,
        now: int,
        deploying: bool = False,
    ) -> None:
        self._policy = policy
        self._scope = scope
        self._scores = band_scores(policy)[edge]
        self._limits = class_of(policy, scope)
        self._band = state.bands[scope.name, edge]
        self._history = state.histories[scope.name, edge]
        self._now = now
        self._deploying = deploying

    def admit(self, pairs: Sequence[Pair]) -> Iterator[Draft]:
        yield from self._watch_volume(pairs)
        history = self._history
        history.fresh += [pair for pair in pairs if pair.corrects is None]
        corrections = [pair for pair in pairs if pair.corrects is not None]
        if corrections:
            before = self.window()
            latest = {pair.place: pair for pair in corrections}
            history.seen = [latest.get(pair.place, pair) for pair in history.seen]
            history.fresh = [latest.get(pair.place, pair) for pair in history.fresh]
            # A pair that arrives with its correction has left nothing to put right.
            arriving = {pair.id for pair in pairs}
            superseded = [pair.supersedes for pair in corrections if pair.place not in arriving]
            if superseded:
                yield self.correct(sorted(filter(None, superseded)), self.window() != before)
        yield from self.catch_up()

    def catch_up(self) -> Iterator[Draft]:
        while self._history.is_due(self._policy):
            fresh = self._history.advance(self._policy, self._limits.window)
            yield self._cycle("cycle", fresh=fresh)
        self._history.forget(self._policy, self._limits.window)

    def correct(self, superseded: list[int], window_changed: bool) -> Draft:
        return self._cycle("correction", may_move=window_changed, supersedes=superseded)

    def window(self) -> list[Pair]:
        return self._history.window(self._policy, self._limits.window)

    def _watch_volume(self, pairs: Sequence[Pair]) -> Iterator[Draft]:
        peak = self._band.receive(pair.micros for pair in counted(self._policy, pairs))
        limit = self._limits.flood_windows * self._limits.window
        until = self._now + DAY
        # A flood that goes on is recorded again each hour, not at each call.
        if peak > limit and until - self._band.frozen_until >= HOUR:
            self._band.frozen_until = until
            yield self._draft(
                "anomaly", anomaly="volume_anomaly", count=peak, limit=limit, until=until
            )

    def _cycle(self, cause: str, may_move: bool = True, **members: Any) -> Draft:
        policy, before = self._policy, self._band.factor
        window = self.window()
        halves = [pair.halves(policy) or 0 for pair in window]
        after, limited_by = before, None
        if window:
            scores = [pair.claimed_score for pair in window]
            proposal = propose(policy.calibration, self._limits, before, scores, halves)
            if may_move and len(window) >= policy.calibration.min_samples:
                after, limited_by = self._limit(proposal.factor)
            members.update(
                claimed=proposal.claimed,
                observed=proposal.observed,
                target=proposal.target,
                first=window[0].id,
                last=window[-1].id,
            )
        self._band.move(after, self._now)
        return self._draft(
            "factor",
            cause=cause,
            move="tighten" if after < before else "relax" if after > before else "hold",
            before=before,
            factor=after,
            limited_by=limited_by,
            n=len(window),
            **members,
            window=content_address(window),
            pairs=[pair.id for pair in window],
        )

    def _limit(self, proposed: int) -> tuple[int, str | None]:
        band = self._band
        if proposed <= band.factor:
            return proposed, None
        if self._deploying:
            return band.factor, "deploy"
        if self._now < band.frozen_until:
            return band.factor, "volume_anomaly"
        highest = band.factor + band.allowance(self._limits, self._now)
        return (highest, "daily_cap") if proposed > highest else (proposed, None)

    def _draft(self, kind: str, **members: Any) -> Draft:
        return Draft.about(kind, self._scope, self._scores, **members)
