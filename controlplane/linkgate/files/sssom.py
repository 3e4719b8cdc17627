"""SSSOM mapping sets as claims."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from linkgate.files import values
from linkgate.files.columns import Columns, squash
from linkgate.files.dialect import probability, unfilled_sides
from linkgate.files.formats import Table
from linkgate.files.json_text import DECODER
from linkgate.files.reader import BadRow, read_cell
from linkgate.files.rows import Cells, Claim, Denial
from linkgate.files.safe_csv import Verbatim

_TRIPLE = ("subject_id", "object_id", "predicate_id")
_TOOLS = ("mapping_tool", "mapping_tool_id")
ROLES = (
    *_TRIPLE,
    *_TOOLS,
    "predicate_modifier",
    "mapping_justification",
    "confidence",
    "reviewer_agreement",
)

# How an export says what SSSOM has no slot for: in `other`, an id that its CURIE does not spell,
# and in `comment`, a flag.
STORED_IDS = ("linkgate_subject", "linkgate_object")
FLAGGED = ", requires review"

BUILT_IN_PREFIXES = {
    "linkml": "https://w3id.org/linkml/",
    "owl": "http://www.w3.org/2002/07/owl#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "semapv": "https://w3id.org/semapv/vocab/",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "sssom": "https://w3id.org/sssom/",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}


def _spellings(*curies: str) -> frozenset[str]:
    iris = (BUILT_IN_PREFIXES[c.partition(":")[0]] + c.partition(":")[2] for c in curies)
    return frozenset(term.lower() for term in (*curies, *iris))


_IDENTITY = _spellings(
    "skos:exactMatch", "owl:sameAs", "owl:equivalentClass", "owl:equivalentProperty"
)
# Identity implies each of these, so to negate one is to negate identity.
_IMPLIED = _IDENTITY | _spellings("skos:closeMatch", "skos:mappingRelation")
_DIFFERENCE = _spellings("owl:differentFrom")
_NO_TERM = _spellings("sssom:NoTermFound")
_UNSPECIFIED = _spellings("semapv:UnspecifiedMatching")
_OWN_TO_A_CLAIM = ("evidence", "confidence_score")


def is_sssom(columns: Columns) -> bool:
    """Told by the columns' own names, so that no option turns the safeguards off."""
    if columns.find("predicate_modifier"):
        return True
    if columns.find("mapping_justification") and columns.find("predicate_id"):
        return True
    # A table of claims may well be keyed by subject, predicate and object.
    has_claims = all(columns.find(f) and f not in columns.mapped for f in _OWN_TO_A_CLAIM)
    return all(map(columns.find, _TRIPLE)) and not has_claims


def _method(justification: str) -> str:
    word = justification.lower()
    if "lexical" in word or "similarity" in word:
        return "fuzzy"
    return "exact" if "manual" in word or "review" in word else "inferred"


def _metadata(table: Table) -> Mapping[str, Any]:
    import yaml

    with suppress(yaml.YAMLError, RecursionError):
        found = yaml.load(textwrap.dedent("\n".join(table.comments)), yaml.BaseLoader)
        if isinstance(found, dict):
            return found
    return table.metadata


@values.or_null
def _words(value: Any) -> str | None:
    """JSON has a list where TSV has `|`. pandas writes a blank as NaN."""
    if isinstance(value, list):
        return "|".join(map(values.text, value))
    return None if value != value else values.text(value)


_agreement = values.or_null(values.number)


def _informative(names: Iterable[str]) -> list[str]:
    """`UnspecifiedMatching` says that no reason is given, so it is never a second one."""
    names = list(names)
    return [name for name in names if name.lower() not in _UNSPECIFIED] or names[:1]


class Grounds:
    """What all the rows about one mapping say for it and against it."""

    def __init__(self) -> None:
        self._signals: dict[str, Any] = {}
        self._against: set[str] = set()

    def add(self, row: Claim | Denial) -> None:
        if isinstance(row, Denial):
            self._against.add(row.grounds)
        elif isinstance(signals := DECODER.decode(row.fields.get("evidence", "[]")), list):
            for signal in signals:
                if isinstance(signal, dict):
                    self._signals.setdefault(str(signal.get("signal_name")), signal)

    def added_to(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Sorted, so that the order of the rows does not make it another claim."""
        if not self._signals:
            return fields
        signals = [self._signals[name] for name in _informative(sorted(self._signals))]
        # With a weight the gate would block the link, and no reviewer would see the dispute.
        signals += [{"signal_name": name, "weight": 0} for name in sorted(self._against)]
        return fields | {"evidence": values.jsonb(signals)}


class Sssom:
    def __init__(self, name: str, columns: Columns, key: Sequence[str], table: Table) -> None:
        self.inherited: Cells = {}
        self.notes: list[str] = []
        metadata = _metadata(table)
        for slot in _TOOLS:
            if (tool := metadata.get(slot)) and isinstance(tool, str):
                # It goes into each row, so that a rejects file keeps it with no header of its own.
                if not columns.find(slot):
                    columns.add([slot])
                self.inherited[columns.find(slot) or slot] = tool
        if overall := str(metadata.get("mapping_set_confidence", ""))[:20]:
            self.notes.append(
                f"The set's mapping_set_confidence, {overall}, changes no score: SSSOM does not "
                "say how it bears on a mapping's own. Record outcomes to calibrate the matcher."
            )
        self._columns = {role: columns.spellings(role) for role in (*ROLES, "other", "comment")}
        self._ids = []
        for field, side in unfilled_sides(key, columns, "SSSOM"):
            if not (column := columns.find(_TRIPLE[side])):
                raise columns.lacks(name, _TRIPLE[side], f"Name it with --map {field}=COLUMN.")
            self._ids.append((field, column, re.compile(rf"(?:^|\|){STORED_IDS[side]}=([^|]+)")))
        self.id_columns = [column for _, column, _ in self._ids]
        self.used: list[str | None] = [each for role in ROLES for each in self._columns[role]]
        if metadata.get("mapping_tool") == "linkgate":
            self.used += [*self._columns["other"], *self._columns["comment"]]

    def _value(self, cells: Cells, role: str, convert: values.Convert) -> Any:
        for column in self._columns[role]:
            if (value := read_cell(cells, column, convert)) is not None:
                return value
        return None

    def _text(self, cells: Cells, role: str) -> str:
        return self._value(cells, role, _words) or ""

    def _remark(self, cells: Cells, role: str) -> str:
        """Free text, whose faults are no reason to lose the row."""
        return self._value(cells, role, str) or ""

    def _agreement(self, cells: Cells) -> Decimal | None:
        agreement: Decimal | None = self._value(cells, "reviewer_agreement", _agreement)
        return agreement

    def _predicate(self, cells: Cells) -> str:
        """A file with no such column claims identity, as any file of links does."""
        return self._text(cells, "predicate_id") if self._columns["predicate_id"] else "owl:sameAs"

    def ids(self, cells: Cells) -> dict[str, str | None]:
        ids = {}
        other = self._remark(cells, "other")
        for field, column, stored in self._ids:
            ids[field] = curie = read_cell(cells, column, values.identifier)
            if curie and (found := stored.search(other)):
                original = unquote(found[1])
                # Unless someone has since changed the CURIE.
                if unquote(original).endswith(unquote(curie.partition(":")[2] or curie)):
                    ids[field] = read_cell({column: Verbatim(original)}, column, values.text)
        return ids

    def not_a_link(self, cells: Cells) -> str | None:
        if any(self._remark(cells, role).strip().lower() in _NO_TERM for role in _TRIPLE[:2]):
            return "no match was found (sssom:NoTermFound)"
        if modifier := self._text(cells, "predicate_modifier"):
            if squash(modifier) != "not":
                raise BadRow(f"predicate_modifier {modifier[:60]!r} is neither Not nor blank")
            return "the mapping is negated (predicate_modifier is Not)"
        if not (predicate := self._predicate(cells)):
            raise BadRow("predicate_id is missing")
        if predicate.lower() not in _IDENTITY:
            return f"{predicate[:100]} is not an exact match or equivalence"
        if (self._agreement(cells) or 0) < 0:
            return "its reviewer disagrees (reviewer_agreement is negative)"
        return None

    def denial(self, cells: Cells) -> str | None:
        """For a row that is not a link: its grounds, if it says that the two are not the same."""
        predicate = self._predicate(cells).lower()
        disagreed = False
        with suppress(BadRow):
            disagreed = (self._agreement(cells) or 0) < 0
        negated = bool(self._text(cells, "predicate_modifier"))
        if predicate in (_IMPLIED if negated else _DIFFERENCE) and not disagreed:
            return f"negated by {self._remark(cells, 'mapping_justification')[:100] or 'a row'}"
        if predicate in _IDENTITY and disagreed and not negated:
            return "a reviewer disagrees"
        return None

    def fields(self, cells: Cells) -> dict[str, Any]:
        justifications = self._text(cells, "mapping_justification")
        short = justifications.replace(BUILT_IN_PREFIXES["semapv"], "semapv:")
        names = _informative(dict.fromkeys(filter(None, map(str.strip, short.split("|")))))
        tool = self._text(cells, "mapping_tool") or self._text(cells, "mapping_tool_id")
        flagged = tool == "linkgate" and self._remark(cells, "comment").strip().endswith(FLAGGED)
        return {
            # The standard reads a missing confidence as 1. A gate must not.
            "confidence_score": self._value(cells, "confidence", probability),
            "evidence": values.jsonb([{"signal_name": name, "weight": 1} for name in names]),
            "match_method": _method(justifications),
            "matcher": tool or "sssom",
            "requires_review": flagged or self._agreement(cells) == 0 or None,
        }
