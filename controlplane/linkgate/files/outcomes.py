"""Outcomes from a file: a review sheet, a ground-truth export or an admission trial."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.options import ReadOptions
from linkgate.files.reader import BadRow, RowFile, TableColumns, typed
from linkgate.files.rows import Cells, Outcome, Skipped
from linkgate.files.source import Source

_OUTCOME_TYPES = {"outcome": "text", "at": "timestamptz", "matcher": "text"}
_TRIAL_TYPES = {"confidence_score": "integer", "context": "text"}


def _word(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", values.text(value)).lower().split())


class OutcomeFile(RowFile[Outcome]):
    """Yields Outcome, Unreadable and Skipped (a row whose outcome is blank)."""

    def __init__(
        self, source: Source, key: Mapping[str, str], options: ReadOptions, trial: bool
    ) -> None:
        self._required = ("confidence_score", "matcher") if trial else ()
        types = {**key, **_OUTCOME_TYPES, **(_TRIAL_TYPES if trial else {})}
        super().__init__(source, options, list(key), types)

    def _converter(self, field: str) -> values.Convert:
        return _word if field == "outcome" else super()._converter(field)

    def _prepare(self) -> Iterable[str]:
        self._require([*self.key, "outcome", *self._required[:1]])
        named = self._matcher or "matcher" in self._columns.holding or "matcher" in self._defaults
        if self._required and not named:
            raise BadInput(f"{self.name} has no matcher column. Name the matcher with --matcher.")
        return ()

    def _row(self, line: int, cells: Cells) -> Outcome | Skipped:
        blank = all(
            values.is_missing(cells.get(each)) for each in self._columns.holding.get("outcome", ())
        )
        if blank and "outcome" not in self._defaults:
            return Skipped(line, cells, "the outcome is blank")
        fields = self._complete(self._read_fields(cells))
        for field in self._required:
            if field not in fields:
                raise BadRow(f"{field} is missing, and a trial needs it")
        if not 0 <= fields.get("confidence_score", 0) <= 100:
            raise BadRow(f"confidence_score {fields['confidence_score']} is not from 0 to 100")
        key = {column: fields[column] for column in self.key}
        details = {name: fields.get(name) for name in ("at", "matcher", *_TRIAL_TYPES)}
        return Outcome(line, cells, key, fields["outcome"], **details)


def read_outcomes(
    source: Source,
    key_columns: TableColumns,
    options: ReadOptions | None = None,
    *,
    trial: bool = False,
) -> OutcomeFile:
    """Make the first pass over a file of outcomes. BadInput is raised here, before any row.

    The columns are the key, `outcome`, and optionally `at` and `matcher`; a trial needs `matcher`
    and `confidence_score` too, and may have `context`. Others are ignored. Words are not checked:
    the policy maps them. Key values are text; give `key_columns` types to have them respelled.
    """
    return OutcomeFile(source, typed(key_columns), options or ReadOptions(), trial)
