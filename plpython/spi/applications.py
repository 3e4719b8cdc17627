"""After a statement: logs the claims that it stored, straight from its transition tables."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import fences, lineage
from .activity import Activity
from .backend import Backend, to_json
from .errors import RETRY, GateError
from .layout import Layout

if TYPE_CHECKING:
    from .triggers import Gate

# Values of link_stamp that are no verdict.
LEGACY = "[]"
DEFERRED = "deferred"

# A plan cached for one row can take quadratic time over thousands.
_ROWS_FOR_A_CACHED_PLAN = 50


class Applications:
    def __init__(self, db: Backend, gate: "Gate", layout: Layout) -> None:
        self._db, self._gate, self._layout = db, gate, layout
        self._key = layout.key_sql("link")

    def record(self, operation: str, relation: str, activity: Activity) -> None:
        gate, name = self._gate, self._layout.name

        def run(sql: str, *values: Any) -> bool:
            if activity.rows <= _ROWS_FOR_A_CACHED_PLAN:
                # A partition's transition table has its own row type, and so its own plan.
                return bool(self._db.query(f"{sql} -- {relation}", *values))
            return bool(self._db.query_once(sql, *values))

        event = (lineage.now(), name, to_json(gate.who)[1:-1])
        if operation == "INSERT" and activity.inserted:
            if activity.deferred and run(self._deferred_sql):
                raise self._raced("removed")
            if run(self._inserted_sql, *event):
                raise self._raced("retracted")
            if gate.old_snapshot:
                links = f"SELECT $1, {self._key} FROM new_links AS link -- {relation}\n"
                fences.probe(self._db, "one of these links was retracted", links, name)
        elif operation == "UPDATE" and activity.reclaimed:
            run(self._changed_sql if activity.touched else self._updated_sql, *event)
        if gate.reloaded and run(self._rolled_back_sql):
            raise GateError(RETRY, "a factor that this statement used was rolled back", "Retry it.")
        if activity.flagged:
            run(self._flagged_sql, *event)

    def _raced(self, how: str) -> GateError:
        return GateError(
            RETRY, f"a link in {self._layout.name} was {how} during this statement", "Retry it."
        )

    def _append(self, condition: str) -> str:
        def value(field: str) -> str:
            return f"link.{self._layout.field(field)}"

        def optional(field: str) -> str:
            text = f"CASE WHEN {value(field)} IS NOT NULL THEN concat({value(field)}) END"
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
        return "WITH " + lineage.append_sql(
            f"SELECT {lineage.NEXT_ID}, $1, 'application', $2, {self._key}, {body}"
            f" FROM new_links AS link WHERE {condition}"
        )

    @cached_property
    def _inserted_sql(self) -> str:
        """Gives a row if an insert waited for a retraction's DELETE and so brought a link back."""
        return f"""{self._append("true")}
            SELECT FROM appended
            WHERE EXISTS (SELECT FROM linkgate.retractions WHERE link_table = $2)
              AND EXISTS (
                  SELECT FROM linkgate.retractions
                  WHERE link_table = $2 AND link_key = appended.link_key OFFSET 0)"""

    @cached_property
    def _updated_sql(self) -> str:
        return f"{self._append('true')} SELECT"

    @cached_property
    def _changed_sql(self) -> str:
        version, legacy = self._layout.field("link_version"), self._layout.field("link_legacy")
        new_claims = f"""NOT link.{legacy} AND NOT EXISTS (
            SELECT FROM old_links AS old
            WHERE {self._layout.key_sql("old")} = {self._key}
              AND old.{version}::int8 = link.{version}::int8)"""
        return f"{self._append(new_claims)} SELECT"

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
