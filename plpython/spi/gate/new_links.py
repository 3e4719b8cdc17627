"""Appraises inserted rows. Keys and weights vary without end, but their verdicts repeat."""

from operator import itemgetter

from ...rules.claims import METHODS, unix_seconds
from ...rules.verdict import PASS, STAGE, Rules, Verdict
from ..backend import Row
from ..layout import Layout
from .appraiser import Appraiser
from .link_rows import LinkRows

_CACHED_CASES = 20_000
# With the weighing, all that a valid row's verdict and changes depend on.
_TERMS = ("confidence_score", "confidence_tier", "matcher", "context", "link_hold")


class NewLinks:
    def __init__(self, layout: Layout, rules: Rules, appraiser: Appraiser, rows: LinkRows) -> None:
        column = layout.table.columns
        self._rules, self._rows = rules, rows
        self._weigh, self._row_errors = rules.scales.weigh, appraiser.row_errors
        self._terms = itemgetter(*(column[field] for field in _TERMS))
        self._evidence, self._method = column["evidence"], column["match_method"]
        self._reviewed = column["last_reviewed"]
        self._cases: dict[object, tuple[Verdict, Row]] = {}

    def appraise(self, row: Row, now: float) -> tuple[Verdict, Row]:
        """The verdict, and the columns to change if the row goes on. Both are shared."""
        errors = self._row_errors(row, unix_seconds(row[self._reviewed]), now)
        weighing = self._weigh(row[self._evidence], now)
        case = (self._terms(row), row[self._method] in METHODS, weighing)
        if not errors and (known := self._cases.get(case)):
            return known

        claim = self._rows.claim_of(row)
        verdict = self._rules.decide(claim, weighing, errors)
        goes_on = verdict.action in (PASS, STAGE)
        result = (verdict, self._rows.inserted(row, claim, verdict) if goes_on else {})
        if not verdict.errors:
            if len(self._cases) >= _CACHED_CASES:
                self._cases.clear()
            self._cases[case] = result
        return result
