"""Reads the JSON links that submit and check take into a table's own types."""

from typing import NamedTuple

from ...gate.judge import Judge
from ...gate.rows import Decision
from ...gate.writer import Writer
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError, sqlstate_of
from ...pg.json_text import evidence_json
from ...rules.claims import CLAIMED_FIELDS
from ...rules.link_keys import quote
from ...rules.names import nearest
from ...rules.names import quote as quoted
from ...rules.verdict import BLOCK, Verdict
from ...store.layout import read_columns
from .ordering import ORDERED_BY

# PostgreSQL would read "87" or "yes" too, but JSON has types and a wrong one is a matcher's bug.
_JSON_TYPES = {
    "confidence_score": "number",
    "requires_review": "boolean",
    "last_reviewed": "string",
    "matcher": "string",
    "context": "string",
}
# Python never parses a link: it may hold any number and any depth. 90.0 is the integer 90.
_SPLIT_SQL = """
    SELECT CASE WHEN jsonb_typeof(link) <> 'object' THEN link
                WHEN jsonb_typeof(link -> $2) = 'number'
                    THEN link || jsonb_build_object($2, trim_scale((link -> $2)::numeric))
                WHEN jsonb_typeof(link -> 'confidence_score') = 'number'
                    THEN link || jsonb_build_object(
                        'confidence_score', trim_scale((link -> 'confidence_score')::numeric))
                ELSE link END::text AS text, fields, types,
           ARRAY(SELECT coalesce(link ->> field, link ->> name)
                 FROM unnest($3::text[], $4::text[]) AS claimed (field, name)) AS claim
    FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY AS element (link, place), LATERAL (
        SELECT array_agg(key) AS fields, array_agg(jsonb_typeof(value)) AS types
        FROM jsonb_each(CASE jsonb_typeof(link) WHEN 'object' THEN link END)
    ) AS members
    ORDER BY place
"""


class Link(NamedTuple):
    text: str
    fields: tuple[str, ...]
    types: tuple[str, ...]
    claim: tuple[str | None, ...]  # its score, evidence, matcher and context, to put it in order by


class Reader:
    def __init__(self, db: Backend, judge: Judge) -> None:
        self._db, self._judge, self._layout = db, judge, judge.layout
        self._columns = read_columns(db, self._layout.oid)
        self._json_types = {judge.column[field]: type for field, type in _JSON_TYPES.items()}

    def read(self, links: str | None) -> list[Link]:
        if not links or links[0] != "[":
            raise GateError(BAD_ARGUMENT, "links is not a JSON array", "Send an array of objects.")
        column = self._judge.column
        fields = list(ORDERED_BY) if self._layout.table.limited_ends else []
        names = [column[field] for field in fields]
        return [
            Link(
                row["text"],
                tuple(row["fields"] or ()),
                tuple(row["types"] or ()),
                tuple(row["claim"]),
            )
            for row in self._db.query(_SPLIT_SQL, links, column["confidence_score"], fields, names)
        ]

    def column_of(self, field: str) -> str:
        """A link names a column, or a claim field that the policy maps to one."""
        return field if field in self._columns else self._judge.column.get(field, field)

    def select_sql(self, fields: tuple[str, ...], selected: str = "link.*") -> str:
        """Selects from $1, a JSON array of links that all have `fields`."""
        record = ", ".join(
            f"{quote(f)} {self._columns[self.column_of(f)].declared}" for f in fields
        )
        return (
            f"SELECT {selected} FROM pg_catalog.jsonb_array_elements($1::pg_catalog.jsonb)"
            " WITH ORDINALITY AS element (document, place),"
            f" pg_catalog.jsonb_to_record(element.document) AS link ({record})"
            " ORDER BY element.place"
        )

    def keys_of_readable(self, batch: dict[int, Link]) -> dict[int, str]:
        """By place, the keys of those links that the table's types can hold. All share fields."""
        links = {place: link for place, link in batch.items() if not self._shape_errors(link)}
        if not links:
            return {}
        fields = next(iter(links.values())).fields
        # A key column that is left to its default tells no two links apart.
        has_key = set(self._layout.table.key) <= set(fields)
        key = self._layout.key_sql("link") if has_key else "jsonb_build_object('', element.place)"
        documents = "[" + ",".join(link.text for link in links.values()) + "]"
        try:
            rows = self._db.query(self.select_sql(fields, f"{key} AS key"), documents)
        except self._db.plpy.SPIError as error:
            _require_bad_value(error)
            if len(links) == 1:
                return {}
            items = list(links.items())
            halves = dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
            return self.keys_of_readable(halves[0]) | self.keys_of_readable(halves[1])
        return {place: row["key"] for place, row in zip(links, rows, strict=True)}

    def appraise(self, link: Link, writer: Writer) -> Decision:
        """What the insert trigger would make of the link, with every unreadable field listed."""
        judge = self._judge
        problems = self._shape_errors(link)
        fields = (*CLAIMED_FIELDS, "last_reviewed", "requires_review")
        row: Row = dict.fromkeys([*self._layout.table.identity, *(judge.column[f] for f in fields)])
        for name in row.keys() - map(self.column_of, link.fields) - set(self._layout.table.key):
            if self._columns[name].default:
                row[name] = self._db.scalar(f"SELECT ({self._columns[name].default}) AS value")
        for field in link.fields:
            name = self.column_of(field)
            if name in problems:
                continue
            select = self.select_sql((field,), f"link.{quote(field)} AS value")
            try:
                row[name] = self._db.scalar(select, f"[{link.text}]")
            except self._db.plpy.SPIError as error:
                _require_bad_value(error)
                problems[name] = f"does not fit {self._columns[name].declared} ({str(error)[:200]})"

        claim = judge.rows.claim_of(row)
        decision = judge.appraise(row, claim, writer)
        if not problems:
            return decision
        field_of = {column: field for field, column in judge.column.items()}
        named = {field_of.get(name, name): problem for name, problem in problems.items()}
        errors = [f"{field[:200]}: {problem}" for field, problem in named.items()]
        errors += [e for e in decision.verdict.errors if e.partition(":")[0] not in named]
        verdict = Verdict(BLOCK, "invalid_fields", (), tuple(errors))
        return decision._replace(verdict=verdict)

    def as_attempted(self, link: Link) -> str:
        text = evidence_json(link.text, known_valid=False)
        return text if text[0] == "{" else f'{{"link":{text}}}'

    def _shape_errors(self, link: Link) -> dict[str, str]:
        if not link.fields:
            return {"link": "must be a JSON object that gives the key and the claim"}
        problems, seen = {}, set()
        for field, type in zip(link.fields, link.types, strict=True):
            name = self.column_of(field)
            wanted = self._json_types.get(name, type)
            if name not in self._columns:
                guess = nearest(field, self._columns)
                problems[name] = "is not a column" + (
                    f"; is {quoted(guess)} meant?" if guess else ""
                )
            elif name in seen:
                problems[name] = "is given under two names"
            elif type not in (wanted, "null"):
                problems[name] = f"is a JSON {type}; it must be a {wanted}"
            seen.add(name)
        return problems


def _require_bad_value(error: Exception) -> None:
    if sqlstate_of(error)[:2] not in ("22", "23"):
        raise error
