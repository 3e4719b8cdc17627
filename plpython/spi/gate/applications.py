"""After a statement: logs the claims that it stored, straight from its transition tables.

Python chooses the steps, and a PL/pgSQL function made for the table runs them. PL/Python would run
each in a subtransaction, and 64 of those in one transaction slow down every other session.
"""

from collections.abc import Callable
from functools import cached_property

from ...rules.link_keys import literal
from .. import lineage
from ..backend import to_json
from ..errors import RETRY, GateError
from ..layout import Layout
from .activity import Activity

# Values of link_stamp that are no verdict.
LEGACY = "[]"
DEFERRED = "deferred"
DUE = "due"  # asks for the row to be adopted or rescored, which needs a ticket too

# A plan cached for one row can take quadratic time over thousands.
_ROWS_FOR_A_CACHED_PLAN = 50
_KEYS_IN_A_PROBE = 1000
_PLACE = '"linkgate place"'
_PLACE_SQL = f"row_number() OVER () AS {_PLACE}"

# `work` is the time, who acted, and then the steps: each a name, or SQL to be planned afresh.
_FUNCTION = """#variable_conflict use_variable
DECLARE
    work text[] := linkgate._finish(TG_ARGV[0], TG_OP);
    step text;
BEGIN
    FOREACH step IN ARRAY work[3:] LOOP
        IF {named_steps}
        ELSE
            EXECUTE step USING work;
        END IF;
    END LOOP;
    RETURN NULL;
END"""
# How a step spells these: in the function's own text for few rows, and under EXECUTE for many.
_WORK = {True: "work", False: "$1"}
_SELECT = {True: "PERFORM", False: "SELECT"}


def _raising(message: str) -> str:
    """A condition that fails the statement."""
    reply = to_json({"error": GateError(RETRY, message, "Retry it.").fields()})
    return f"linkgate._answer({literal(reply)}) IS NULL"


class Applications:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._table, self._key = literal(layout.name), layout.key_sql("link")
        self._stamp = f"link.{layout.field('link_stamp')}::text"
        self._named: dict[str, Callable[[bool], str]] = {
            "inserted": self._inserted_sql,
            "updated": self._updated_sql,
            "changed": self._changed_sql,
            "fenced": self._fenced_sql,
            "deferred": self._deferred_sql,
            "rolled back": self._rolled_back_sql,
            "flagged": self._flagged_sql,
        }

    def function_body(self) -> str:
        steps = (f"step = '{name}' THEN {sql(True)};" for name, sql in self._named.items())
        return _FUNCTION.format(named_steps="\n        ELSIF ".join(steps))

    def steps(
        self, operation: str, activity: Activity, old_snapshot: bool, reloaded: bool
    ) -> list[str]:
        steps = []
        if operation == "INSERT" and activity.inserted:
            steps = ["inserted", "fenced"] if old_snapshot else ["inserted"]
            if activity.deferred:
                steps.insert(0, "deferred")
        elif operation == "UPDATE" and activity.reclaimed:
            steps = ["changed" if activity.touched else "updated"]
        if reloaded:
            steps.append("rolled back")
        if activity.flagged:
            steps.append("flagged")
        if activity.rows > _ROWS_FOR_A_CACHED_PLAN:
            return [self._for_many_rows[step] for step in steps]
        return steps

    @cached_property
    def _for_many_rows(self) -> dict[str, str]:
        return {name: sql(False) for name, sql in self._named.items()}

    def _append(self, few: bool, links: str) -> str:
        """`links` is a FROM clause, with any WHERE, that calls the stored rows `link`."""

        def value(field: str) -> str:
            return f"link.{self._layout.field(field)}"

        def optional(field: str) -> str:
            text = value(field)
            if self._layout.columns[self._layout.table.columns[field]].type == "enum":
                text = f"CASE WHEN {text} IS NOT NULL THEN concat({text}) END"
            return f"""',"{field}":' || to_json({text})::text"""

        work = _WORK[few]
        # Every value that goes between quotes unescaped is one of the gate's own words.
        body = f"""concat(
            '{{"version":', {value("link_version")}, {optional("matcher")}, {optional("context")},
            ',"method":"', {value("match_method")},
            '","claimed_score":', {value("claimed_score")},
            ',"claimed_tier":"', {value("claimed_tier")},
            '","score":', {value("confidence_score")}, ',"tier":"', {value("confidence_tier")},
            '","level":"', {value("evidence_level")}, '","stamp":', {value("link_stamp")},
            ',' || {work}[2] || ',"evidence":', {value("evidence")}::jsonb, '}}')"""
        events = (
            f"SELECT {lineage.NEXT_ID}, {work}[1]::int8, 'application', {self._table},"
            f" {self._key}, {body} FROM {links}"
        )
        return lineage.append_statement(events, few)

    def _inserted_sql(self, few: bool) -> str:
        """Fails if an insert waited for a retraction's DELETE and so brought a link back."""
        retractions = (
            f"SELECT FROM linkgate.retractions AS gone WHERE gone.link_table = {self._table}"
        )
        retracted = f"EXISTS ({retractions} AND gone.link_key = {self._key} OFFSET 0)"
        if not few:
            retracted = f"EXISTS ({retractions}) AND {retracted}"
        raced = _raising(f"a link in {self._layout.name} was retracted during this statement")
        check = f"CASE WHEN {retracted} THEN {raced} ELSE true END"
        return self._append(few, f"new_links AS link WHERE {check}")

    def _updated_sql(self, few: bool) -> str:
        return self._append(few, "new_links AS link")

    def _changed_sql(self, few: bool) -> str:
        """Rows pair by position, not by key: a foreign key's action can update one twice."""
        version, legacy = self._layout.field("link_version"), self._layout.field("link_legacy")
        new_claims = f"""(SELECT {_PLACE_SQL}, * FROM new_links) AS link
            JOIN (SELECT {_PLACE_SQL}, was.{version} FROM old_links AS was) AS earlier
            USING ({_PLACE})
            WHERE NOT link.{legacy} AND link.{version} IS DISTINCT FROM earlier.{version}"""
        return self._append(few, new_claims)

    def _fenced_sql(self, few: bool) -> str:
        raced = _raising("one of these links was retracted after this transaction began")
        keys = f"SELECT {self._key}, row_number() OVER () FROM new_links AS link"
        return f"""{_SELECT[few]} {raced} FROM ({keys}) AS part (key, place)
            GROUP BY place / {_KEYS_IN_A_PROBE}
            HAVING linkgate._hidden_fence({self._table}, array_agg(key))"""

    def _deferred_sql(self, few: bool) -> str:
        raced = _raising(f"a link in {self._layout.name} was removed during this statement")
        return f"{_SELECT[few]} {raced} FROM new_links AS link WHERE {self._stamp} = '{DEFERRED}'"

    def _rolled_back_sql(self, few: bool) -> str:
        return f"""
            {_SELECT[few]} {_raising("a factor that this statement used was rolled back")}
            FROM (SELECT DISTINCT {self._stamp} FROM new_links AS link) AS used (stamp)
            WHERE stamp <> '{LEGACY}' AND NOT EXISTS (
                SELECT FROM linkgate.lineage WHERE id = (stamp::json ->> 0)::int8 OFFSET 0)"""

    def _flagged_sql(self, few: bool) -> str:
        flagged = f"""
            SELECT {self._key} AS key, {_PLACE_SQL} FROM new_links AS link
            WHERE link.{self._layout.field("requires_review")}"""
        events = f"""
            SELECT {lineage.NEXT_ID}, {_WORK[few]}[1]::int8, 'queue', {self._table}, key,
                   concat('{{"reason":"flagged","cause":"writer",', {_WORK[few]}[2], '}}')
            FROM (SELECT key FROM ({flagged}) AS link GROUP BY key ORDER BY min({_PLACE})) AS link
            WHERE NOT EXISTS (
                SELECT FROM linkgate.review_items
                WHERE link_table = {self._table} AND link_key = key OFFSET 0)"""
        return f"""WITH {lineage.append_sql(events)}
            INSERT INTO linkgate.review_items
            SELECT id, {self._table}, link_key, id FROM appended"""
