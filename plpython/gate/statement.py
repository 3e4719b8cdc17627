"""One statement's writes to one table, and all that the gate remembers while it runs.

No passing claim is remembered here, as errors and nested writes would lose or invent some. The
table's finish trigger (sql/templates/finish.sql) logs those from the transition table.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import time

from ..pg.backend import Row
from ..pg.errors import BLOCKED, GateError
from ..pg.json_text import to_json
from ..rules.claims import Claim, age_errors, flag_errors, unix_seconds
from ..rules.evidence import Weighing
from ..rules.verdict import BLOCK, HOLD, PASS, STAGE, Verdict, retracted
from ..store.audit import Audit
from ..store.retractions import Retractions
from . import records, updates
from .judge import Judge
from .rows import Decision
from .updates import Insert
from .writer import Writer

WARNINGS_IN_A_STATEMENT = 5


@dataclass
class Errand:
    """A statement that linkgate runs itself. This lives in Python, where SQL cannot forge one."""

    decide: "Callable[[Statement, Row | None, Row], Row | None] | None" = None  # in place of judge
    removals: dict[str, str] = field(default_factory=dict)  # by key, why a link may be deleted
    decisions: list[Decision] = field(default_factory=list)  # in place of warnings and errors


class Statement:
    """Its methods return the columns to change, or None to drop the row."""

    def __init__(
        self,
        judge: Judge,
        writer: Writer,
        audit: Audit,
        retractions: Retractions,
        depth: int,
        errand: Errand | None,
    ) -> None:
        self.table, self.writer, self.depth, self.errand = judge, writer, depth, errand
        self.retractions, self._audit = retractions, audit
        self._last_insert: Insert | None = None
        self._refused: Counter[str] = Counter()  # by reason
        self._refusals = 0

    def judge(self, old: Row | None, row: Row) -> Row | None:
        """The way of one row. `old` is None for an INSERT."""
        table, now = self.table, time()
        insert, self._last_insert = self._last_insert, None

        # Read the claim.
        if old is None:
            claim, weighing = table.rows.claim_of(row), None
        elif found := self._updated_claim(old, row, insert):
            row, claim, weighing = found
        else:
            return self._without_claim(old, row, now)
        weighing = weighing or table.rules.weigher.weigh(claim.evidence, now)

        # Look up the link's history, and judge.
        stored = None if old is None else table.rows.history(old)
        verdict, columns = table.verdict(row, claim, weighing, stored, now, self.writer)
        if old is None and self.retractions.exist and verdict.step and self.retractions.has(row):
            verdict = retracted(verdict)

        # Act. The finish trigger logs what is stored; a refusal is logged here.
        if old is not None:
            return self.update(old, Decision(row, claim, verdict, now), columns)
        if verdict.action is STAGE and table.layout.has_link(table.db, row):
            # A dropped row would never reach its upsert's update, which must hold the stored link.
            # With no stamp, it fails the statement if it is stored instead.
            columns = {**columns, table.column["link_stamp"]: None}
        elif verdict.action is not PASS:
            self._refuse(Decision(row, claim, verdict, now))
            return None
        self._last_insert = (row, claim, weighing, verdict)
        if self.errand:
            self.errand.decisions.append(Decision(row, claim, verdict, now))
        return columns

    def update(self, old: Row, decision: Decision, columns: Row, *purpose: str) -> Row | None:
        """Act on the verdict for a stored link. `columns` would store it."""
        table, rows = self.table, self.table.rows
        claim, verdict = decision.claim, decision.verdict
        if verdict.action is PASS:
            if self.errand:
                self.errand.decisions.append(decision)
            repeats = rows.repeats(old, claim, verdict)
            changes = rows.unchanged(old) if repeats else rows.next_version(old, columns)
            reviewed = table.column["last_reviewed"]
            changes[reviewed] = decision.row[reviewed]
            return changes
        self._forbid_cascade(old, decision, *purpose)
        if verdict.action is BLOCK:
            self._refuse(decision)
            return None
        item = table.db.as_owner(lambda: records.hold(table, old, decision))
        self._refuse(decision._replace(item=item), *purpose)
        return rows.as_stored(
            old, {table.column["requires_review"]: True, table.column["link_hold"]: item}
        )

    def finish(self) -> None:
        if self._refusals > WARNINGS_IN_A_STATEMENT:
            self.table.db.plpy.warning(
                f"linkgate blocked or held {self._refusals} links in {self.table.name}",
                detail=to_json(self._refused),
                hint="linkgate.confidence_audit has each, with its report.",
                sqlstate="01L02",
            )

    def _updated_claim(
        self, old: Row, row: Row, insert: Insert | None
    ) -> tuple[Row, Claim, Weighing | None] | None:
        """The row and raw claim to judge, with their weighing if it is known. None for no claim."""
        table = self.table
        updates.require_same_key(table, old, row)
        if insert and table.layout.same_key(table.db, insert[0], row):
            inserted, raw, weighing, _ = insert
            if self.errand:
                self.errand.decisions.pop()
            if claim := updates.upserted_claim(table, old, row, insert):
                row = updates.with_time_of(table, inserted, old, row)
                return row, claim, weighing if claim is raw else None
        claim = updates.plain_claim(table, old, row)
        return claim and (row, claim, None)

    def _without_claim(self, old: Row, row: Row, now: float) -> Row | None:
        """Only what the update changes is validated."""
        table, errors = self.table, []
        reviewed, flag = table.column["last_reviewed"], table.column["requires_review"]
        if row[reviewed] != old[reviewed]:
            errors += age_errors(unix_seconds(row[reviewed]), now, table.rules.policy.gate)
        if row[flag] != old[flag]:
            errors += flag_errors(row[flag])
        if not errors:
            return table.rows.unchanged(old)
        verdict = Verdict(BLOCK, "invalid_fields", errors=tuple(errors))
        return self.update(old, Decision(row, table.rows.claimed(old), verdict, now), {})

    def _refuse(self, decision: Decision, *purpose: str) -> None:
        """Audit a block or a hold, and tell the client."""
        table = self.table
        attempt = records.attempt(table, self.writer, decision, *purpose)
        self._audit.add(attempt)
        if self.errand:
            self.errand.decisions.append(decision)
            return
        self._refused[attempt.reason] += 1
        self._refusals += 1
        held = decision.verdict.action is HOLD
        raises = table.layout.table.on_block == "reject" and not held
        if not raises and self._refusals > WARNINGS_IN_A_STATEMENT:
            return
        self._audit.flush()  # a client is told of no block that could still be lost
        message = (
            f"linkgate {'held' if held else 'blocked'} a link in {table.name}: {attempt.reason}"
        )
        hint = records.report(table, decision)["next_step"]
        if raises:
            raise GateError(BLOCKED, message, hint, attempt.report)
        table.db.plpy.warning(message, detail=attempt.report, hint=hint, sqlstate="01L01")

    def _forbid_cascade(self, old: Row, decision: Decision, *purpose: str) -> None:
        """Raises where a foreign key's action made this update. PostgreSQL would take the
        skipped row for changed, and leave it pointing at nothing."""
        table = self.table
        constraint = table.db.scalar(
            "SELECT linkgate._cascading($1::oid, $2) WHERE pg_trigger_depth() > 1",
            table.layout.oid,
            [name for name, value in decision.row.items() if value != old[name]],
        )
        if constraint is None:
            return
        attempt = records.attempt(table, self.writer, decision, *purpose)
        self._audit.add(attempt)
        self._audit.flush()
        raise GateError(
            BLOCKED,
            f"linkgate refused the change that {constraint} cascades into {table.name}: "
            f"{attempt.reason}",
            "The change is a new claim. Settle any hold on the link, and send it again yourself "
            "with the new value, before you remove or rename what it refers to.",
            attempt.report,
        )
