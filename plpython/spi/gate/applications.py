"""After a statement: logs the claims that it stored, straight from its transition tables."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from .. import fences, lineage
from ..backend import Backend
from ..errors import RETRY, GateError
from ..layout import Layout
from .activity import Activity

if TYPE_CHECKING:
    from .triggers import Gate

# Values of link_stamp that are no verdict.
LEGACY = "[]"
DEFERRED = "deferred"
DUE = "due"  # asks for the row to be adopted or rescored, which needs a ticket too

# A plan cached for one row can take quadratic time over thousands.
_ROWS_FOR_A_CACHED_PLAN = 50


@lru_cache(maxsize=256)
def _for_relation(sql: str, relation: str) -> str:
    """A partition's transition table has its own row type, and so needs its own plan."""
    return f"{sql} /* {relation} */"


class Applications:
    def __init__(self, db: Backend, gate: "Gate", layout: Layout) -> None:
        self._db, self._gate, self._layout = db, gate, layout
        self._key = layout.key_sql("link")

    def record(self, operation: str, relation: str, activity: Activity) -> None:
        gate, name = self._gate, self._layout.name

        few = activity.rows <= _ROWS_FOR_A_CACHED_PLAN

        def run(sql: str, *values: Any) -> bool:
            if few:
                return bool(self._db.query(_for_relation(sql, relation), *values))
            return bool(self._db.query_once(sql, *values))

        event = (lineage.now(), name, gate.who_json)
        if operation == "INSERT" and activity.inserted:
            if activity.deferred and run(self._deferred_sql):
                raise self._raced("removed")
            if run(self._inserted_sql[few], *event):
                raise self._raced("retracted")
            if gate.old_snapshot:
                links = _for_relation(f"SELECT $1, {self._key} FROM new_links AS link", relation)
                fences.probe(self._db, "one of these links was retracted", links, name)
        elif operation == "UPDATE" and activity.reclaimed:
            run((self._changed_sql if activity.touched else self._updated_sql)[few], *event)
        if gate.reloaded and run(self._rolled_back_sql):
            raise GateError(RETRY, "a factor that this statement used was rolled back", "Retry it.")
        if activity.flagged:
            run(self._flagged_sql, *event)

    def _raced(self, how: str) -> GateError:
        return GateError(
            RETRY, f"a link in {self._layout.name} was {how} during this statement", "Retry it."
        )

    def _append(self, condition: str, then: str = "SELECT") -> dict[bool, str]:
        """The statement, by whether there are few rows."""

        def value(field: str) -> str:
            return f"link.{self._layout.field(field)}"

        def optional(field: str) -> str:
            text = value(field)
            if self._layout.columns[self._layout.table.columns[field]].type == "enum":
                text = f"CASE WHEN {text} IS NOT NULL THEN concat({text}) END"
            return f"""',"{field}":' || to_json({text})::text"""

        # Every value that goes between quotes unescaped is one of the gate's own words.
        body = f"""concat(
            '{{"version":', {value("link_version")}, {optional("matcher")}, {optional("context")},
            ',"method":"', {value("match_method")},
            '","claimed_score":', {value("claimed_score")},
            ',"claimed_tier":"', {value("claimed_tier")},
            '","score":', {value("confidence_score")}, ',"tier":"', {value("confidence_tier")},
            '","level":"', {value("evidence_level")}, '","stamp":', {value("link_stamp")},
            ',', $3, ',"evidence":', {value("evidence")}::jsonb, '}}')"""
        events = (
            f"SELECT {lineage.NEXT_ID}, $1, 'application', $2, {self._key}, {body}"
            f" FROM new_links AS link WHERE {condition}"
        )
        return {few: f"WITH {lineage.append_sql(events, few)} {then}" for few in (True, False)}

    @cached_property
    def _inserted_sql(self) -> dict[bool, str]:
        """Gives a row if an insert waited for a retraction's DELETE and so brought a link back."""
        retractions = "SELECT FROM linkgate.retractions WHERE link_table = $2"
        retracted = f"EXISTS ({retractions} AND link_key = appended.link_key OFFSET 0)"
        statements = self._append("true", f"SELECT FROM appended WHERE {retracted}")
        statements[False] += f" AND EXISTS ({retractions})"
        return statements

    @cached_property
    def _updated_sql(self) -> dict[bool, str]:
        return self._append("true")

    @cached_property
    def _changed_sql(self) -> dict[bool, str]:
        version, legacy = self._layout.field("link_version"), self._layout.field("link_legacy")
        new_claims = f"""NOT link.{legacy} AND NOT EXISTS (
            SELECT FROM old_links AS old
            WHERE {self._layout.key_sql("old")} = {self._key}
              AND old.{version}::int8 = link.{version}::int8)"""
        return self._append(new_claims)

    @cached_property
    def _deferred_sql(self) -> str:
        stamp = self._layout.field("link_stamp")
        return f"SELECT FROM new_links WHERE {stamp}::text = '{DEFERRED}' LIMIT 1"

    @cached_property
    def _rolled_back_sql(self) -> str:
        stamp = f"{self._layout.field('link_stamp')}::text"
        return f"""
            SELECT FROM (SELECT DISTINCT {stamp} FROM new_links) AS used (stamp)
            WHERE stamp <> '{LEGACY}' AND NOT EXISTS (
                SELECT FROM linkgate.lineage WHERE id = (stamp::json ->> 0)::int8 OFFSET 0)"""

    @cached_property
    def _flagged_sql(self) -> str:
        events = f"""
            SELECT {lineage.NEXT_ID}, $1, 'queue', $2, {self._key},
                   concat('{{"reason":"flagged","cause":"writer",', $3, '}}')
            FROM new_links AS link
            WHERE link.{self._layout.field("requires_review")} AND NOT EXISTS (
                SELECT FROM linkgate.review_items
                WHERE link_table = $2 AND link_key = {self._key} OFFSET 0)"""
        return f"""WITH {lineage.append_sql(events)}
            INSERT INTO linkgate.review_items SELECT id, $2, link_key, id FROM appended"""
