"""Reads a policy document against the table of keys, and collects every mistake in it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from ..names import describe, dotted, nearest, normalise, quote, split_table_name, table_name
from . import keys
from .ends import mistakes_in_ends
from .keys import Key
from .records import mistakes_in_records
from .values import MAPPING, NAME, Kind, Unfit

Path = tuple[str, ...]
# A value that could not be read is left out, so that no later check reports it again.
Values = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    key: str
    message: str
    suggestion: str
    path: Path = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.key or 'policy'}: {self.message}. {self.suggestion}"


class Reader:
    """`values` has the document's shape, with typed values and the defaults filled in."""

    def __init__(self, document: object) -> None:
        self.problems: list[Problem] = []
        top = self._known((), document, [section.path[0] for section in keys.SECTIONS])
        federation = self._known(("federation",), top.get("federation", {}), ["sites"])
        self.values: Values = {
            section.path[0]: self._section(section.path, top.get(section.path[0], {}), section.keys)
            for section in keys.SECTIONS
            if not section.named
        }
        self._check_order("gate", ["probable_from", "verified_from"])
        self._check_order("evidence", ["fresh", "recent", "stale"])
        self._check_outcomes()
        self.values["records"] = self._records(top.get("records", {}))
        self.values["tables"] = self._tables(top.get("tables", {}))
        self.values["classes"] = self._classes(top.get("classes", {}))
        self.values["matchers"] = self._matchers(top.get("matchers", {}))
        self.values["signals"] = self._signals(top.get("signals", {}))
        self.values["origins"] = self._entries(("origins",), top.get("origins", {}), keys.ORIGIN)
        self._check_spellings("origins")
        self.values["federation"] = {"sites": self._sites(federation.get("sites", {}))}

    def _report(self, path: Path, message: str, suggestion: str) -> None:
        self.problems.append(Problem(dotted(path), message, suggestion, path))

    def _value(self, path: Path, given: object, kind: Kind) -> Any:
        try:
            return kind.read(given)
        except Unfit as unfit:
            found = "" if isinstance(given, list) else f", not {describe(given)}"
            advice = str(unfit) or f"Write {kind.expected}."
            self._report(path, f"must be {kind.expected}{found}", advice)
            return None

    def _mapping(self, path: Path, given: object) -> Values:
        mapping = self._value(path, given, MAPPING) or {}
        for name in mapping:
            if not isinstance(name, str):
                self._report(path, f"has {describe(name)} for a key", "Write keys as text.")
        return {name: mapping[name] for name in sorted(n for n in mapping if isinstance(n, str))}

    def _known(self, path: Path, given: object, known: list[str]) -> Values:
        mapping = self._mapping(path, given)
        for name in mapping:
            if name not in known:
                self._report((*path, name), "unknown key", _advice_on_key(name, known))
        return mapping

    def _section(self, path: Path, given: object, section: tuple[Key, ...]) -> Values:
        mapping = self._known(path, given, [key.name for key in section])
        values = {}
        for key in section:
            where = (*path, key.name)
            if key.name in mapping or key.default is not None:
                value = self._value(where, mapping.get(key.name, key.default), key.kind)
                if value is not None:
                    values[key.name] = value
            elif key.required and isinstance(given, Mapping):
                self._report(where, "is missing", f"Set it to {key.kind.expected}.")
        return values

    def _entries(
        self,
        path: Path,
        given: object,
        section: tuple[Key, ...] | Callable[[str], tuple[Key, ...]],
    ) -> dict[str, Values]:
        entries = {}
        for name, entry in self._mapping(path, given).items():
            self._value((*path, name), name, NAME)
            entry_keys = section if isinstance(section, tuple) else section(name)
            entries[name] = self._section((*path, name), entry, entry_keys)
        return entries

    def _check_order(self, section: str, ascending: list[str]) -> None:
        values = self.values[section]
        for low, high in pairwise(name for name in ascending if name in values):
            if values[low] > values[high]:
                self._report(
                    (section, low), f"is more than {section}.{high}", f"Lower it, or raise {high}."
                )

    def _check_outcomes(self) -> None:
        first: dict[str, str] = {}
        for outcome, words in self.values["outcomes"].items():
            for word in words:
                other = first.setdefault(normalise(word), outcome)
                if other != outcome:
                    self._report(
                        ("outcomes", outcome),
                        f"{quote(word)} is also in outcomes.{other}",
                        "Keep it in one list. A list that is left out has its default words.",
                    )

    def _check_declared(self, path: Path, name: str, section: str, known: Iterable[str]) -> None:
        if name not in known:
            close = nearest(name, known)
            self._report(
                path,
                f"{quote(name)} is not declared",
                f"Did you mean {quote(close)}?" if close else f"Add [{dotted((section, name))}].",
            )

    def _check_spellings(self, section: str) -> None:
        first: dict[str, str] = {}
        for name in self.values[section]:
            other = first.setdefault(normalise(name), name)
            if other != name:
                self._report(
                    (section, name),
                    f"is the same name as {quote(other)}, as case and spaces are ignored",
                    "Merge the two.",
                )

    def _tables(self, given: object) -> dict[str, Values]:
        tables: dict[str, Values] = {}
        for written, entry in self._mapping(("tables",), given).items():
            path = ("tables", written)
            try:
                schema, relation = split_table_name(written)
            except ValueError as error:
                advice = 'Give the schema too, all in one pair of quotes: [tables."public.links"].'
                self._report(path, str(error), advice)
                # [tables.db2.links] nests one TOML table in another: its keys are no news.
                if isinstance(entry, Mapping) and "key" in entry:
                    self._table(path, entry)
                continue
            name = table_name(schema, relation)
            if schema in ("linkgate", "information_schema") or schema.startswith("pg_"):
                self._report(path, f"schema {quote(schema)} is reserved", "Use one of your own.")
            if name in tables:
                self._report(path, f"names {quote(name)} a second time", "Merge the two.")
            tables[name] = self._table(path, entry)
        return tables

    def _table(self, path: Path, given: object) -> Values:
        table = self._section(path, given, keys.TABLE)
        columns = self._section((*path, "columns"), table.get("columns", {}), keys.COLUMNS)
        holders: dict[str, str] = {}
        # Renamed fields come last, so that a clash is reported where the user wrote it.
        for name, column in sorted(columns.items(), key=lambda item: item[0] != item[1]):
            if holders.setdefault(column, name) != name:
                self._report(
                    (*path, "columns", name),
                    f"column {quote(column)} already holds {holders[column]}",
                    "Give each field a column of its own.",
                )
        for name in ("key", "dataset"):
            for column in table[name] if isinstance(table.get(name), tuple) else ():
                if column in holders:
                    self._report(
                        (*path, name),
                        f"column {quote(column)} holds the field {holders[column]}",
                        f"Take it out of the {name}, or give that field another column under "
                        "`columns`.",
                    )
        if "key" in table and isinstance(given, Mapping) and ("ends" in given) == ("ends" in table):
            for name, message, advice in mistakes_in_ends(table):
                self._report((*path, name), message, advice)
        for name in table.get("records", ()):
            self._check_declared((*path, "records"), name, "records", self.values["records"])
        return {**table, "columns": columns}

    def _records(self, given: object) -> dict[str, Values]:
        entries = self._entries(("records",), given, keys.RECORDS)
        for name, entry in entries.items():
            for key, message, advice in mistakes_in_records(entry):
                self._report(("records", name, key), message, advice)
        return entries

    def _classes(self, given: object) -> dict[str, Values]:
        built_in: Values = {name: {} for name in keys.BUILT_IN_CLASSES}
        declared = built_in | self._mapping(("classes",), given)
        classes = self._entries(("classes",), declared, keys.class_keys)
        calibration = self.values["calibration"]
        if "default_class" in calibration:
            path = ("calibration", "default_class")
            self._check_declared(path, calibration["default_class"], "classes", classes)
        for name, values in classes.items():
            self._check_class(name, calibration | values)
        return classes

    def _check_class(self, name: str, values: Values) -> None:
        for count in ("min_samples", "min_new"):
            if {"window", count} <= values.keys() and values["window"] < values[count]:
                self._report(
                    ("classes", name, "window"),
                    f"{values['window']} is less than calibration.{count}, {values[count]}",
                    f"Raise the window, or lower {count}.",
                )
        if {"tighten_rate", "relax_rate", "min_asymmetry"} <= values.keys():
            asymmetry = values["min_asymmetry"]
            most = values["tighten_rate"] / asymmetry
            if values["relax_rate"] > most:
                self._report(
                    ("classes", name, "relax_rate"),
                    f"tighten_rate must be at least {float(asymmetry):g} times relax_rate "
                    "(calibration.min_asymmetry)",
                    f"Lower relax_rate to {int(most * 10**6) / 10**6:g}, or raise tighten_rate.",
                )

    def _matchers(self, given: object) -> dict[str, Values]:
        matchers = self._entries(("matchers",), given, keys.MATCHER)
        for name, matcher in matchers.items():
            if "class" in matcher:
                path = ("matchers", name, "class")
                self._check_declared(path, matcher["class"], "classes", self.values["classes"])
            matcher.setdefault("class", self.values["calibration"].get("default_class"))
            for parent in matcher.get("parents", ()):
                self._check_declared(("matchers", name, "parents"), parent, "matchers", matchers)
        self._check_ancestry({name: each.get("parents", ()) for name, each in matchers.items()})
        return matchers

    def _check_ancestry(self, parents: dict[str, tuple[str, ...]]) -> None:
        while True:
            try:
                return TopologicalSorter(parents).prepare()
            except CycleError as error:
                cycle = error.args[1][::-1]
            self._report(
                ("matchers", cycle[0], "parents"),
                "the parents form a cycle: " + " -> ".join(map(quote, cycle[:10])),
                "List as parents only the older matchers that this one was built from.",
            )
            parents.update(dict.fromkeys(cycle, ()))

    def _signals(self, given: object) -> dict[str, Values]:
        signals = self.values["signals"] = self._entries(("signals",), given, keys.SIGNAL)
        self._check_spellings("signals")
        for name, signal in signals.items():
            if signal.get("durable") and signal.get("volatile"):
                path = ("signals", name, "volatile")
                self._report(path, "a signal cannot be both durable and volatile", "Remove one.")
        return signals

    def _sites(self, given: object) -> dict[str, Values]:
        sites = self._entries(("federation", "sites"), given, keys.SITE)
        owners: dict[bytes, str] = {}
        for name, site in sites.items():
            if "public_key" in site and owners.setdefault(site["public_key"], name) != name:
                self._report(
                    ("federation", "sites", name, "public_key"),
                    f"is also the key of {quote(owners[site['public_key']])}",
                    "Give each site its own key, or one site's outcomes could count twice.",
                )
        return sites


def _advice_on_key(name: str, known: list[str]) -> str:
    close = nearest(name, known)
    homes = [section for section in keys.SECTIONS if any(k.name == name for k in section.keys)]
    if homes:
        home = dotted(homes[0].path) + (".NAME" if homes[0].named else "")
        return f"It belongs under [{home}]." + (f" Or did you mean {close}?" if close else "")
    return f"Did you mean {close}?" if close else f"The keys here are {', '.join(known)}."
