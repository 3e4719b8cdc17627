"""Claims from a file, spelled as the gate expects and not yet judged."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from linkgate.files import splink, sssom, values
from linkgate.files.columns import listed
from linkgate.files.dialect import Dialect
from linkgate.files.options import ReadOptions
from linkgate.files.reader import BadRow, RowFile, TableColumns, read_cell, typed
from linkgate.files.rows import BadValue, Cells, Claim, Denial, Skipped
from linkgate.files.source import Source
from linkgate.plpython.rules.claims import METHODS, TIERS, tier_of
from linkgate.plpython.rules.policy.keys import CLAIM_FIELDS, GATE_FIELDS

_CLAIM_TYPES = dict.fromkeys(CLAIM_FIELDS, "text") | {
    "evidence": "jsonb",
    "last_reviewed": "timestamptz",
    "requires_review": "boolean",
}
_WORDS = {"confidence_tier": values.one_of(TIERS), "match_method": values.one_of(METHODS)}
_REMEDIES = {
    "confidence_score": "--map confidence_score=COLUMN or --default confidence_score=70",
    "confidence_tier": "--map confidence_tier=COLUMN or --derive-tier",
    "evidence": "--map evidence=COLUMN, or --signal COLUMN for each column of weights",
    "match_method": "--map match_method=COLUMN or --default match_method=fuzzy",
}


@values.or_null
def _weight(value: Any) -> Any:
    try:
        return values.number(value)
    except BadValue:
        return value  # for the gate to refuse and audit


class ClaimFile(RowFile[Claim]):
    """Yields Claim, Unreadable and Skipped (a row that is not a link).

    Attributes:
        dialect: "splink", "sssom" or None.
        fields: Every name that a claim's `fields` can have: the key, the eight claim fields, then
            those of the table's own columns that the file or `--default` supplies.
    """

    def __init__(
        self,
        source: Source,
        key: Sequence[str],
        table_columns: Mapping[str, str],
        options: ReadOptions,
        renamed: Mapping[str, str],
    ) -> None:
        not_own = {*key, *CLAIM_FIELDS, *GATE_FIELDS, *renamed.values()}
        own = {name: kind for name, kind in table_columns.items() if name not in not_own}
        types = {name: table_columns.get(name, "text") for name in key} | _CLAIM_TYPES | own
        self.dialect: str | None = None
        self._dialect: Dialect | None = None
        self._signals: list[str] = []
        self._derive_tier = options.derive_tier
        roles = (*splink.ROLES, *sssom.ROLES)
        super().__init__(source, options, key, types, roles=roles, aliases=renamed)
        supplied = {*self._columns.holding, *self._defaults}
        self.fields = tuple(name for name in types if name not in own or name in supplied)
        if self.ignored_columns:
            self.notes.append(f"Columns that are not loaded: {listed(self.ignored_columns)}.")

    def _converter(self, field: str) -> values.Convert:
        return _WORDS.get(field) or super()._converter(field)

    def _prepare(self) -> Iterable[str]:
        columns, options = self._columns, self.options
        for name in options.signals:
            if not (column := columns.find(name)):
                raise columns.lacks(self.name, repr(name), "Correct --signal.")
            self._signals.append(column)
        has_evidence = "evidence" in columns.holding
        if splink.is_splink(columns):
            weighed = not (has_evidence or self._signals or "evidence" in self._defaults)
            self.dialect = "splink"
            self._dialect = splink.Splink(self.name, columns, self.key, weighed=weighed)
        elif sssom.is_sssom(columns):
            self.dialect = "sssom"
            self._dialect = sssom.Sssom(self.name, columns, self.key, self._table)
        else:
            self._require(self.key)

        if self._dialect:
            self.id_columns += self._dialect.id_columns
            self.notes += self._dialect.notes
        foreign = self._dialect or options.score_scale or "confidence_score" in columns.mapped
        self._derive_tier |= bool(foreign) and not self._has("confidence_tier")
        for field in filter(self._lacks, _REMEDIES):
            self.notes.append(
                f"No column holds {field}, so the gate will block every row. "
                f"Use {_REMEDIES[field]}."
            )
        return [*self._signals, *filter(None, self._dialect.used if self._dialect else ())]

    def _has(self, field: str) -> bool:
        return field in self._columns.holding or field in self._defaults

    def _lacks(self, field: str) -> bool:
        if self._dialect:
            scored = (
                self.dialect == "splink" or self._columns.find("confidence") or self._has(field)
            )
            return field == "confidence_score" and not scored
        derived = {"confidence_tier": self._derive_tier, "evidence": bool(self._signals)}
        return not (self._has(field) or derived.get(field))

    def _row(self, line: int, cells: Cells) -> Claim | Skipped:
        if dialect := self._dialect:
            for column, value in dialect.inherited.items():
                if values.is_missing(cells.get(column)):
                    cells[column] = value
            if reason := dialect.not_a_link(cells):
                return self._skipped(line, cells, reason)
        fields = self._read_fields(cells)
        try:
            if self._signals and "evidence" not in fields:
                fields["evidence"] = self._evidence_from_columns(cells)
            if dialect:
                fields = self._with_dialect(dialect.fields(cells), fields)
                fields |= self._typed_ids(dialect.ids(cells))
        except BadValue as error:
            raise BadRow(f"evidence {error}") from None
        fields = self._complete(fields)
        if self._derive_tier and "confidence_score" in fields:
            fields.setdefault("confidence_tier", tier_of(fields["confidence_score"]))
        return Claim(line, cells, fields)

    def _skipped(self, line: int, cells: Cells, reason: str) -> Skipped:
        if isinstance(self._dialect, sssom.Sssom) and (grounds := self._dialect.denial(cells)):
            with suppress(BadRow):  # with no key, it is about no link
                key = self._read_fields(cells, only=self.key)
                key = self._complete(key | self._typed_ids(self._dialect.ids(cells)))
                return Denial(line, cells, reason, self.both_ways(key), grounds)
        return Skipped(line, cells, reason)

    def check_same_records(self, one: Claim, other: Claim) -> None:
        """Raises BadInput if two rows with one key are plainly about different pairs."""
        if isinstance(self._dialect, splink.Splink):
            self._dialect.check_same_records(one, other)

    def _with_dialect(self, implied: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
        """A value in the row wins. The user's default wins over what a dialect merely assumes."""
        for field, value in implied.items():
            if value is not None and (field == "confidence_score" or field not in self._defaults):
                fields.setdefault(field, value)
        if implied.get("requires_review"):  # no option takes a doubt away
            fields["requires_review"] = True
        return fields

    def _evidence_from_columns(self, cells: Cells) -> str:
        weights = ((column, read_cell(cells, column, _weight)) for column in self._signals)
        return values.jsonb([{"signal_name": c, "weight": w} for c, w in weights if w is not None])


def read_claims(
    source: Source,
    key_columns: Sequence[str],
    table_columns: TableColumns = (),
    options: ReadOptions | None = None,
    *,
    renamed: Mapping[str, str] | None = None,
) -> ClaimFile:
    """Make the first pass over a file of claims. BadInput is raised here, before any row.

        with read_claims("links.csv", ["source_id", "target_id"]) as file:
            for row in file: ...

    `table_columns` are the columns that a writer may set. Give them with their types to have
    dates, numbers and booleans among them respelled too; the gate's own are left out anyway.
    `renamed` is the policy's `columns` (field -> the table's name for it). The file may use either
    name, and a claim always uses the field's.

    Repeated keys are not looked for, nor are values checked against the table's other types and
    constraints: both need the database.
    """
    options = options or ReadOptions()
    return ClaimFile(source, key_columns, typed(table_columns), options, renamed or {})
