"""The full analysis of one evidence array, with the working that a report needs."""

from ..policy import Policy
from .independence import Selection, conflicts_of
from .levels import MODERATE, Balance, clear_level, exact_balance, grade_all, tally
from .reader import read_signals


class Analysis:
    """Raises InvalidEvidence."""

    def __init__(self, text: str | None, now: float, policy: Policy) -> None:
        self.policy = policy
        self.signals = read_signals(text, now, policy.gate.max_clock_skew)
        self.conflicts = conflicts_of(self.signals, policy)
        self.grades = grade_all(self.signals, policy)
        self._text = text or ""
        self._levels = [graded.level for graded in self.grades]

        weights = [signal.weight for signal in self.signals]
        level = clear_level(*tally(self._levels, weights))
        self.level = self.balance().level if level is None else level

        corroborating = sum(
            1 << at
            for at, weight in enumerate(weights)
            if weight > 0 and self._levels[at] >= MODERATE
        )
        wanted = policy.gate.min_independent_signals
        self.selection = Selection(corroborating, self.conflicts, wanted)
        self.corroborated = self.selection.enough

    def balance(self) -> Balance:
        return exact_balance(self._levels, self._text)
