"""The output of Splink's `predict()`, versions 4 and 5, and its table of labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from typing import Any

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.columns import Columns
from linkgate.files.dialect import probability, unfilled_sides
from linkgate.files.reader import read_cell
from linkgate.files.rows import BadValue, Cells, Claim

_ID_ROLES = ("unique_id_l", "unique_id_r", "source_dataset_l", "source_dataset_r")
ROLES = ("match_probability", *_ID_ROLES)
LABEL = "clerical_match_score"
LABEL_ROLES = (LABEL, *_ID_ROLES)

# The gate needs finite weights. No finite Bayes factor's log2 reaches this.
_CERTAIN = 1075.0


def _snake(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def is_splink(columns: Columns) -> bool:
    return "match_probability" in columns.holding and (
        any(map(columns.find, ("unique_id_l", "match_weight")))
    )


@values.or_null
def _float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return float(values.number(value))


def _match_weight(value: Any) -> float | None:
    weight: float | None = _float(value)
    return math.copysign(_CERTAIN, weight) if weight and math.isinf(weight) else weight


def _log_bayes_factor(value: Any) -> float | None:
    factor = _float(value)
    if factor is None:
        return None
    if factor < 0:
        raise BadValue("is negative, which no Bayes factor is")
    return _match_weight(math.log2(factor) if factor else -math.inf)


@values.or_null
def outcome_of_label(value: Any) -> str:
    """Splink divides matches from the rest at a half, which itself says neither."""
    try:
        score = values.number(value)
    except BadValue:
        score = Decimal(values.boolean(value))
    if not 0 <= score <= 1:
        raise BadValue("is not from 0 to 1")
    return "success" if score > 0.5 else "failure" if score < 0.5 else "indeterminate"


_WEIGHT_READERS = {"mw_": _match_weight, "bf_": _log_bayes_factor}


@dataclass(frozen=True)
class _Comparison:
    name: str
    read: values.Convert
    weight: str
    adjustment: str | None
    gamma: str | None

    def signal(self, cells: Cells) -> dict[str, Any] | None:
        """None for a null comparison, which says nothing either way."""
        gamma = read_cell(cells, self.gamma, _float)
        weight = read_cell(cells, self.weight, self.read)
        if gamma == -1 or weight is None or (gamma is None and weight == 0):
            return None
        weight += read_cell(cells, self.adjustment, self.read) or 0
        return {"signal_name": self.name, "weight": round(weight, 6)}


def _comparisons(columns: dict[str, str]) -> list[_Comparison]:
    found: dict[str, _Comparison] = {}
    for prefix, read in _WEIGHT_READERS.items():
        for spelled, column in columns.items():
            name = spelled.removeprefix(prefix)
            gamma = columns.get(f"gamma_{name}")
            no_signal = name == "prior" or name.startswith("tf_adj_") or _is_side(spelled, columns)
            if name != spelled and (gamma or not no_signal):
                adjustment = columns.get(f"{prefix}tf_adj_{name}")
                found.setdefault(name, _Comparison(name, read, column, adjustment, gamma))
    # Sorted, so that moving a column does not make every claim a new one.
    return [found[name] for name in sorted(found)]


def _is_side(spelled: str, columns: dict[str, str]) -> bool:
    """One of a pair of columns that repeat the compared records."""
    stem, _, side = spelled.rpartition("_")
    return side in ("l", "r") and f"{stem}_l" in columns and f"{stem}_r" in columns


def _uncompared_pairs(columns: dict[str, str]) -> list[str]:
    """The stems of the `_l` and `_r` columns that no comparison is named for."""
    stems = [name[:-2] for name in columns if name.endswith("_l") and _is_side(name, columns)]
    return [
        stem
        for stem in stems
        if not stem.startswith("tf_")
        and not any(f"{prefix}{stem}" in columns for prefix in ("gamma_", *_WEIGHT_READERS))
    ]


class Pairs:
    """A pair's ids, which predictions and labels give alike."""

    def __init__(self, name: str, columns: Columns, key: Sequence[str]) -> None:
        self._name = name
        self.notes: list[str] = []
        self._by_name = {_snake(column): column for column in columns.names}
        self._uncompared = _uncompared_pairs(self._by_name)
        sides = unfilled_sides(key, columns, "Splink")
        datasets = [columns.find(f"source_dataset_{side}") for side in "lr"]
        if sides and not any(datasets) and (stem := self._renamed_dataset(columns)):
            datasets = [self._by_name[f"{stem}_{side}"] for side in "lr"]
            self.notes.append(
                f"{datasets[0]!r} and {datasets[1]!r} are read as Splink's source datasets. "
                f"For bare ids, use --map {key[0]}=COLUMN and likewise on the right."
            )
        self._ids = []
        for field, side in sides:
            role = f"unique_id_{'lr'[side]}"
            if not (column := columns.find(role)):
                raise columns.lacks(name, role, f"Name Splink's id with --map {role}=COLUMN.")
            self._ids.append((field, column, datasets[side]))
        self.id_columns = [column for _, column, _ in self._ids]
        others = [s for s in self._uncompared if self._by_name[f"{s}_l"] not in self.id_columns]
        if sides and others and not any(datasets):
            self.notes.append(
                f"The ids have no dataset. If {others[0]}_l or a column like it names one, use "
                "--map source_dataset_l=COLUMN and likewise on the right."
            )
        self.used = [*map(columns.find, ROLES), *datasets]

    def _renamed_dataset(self, columns: Columns) -> str | None:
        """Whatever a job calls its dataset column, Splink puts it first, and the id second."""
        starts = ("gamma_", *_WEIGHT_READERS)  # in Splink's own order, these follow the ids
        leading = takewhile(lambda name: not name.startswith(starts), self._by_name)
        lefts = [name for name in leading if name.endswith("_l")]
        if lefts[1:2] == [_snake(columns.find("unique_id_l") or "")]:
            return next((stem for stem in self._uncompared if f"{stem}_l" == lefts[0]), None)
        return None

    def ids(self, cells: Cells) -> dict[str, str | None]:
        ids = {}
        for field, id_column, dataset_column in self._ids:
            record = read_cell(cells, id_column, values.identifier)
            dataset = read_cell(cells, dataset_column, values.text)
            if dataset_column and not dataset:
                record = None  # without its dataset, the id could be another record's
            ids[field] = f"{dataset}:{record}" if dataset and record else record
        return ids

    def check_same_records(self, one: Claim, other: Claim) -> None:
        """Two rows with one key must not describe different records."""
        for stem in self._uncompared:
            left, right = (self._by_name[f"{stem}_{side}"] for side in "lr")
            ends = [
                {str(row.raw.get(end)).strip() for end in (left, right)} for row in (one, other)
            ]
            if ends[0] != ends[1] and left not in self.id_columns:
                raise BadInput(
                    f"{self._name}, lines {one.line} and {other.line}: two pairs have one key, but "
                    f"differ in {left!r} or {right!r}. If those name the datasets, use --map "
                    f"source_dataset_l={left} --map source_dataset_r={right}, and no --map for the "
                    "key. Otherwise keep one of the rows."
                )


class Splink(Pairs):
    def __init__(self, name: str, columns: Columns, key: Sequence[str], *, weighed: bool) -> None:
        """`weighed` is whether the evidence must come from Splink's weights."""
        self._comparisons = _comparisons({_snake(column): column for column in columns.names})
        if weighed and not self._comparisons:
            raise BadInput(
                f"{name} is Splink output with no weights (mw_ or bf_ columns), so its links have "
                "no evidence. Predict again with retain_intermediate_calculation_columns=True in "
                "the Splink settings."
            )
        super().__init__(name, columns, key)
        self._probability = columns.find("match_probability")
        self.inherited: Cells = {}
        self.used += [
            column
            for spelled, column in self._by_name.items()
            if spelled.startswith(("gamma_", "match_weight", "match_key", *_WEIGHT_READERS))
        ]

    def not_a_link(self, cells: Cells) -> str | None:
        return None

    def fields(self, cells: Cells) -> dict[str, Any]:
        signals = [signal for each in self._comparisons if (signal := each.signal(cells))]
        return {
            "confidence_score": read_cell(cells, self._probability, probability),
            "evidence": values.jsonb(signals),
            "match_method": "fuzzy",
            "matcher": "splink",
        }
