"""SSSOM mapping sets as claims."""

import textwrap
from collections.abc import Sequence
from typing import Any

from linkgate.files import values
from linkgate.files.columns import Columns
from linkgate.files.dialect import probability_score, unfilled_sides
from linkgate.files.reader import BadRow, read_cell
from linkgate.files.rows import Cells

_TRIPLE = ("subject_id", "object_id", "predicate_id")
ROLES = (
    *_TRIPLE,
    "predicate_modifier",
    "mapping_justification",
    "confidence",
    "mapping_tool",
    "reviewer_agreement",
)

BUILT_IN_PREFIXES = {
    "owl": "http://www.w3.org/2002/07/owl#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "semapv": "https://w3id.org/semapv/vocab/",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "sssom": "https://w3id.org/sssom/",
}


def _spellings(*curies: str) -> frozenset[str]:
    iris = (BUILT_IN_PREFIXES[c.partition(":")[0]] + c.partition(":")[2] for c in curies)
    return frozenset(term.lower() for term in (*curies, *iris))


_IDENTITY = _spellings(
    "skos:exactMatch", "owl:sameAs", "owl:equivalentClass", "owl:equivalentProperty"
)
_NO_TERM = _spellings("sssom:NoTermFound")


def is_sssom(columns: Columns) -> bool:
    return all(role in columns.holding for role in _TRIPLE)


def _method(justification: str) -> str:
    word = justification.lower()
    if "lexical" in word or "similarity" in word:
        return "fuzzy"
    return "exact" if "manual" in word or "review" in word else "inferred"


def _tool_of_the_set(comments: Sequence[str]) -> str | None:
    import yaml

    try:
        metadata = yaml.load(textwrap.dedent("\n".join(comments)), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    tool = metadata.get("mapping_tool") if isinstance(metadata, dict) else None
    return tool if isinstance(tool, str) else None


class Sssom:
    def __init__(self, columns: Columns, key: Sequence[str], comments: Sequence[str]) -> None:
        self.inherited: Cells = {}
        if tool := _tool_of_the_set(comments):
            # It goes into each row, so that a rejects file keeps it with no header of its own.
            if not columns.find("mapping_tool"):
                columns.add(["mapping_tool"])
            self.inherited[columns.find("mapping_tool") or "mapping_tool"] = tool
        self._column = {role: columns.find(role) for role in ROLES}
        self._ids = [
            (field, self._column[_TRIPLE[side]])
            for field, side in unfilled_sides(key, columns, "SSSOM")
        ]
        self.id_columns = [column for _, column in self._ids if column]
        self.used = list(self._column.values())

    def _text(self, cells: Cells, role: str) -> str:
        return read_cell(cells, self._column[role], values.text) or ""

    def not_a_link(self, cells: Cells) -> str | None:
        if any(self._text(cells, role).lower() in _NO_TERM for role in _TRIPLE[:2]):
            return "no match was found (sssom:NoTermFound)"
        if modifier := self._text(cells, "predicate_modifier"):
            if modifier.lower() != "not":
                raise BadRow(f"predicate_modifier {modifier[:60]!r} is neither Not nor blank")
            return "the mapping is negated (predicate_modifier is Not)"
        if not (predicate := self._text(cells, "predicate_id")):
            raise BadRow("predicate_id is missing")
        if predicate.lower() not in _IDENTITY:
            return f"{predicate[:100]} is not an exact match or equivalence"
        agreement = self._column["reviewer_agreement"]
        if (read_cell(cells, agreement, values.or_null(values.number)) or 0) < 0:
            return "its reviewer disagrees (reviewer_agreement is negative)"
        return None

    def fields(self, cells: Cells) -> dict[str, Any]:
        justifications = self._text(cells, "mapping_justification")
        names = dict.fromkeys(filter(None, map(str.strip, justifications.split("|"))))
        return {
            **{field: read_cell(cells, column, values.identifier) for field, column in self._ids},
            # The standard reads a missing confidence as 1. A gate must not.
            "confidence_score": probability_score(cells, self._column["confidence"]),
            "evidence": values.jsonb([{"signal_name": name, "weight": 1} for name in names]),
            "match_method": _method(justifications),
            "matcher": self._text(cells, "mapping_tool") or "sssom",
        }
