"""The output of Splink's `predict()`, versions 4 and 5."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from linkgate.errors import BadInput
from linkgate.files import values
from linkgate.files.columns import Columns
from linkgate.files.dialect import probability_score, unfilled_sides
from linkgate.files.reader import read_cell
from linkgate.files.rows import BadValue, Cells

ROLES = ("match_probability", "unique_id_l", "unique_id_r", "source_dataset_l", "source_dataset_r")

# The gate needs finite weights. No finite Bayes factor's log2 reaches this.
_CERTAIN = 1075.0


def _snake(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def is_splink(columns: Columns) -> bool:
    return "match_probability" in columns.holding and (
        "unique_id_l" in columns.holding or columns.find("match_weight") is not None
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


def _record_id(value: Any) -> str:
    """pandas writes 12.0 for the id 12 once its column has held a blank."""
    record = values.identifier(value)
    return record[:-2] if record.endswith(".0") and record[:-2].isdigit() else record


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


class Splink:
    def __init__(self, name: str, columns: Columns, key: Sequence[str], *, weighed: bool) -> None:
        """`weighed` is whether the evidence must come from Splink's weights."""
        by_name = {_snake(column): column for column in columns.names}
        self._comparisons = _comparisons(by_name)
        if weighed and not self._comparisons:
            raise BadInput(
                f"{name} is Splink output with no weights (mw_ or bf_ columns), so its links have "
                "no evidence. Predict again with retain_intermediate_calculation_columns=True in "
                "the Splink settings."
            )
        self._probability = columns.find("match_probability")
        self._ids = []
        for field, side in unfilled_sides(key, columns, "Splink"):
            role = f"unique_id_{'lr'[side]}"
            if not (column := columns.find(role)):
                raise columns.lacks(name, role, f"Name Splink's id with --map {role}=COLUMN.")
            self._ids.append((field, column, columns.find(f"source_dataset_{'lr'[side]}")))
        self.id_columns = [column for _, column, _ in self._ids]
        self.inherited: Cells = {}
        self.used = [columns.find(role) for role in ROLES] + [
            column
            for spelled, column in by_name.items()
            if spelled.startswith(("gamma_", "match_weight", "match_key", *_WEIGHT_READERS))
        ]

    def not_a_link(self, cells: Cells) -> str | None:
        return None

    def fields(self, cells: Cells) -> dict[str, Any]:
        signals = [signal for each in self._comparisons if (signal := each.signal(cells))]
        fields = {
            "confidence_score": probability_score(cells, self._probability),
            "evidence": values.jsonb(signals),
            "match_method": "fuzzy",
            "matcher": "splink",
        }
        for field, id_column, dataset_column in self._ids:
            record = read_cell(cells, id_column, _record_id)
            dataset = read_cell(cells, dataset_column, values.text)
            if dataset_column and not dataset:
                record = None  # without its dataset, the id could be another record's
            fields[field] = f"{dataset}:{record}" if dataset and record else record
        return fields
