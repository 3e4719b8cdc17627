"""The one evaluator of evidence."""

from math import inf, isfinite
from typing import Any, NamedTuple

from ..names import describe
from ..policy import Policy
from ..policy.keys import LEVELS
from .analysis import Analysis
from .levels import ACTIONS, MODERATE, link_level
from .profiles import Profiles
from .reader import InvalidEvidence, check_limits, fits_jsonb, invalid_evidence, read_items
from .report import report, report_on_invalid


class Weighing(NamedTuple):
    level: str
    corroborated: bool
    empty: bool = False
    errors: tuple[str, ...] = ()

    def action(self, stakes: str) -> str:
        """Raises ValueError for stakes that do not exist."""
        try:
            return ACTIONS[stakes][self.level]
        except KeyError:
            known = ", ".join(ACTIONS)
            raise ValueError(f"stakes must be one of {known}, not {describe(stakes)}") from None

    def refused(self, stakes: str) -> bool:
        return self.action(stakes) in ("verify", "abstain")


# By level, and then by whether the link is corroborated.
_VALID = [(Weighing(level, False), Weighing(level, True)) for level in LEVELS]
_EMPTY = Weighing("unknown", False, empty=True)
_NO_TIES: frozenset[str] = frozenset()
_FLAT_FIELDS = frozenset({"signal_name", "weight", "source", "origin", "observed_at"})


class Weigher:
    """`text` is the evidence column's text, or None for NULL. `now` is Unix seconds."""

    def __init__(self, policy: Policy) -> None:
        self._profiles, self._gate = Profiles(policy), policy.gate

    def weigh(self, text: str | None, now: float) -> Weighing:
        try:
            items = read_items(text)
            assert text
            return self._weigh(text, items, now) if items else _EMPTY
        except InvalidEvidence as invalid:
            return Weighing("unknown", False, errors=tuple(invalid.errors))

    def assessment(
        self, text: str | None, now: float, stakes: str, claimed_score: int | None = None
    ) -> dict[str, Any]:
        """The reasoning, ready for JSON. It costs many times what a weighing does."""
        weighing = self.weigh(text, now)
        verdict = {"level": weighing.level, "action": weighing.action(stakes)}
        if text is None or weighing.errors:
            return verdict | report_on_invalid(weighing.errors)
        analysis = Analysis(text, read_items(text), now, self._profiles)
        return verdict | report(analysis, stakes, claimed_score)

    def _weigh(self, text: str, items: list[Any], now: float) -> Weighing:
        """One reading settles most evidence. An Analysis settles what is left."""
        known, are_flat, derived = self._profiles.known, True, False
        support, total, against = [0.0] * len(LEVELS), 0.0, 0.0
        # Signals are taken as they come, until no more independent ones are missing.
        missing, taken = self._gate.min_independent_signals, _NO_TIES
        try:
            for item in items:
                name, weight, size = item["signal_name"], item["weight"], len(item)
                own = known.get(name if size == 2 else (name, item.get("source"), size))
                if own is None:
                    own = self._profiles.of(item, now)
                    if not _FLAT_FIELDS.issuperset(item):
                        are_flat, derived = False, derived or bool(own.signal.premises)
                if type(weight) is not float:
                    raise ValueError
                if weight <= 0.0:
                    against -= weight
                    continue
                support[own.level] += weight
                total += weight
                if missing and own.level >= MODERATE and taken.isdisjoint(own.ties):
                    missing -= 1
                    taken = taken | own.ties if missing and taken else own.ties
            are_finite = total + against < inf or all(isfinite(item["weight"]) for item in items)
            if not (are_finite and fits_jsonb(text)):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise invalid_evidence(text, items, now, self._gate.max_clock_skew) from None
        if not are_flat:
            check_limits(text)

        if derived:  # an inference's level rests on the others', so these sums cannot judge it
            level = None
        elif own and not against and 0.0 < support[own.level] == total < inf:
            level = own.level  # which has all the weight
        else:
            level = link_level(support, against)
        if level is not None and not missing:
            return _VALID[level][True]
        analysis = Analysis(text, items, now, self._profiles)
        corroborated = analysis.selection.enough
        return _VALID[analysis.balance().level if level is None else level][corroborated]
