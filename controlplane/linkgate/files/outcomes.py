"""Outcomes from a file: a review sheet, a ground-truth export or an admission trial."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from linkgate.errors import BadInput
from linkgate.files import splink, sssom, values
from linkgate.files.options import ReadOptions
from linkgate.files.reader import BadRow, RowFile, TableColumns, typed
from linkgate.files.rows import Cells, Outcome, Skipped
from linkgate.files.source import Source

_OUTCOME_TYPES = {"outcome": "text", "at": "timestamptz", "matcher": "text"}
_TRIAL_TYPES = {"confidence_score": "integer", "context": "text"}


def _word(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", values.text(value)).lower().split())


class OutcomeFile(RowFile[Outcome]):
    """Yields Outcome, Unreadable and Skipped (a row whose outcome is blank).

    Attributes:
        unordered: Whether a pair may be the reverse of its link, as in Splink's labels.
    """

    def __init__(
        self, source: Source, key: Mapping[str, str], options: ReadOptions, trial: bool
    ) -> None:
        self._required = ("confidence_score", "matcher") if trial else ()
        self._pairs: splink.Pairs | sssom.Sssom | None = None
        self.unordered = False
        types = {**key, **_OUTCOME_TYPES, **(_TRIAL_TYPES if trial else {})}
        roles = (*splink.LABEL_ROLES, *sssom.ROLES)
        super().__init__(source, options, list(key), types, roles=roles)

    def _converter(self, field: str) -> values.Convert:
        return _word if field == "outcome" else super()._converter(field)

    def _prepare(self) -> Iterable[str]:
        columns = self._columns
        if sssom.is_sssom(columns):
            self._pairs = sssom.Sssom(self.name, columns, self.key, self._table)
        elif columns.find("unique_id_l") or columns.find(splink.LABEL):
            self._pairs = splink.Pairs(self.name, columns, self.key)
            self.notes += self._pairs.notes
            self.unordered = bool(self._pairs.id_columns or columns.find(splink.LABEL))
            label = columns.find(splink.LABEL)
            if label and columns.holding.get("outcome", [label]) == [label]:
                columns.holding["outcome"] = [label]
                self._plan = [step for step in self._plan if step[0] != "outcome"]
                self._plan.append(("outcome", label, splink.outcome_of_label))
        self._require(["outcome"] if self._pairs else [*self.key, "outcome"])
        self._require(self._required[:1])
        named = self._matcher or "matcher" in columns.holding or "matcher" in self._defaults
        if self._required and not named:
            raise BadInput(f"{self.name} has no matcher column. Name the matcher with --matcher.")
        self.id_columns += self._pairs.id_columns if self._pairs else []
        return ()

    def _row(self, line: int, cells: Cells) -> Outcome | Skipped:
        if not self._read_fields(cells, only=["outcome"]):
            if "outcome" not in self._defaults:
                return Skipped(line, cells, "the outcome is blank")
            # A default is for the mappings that the file asserts, and not for those it denies.
            if isinstance(self._pairs, sssom.Sssom) and (why := self._pairs.not_a_link(cells)):
                return Skipped(line, cells, why)
        fields = self._read_fields(cells)
        if self._pairs:
            fields |= self._typed_ids(self._pairs.ids(cells))
        fields = self._complete(fields)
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
