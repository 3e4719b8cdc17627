"""The calibrators that the bench compares. Each scores claims, then learns from their outcomes."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from linkgate.plpython.rules.calibration.bands import State
from linkgate.plpython.rules.calibration.calibrator import admit
from linkgate.plpython.rules.calibration.factors import FactorTable
from linkgate.plpython.rules.calibration.pairs import HALVES, Pair
from linkgate.plpython.rules.calibration.scopes import SCORES
from linkgate.plpython.rules.calibration.succession import succeed
from linkgate.plpython.rules.policy import parse

MATCHER = "matcher"
Outcomes = Sequence[tuple[int, str]]  # a claimed score, and what came of the claim


class Method(Protocol):
    def scores(self) -> Sequence[float]:
        """The calibrated score for each claimed score from 0 to 100."""

    def learn(self, outcomes: Outcomes, now: int) -> None: ...


class Uncalibrated:
    def scores(self) -> Sequence[float]:
        return SCORES

    def learn(self, outcomes: Outcomes, now: int) -> None:
        pass


class Linkgate:
    """The code that the server runs, under the default policy but for `calibration`."""

    def __init__(self, **calibration: Any) -> None:
        self.policy = parse({"matchers": {MATCHER: {}}, "calibration": calibration})
        self.anomalies = 0
        self._state = State()
        self._ids = count(1)
        drafts = succeed(self._state, None, self.policy, 0)
        self._heads: dict[tuple[str, int], Mapping[str, Any]] = {
            (body["scope"], body["band"]): body for _, body in drafts
        }

    def factor(self, claimed_score: int) -> int:
        return self._table().scale(MATCHER, None).steps[claimed_score].factor

    def scores(self) -> Sequence[float]:
        return [step.score for step in self._table().scale(MATCHER, None).steps]

    def learn(self, outcomes: Outcomes, now: int) -> None:
        pairs = [Pair(next(self._ids), now, b"", MATCHER, None, *each) for each in outcomes]
        for kind, body in admit(self._state, self.policy, pairs, now):
            if kind == "factor":
                self._heads[body["scope"], body["band"]] = body
            else:
                self.anomalies += 1

    def _table(self) -> FactorTable:
        return FactorTable(self.policy, dict(enumerate(self._heads.values())))


class _AsClaimed(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The matcher, as a classifier whose probability is its claim."""

    def fit(self, claims: Any, truths: Any) -> "_AsClaimed":
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, claims: Any) -> Any:
        return np.hstack([1 - claims, claims])

    def predict(self, claims: Any) -> Any:
        return (claims[:, 0] >= 0.5).astype(int)


class Refitted:
    """scikit-learn's calibration, fitted afresh to every outcome so far, or the last `window`."""

    def __init__(self, method: str, window: int | None = None) -> None:
        self._method = method
        self._window = window
        self._seen: list[tuple[int, int]] = []
        self._scores: Sequence[float] = SCORES

    def scores(self) -> Sequence[float]:
        return self._scores

    def learn(self, outcomes: Outcomes, now: int) -> None:
        self._seen += [(s, halves) for s, word in outcomes if (halves := HALVES[word]) is not None]
        seen = np.array(self._seen[-self._window :] if self._window else self._seen)
        # Each outcome is a success and a failure that share its weight, which admits partial ones.
        claims = np.tile(seen[:, 0] / 100, 2)[:, None]
        truths = np.repeat([1, 0], len(seen))
        weights = np.concatenate([seen[:, 1], 2 - seen[:, 1]]) / 2
        matcher = FrozenEstimator(_AsClaimed().fit(claims, truths))
        everything = np.arange(len(truths))
        model = CalibratedClassifierCV(matcher, method=self._method, cv=[(everything, everything)])
        model.fit(claims, truths, sample_weight=weights)
        self._scores = list(100 * model.predict_proba(np.array(SCORES)[:, None] / 100)[:, 1])
