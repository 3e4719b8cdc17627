"""A validated policy. Durations are seconds; factors and their limits are ten-thousandths."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from ..names import normalise, split_table_name, table_name
from . import keys
from .keys import CLAIM_FIELDS, GATE_FIELDS
from .reader import Problem, Reader, Values
from .records import Records

__all__ = [
    "CLAIM_FIELDS",
    "GATE_FIELDS",
    "Calibration",
    "ConsequenceClass",
    "Evidence",
    "Federation",
    "Gate",
    "Matcher",
    "Origin",
    "Policy",
    "PolicyError",
    "Problem",
    "Records",
    "Signal",
    "Table",
    "parse",
    "split_table_name",
    "table_name",
]


class PolicyError(ValueError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@dataclass(frozen=True)
class Gate:
    probable_from: int
    verified_from: int
    min_independent_signals: int
    score_drop: int
    max_claim_age: int
    max_clock_skew: int
    audit: str


@dataclass(frozen=True)
class Table:
    name: str
    schema: str
    relation: str
    key: tuple[str, ...]
    on_block: str
    on_delete: str
    columns: dict[str, str]
    cardinality: str
    symmetric: bool
    keep: str
    ends: tuple[tuple[str, ...], ...] = ()  # two, or none where the key does not tell them
    dataset: str | tuple[str, str] | None = None  # "prefix", or the column of each end
    ends_are_implied: bool = False  # by a key of two columns
    records: tuple[str, ...] = ()

    @property
    def limited_ends(self) -> tuple[int, ...]:
        return keys.LIMITED_ENDS[self.cardinality]

    @property
    def shares_ids(self) -> bool:
        """Whether a record can be at either end. Otherwise equal ids there are two records."""
        return self.symmetric or self.dataset is not None

    @property
    def indexes_ends(self) -> bool:
        """An index slows each write, so a table gets none unless its policy speaks of ends."""
        return bool(
            self.ends and (self.limited_ends or self.shares_ids or not self.ends_are_implied)
        )

    @property
    def dataset_columns(self) -> tuple[str, ...]:
        return self.dataset if isinstance(self.dataset, tuple) else ()

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that say which records a link joins. None of them may change."""
        return tuple(dict.fromkeys((*self.key, *self.dataset_columns)))


@dataclass(frozen=True)
class Calibration:
    locus: str
    estimator: str
    application: str
    bands: tuple[int, ...]
    margin: Fraction
    sigmas: Fraction
    min_samples: int
    min_new: int
    min_asymmetry: Fraction
    prior: tuple[Fraction, Fraction]
    trim: Fraction
    default_class: str


@dataclass(frozen=True)
class ConsequenceClass:
    name: str
    window: int
    tighten_rate: Fraction
    relax_rate: Fraction
    max_relax_per_day: int
    flood_windows: int
    ceiling: int
    stakes: str


@dataclass(frozen=True)
class Evidence:
    fresh: int
    recent: int
    stale: int
    unsourced: str
    distinct_origins: bool


@dataclass(frozen=True)
class Matcher:
    name: str
    class_name: str
    parents: tuple[str, ...]
    roles: tuple[str, ...]  # empty admits any role
    contexts: tuple[str, ...]
    unsourced: str | None = None  # for the policy's own


@dataclass(frozen=True)
class Signal:
    """The defaults describe a signal that the policy does not list."""

    group: str | None = None
    durable: bool = False
    volatile: bool = False


@dataclass(frozen=True)
class Origin:
    trust: str = keys.LEVELS[-1]


@dataclass(frozen=True)
class Federation:
    sites: dict[str, bytes]


@dataclass(frozen=True)
class Policy:
    gate: Gate
    tables: dict[str, Table]
    calibration: Calibration
    classes: dict[str, ConsequenceClass]
    outcomes: dict[str, str]  # by normalised word
    evidence: Evidence
    matchers: dict[str, Matcher]
    signals: dict[str, Signal]  # by normalised name
    origins: dict[str, Origin]  # by normalised name
    federation: Federation
    # Every default is written out, so a stored policy outlives a change of defaults.
    document: dict[str, Any]
    records: dict[str, Records] = field(default_factory=dict)

    def outcome_of(self, word: str) -> str | None:
        return self.outcomes.get(word) or self.outcomes.get(normalise(word))

    def unsourced_of(self, matcher: str) -> str:
        declared = self.matchers.get(matcher)
        return (declared.unsourced if declared else None) or self.evidence.unsourced

    def class_of(self, matcher: str | None) -> ConsequenceClass:
        declared = None if matcher is None else self.matchers.get(matcher)
        return self.classes[declared.class_name if declared else self.calibration.default_class]


def parse(document: Mapping[str, Any]) -> Policy:
    """Raises PolicyError, with every mistake, and nothing else."""
    reader = Reader(document)
    if reader.problems:
        raise PolicyError(reader.problems)
    values = reader.values
    return Policy(
        gate=Gate(**values["gate"]),
        tables={
            name: Table(name, *split_table_name(name), **{**_default_ends(table), **table})
            for name, table in sorted(values["tables"].items())
        },
        calibration=Calibration(**values["calibration"]),
        classes={name: ConsequenceClass(name, **each) for name, each in values["classes"].items()},
        outcomes={
            normalise(word): outcome
            for outcome, words in values["outcomes"].items()
            for word in words
        },
        evidence=Evidence(**values["evidence"]),
        matchers={
            name: Matcher(
                name,
                each["class"],
                each["parents"],
                each["roles"],
                each["contexts"],
                each.get("unsourced"),
            )
            for name, each in values["matchers"].items()
        },
        signals={normalise(name): Signal(**each) for name, each in values["signals"].items()},
        origins={normalise(name): Origin(**each) for name, each in values["origins"].items()},
        federation=Federation(
            {name: site["public_key"] for name, site in values["federation"]["sites"].items()}
        ),
        document=_document(values),
        records={name: Records(name, **each) for name, each in values["records"].items()},
    )


def _default_ends(table: Values) -> Values:
    if "ends" in table or len(table["key"]) != 2:
        return {}
    return {"ends": tuple((name,) for name in table["key"]), "ends_are_implied": True}


def _document(values: Values) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for section in keys.SECTIONS:
        if section.optional and not values[section.path[0]]:
            continue
        source, target = values, document
        for step in section.path:
            source, target = source[step], target.setdefault(step, {})
        if section.named:
            target.update({name: _written(source[name], section) for name in sorted(source)})
        else:
            target.update(_written(source, section))
    return document


def _written(values: Values, section: keys.Section) -> dict[str, Any]:
    return {
        key.name: key.kind.write(values[key.name]) for key in section.keys if key.name in values
    }
