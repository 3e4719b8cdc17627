"""Audits the writes that one statement does not store, and tells its client."""

from collections import Counter

from ..pg.backend import Row
from ..pg.errors import BLOCKED, GateError
from ..pg.json_text import to_json
from ..rules.verdict import HOLD, KEEP
from ..store.audit import Audit
from . import records
from .judge import Judge
from .rows import Decision
from .writer import Writer

WARNINGS_IN_A_STATEMENT = 5


class Refusals:
    def __init__(self, audit: Audit, writer: Writer, collected: list[Decision] | None) -> None:
        """Given `collected`, refusals go there, and neither warn nor raise."""
        self._audit, self._writer, self._collected = audit, writer, collected
        self._reasons: Counter[str] = Counter()
        self._count = 0

    def refuse(self, table: Judge, decision: Decision, *purpose: str) -> None:
        attempt = records.attempt(table, self._writer, decision, *purpose)
        self._audit.add(attempt)
        if self._collected is not None:
            self._collected.append(decision)
            return
        self._reasons[attempt.reason] += 1
        self._count += 1
        action = decision.verdict.action
        # Where the link stays stored, a client has no missing row to trip over.
        raises = table.layout.table.on_block == "reject" and action not in (HOLD, KEEP)
        if not raises and self._count > WARNINGS_IN_A_STATEMENT:
            return
        self._audit.flush()  # a client is told of no block that could still be lost
        did = "held" if action is HOLD else "blocked"
        message = f"linkgate {did} a link in {table.layout.table.name}: {attempt.reason}"
        hint = records.report(table, decision)["next_step"]
        if raises:
            raise GateError(BLOCKED, message, hint, attempt.report)
        table.db.plpy.warning(message, detail=attempt.report, hint=hint, sqlstate="01L01")

    def forbid_cascade(self, table: Judge, old: Row, decision: Decision, *purpose: str) -> None:
        """Raises where a foreign key's action made this update. PostgreSQL would take the
        skipped row for changed, and leave it pointing at nothing."""
        constraint = table.db.scalar(
            "SELECT linkgate._cascading($1::oid, $2) WHERE pg_trigger_depth() > 1",
            table.layout.oid,
            [name for name, value in decision.row.items() if value != old[name]],
        )
        if constraint is None:
            return
        attempt = records.attempt(table, self._writer, decision, *purpose)
        self._audit.add(attempt)
        self._audit.flush()
        raise GateError(
            BLOCKED,
            f"linkgate refused the change that {constraint} cascades into "
            f"{table.layout.table.name}: {attempt.reason}",
            "The change is a new claim. Settle any hold on the link, and send it again yourself "
            "with the new value, before you remove or rename what it refers to.",
            attempt.report,
        )

    def sum_up(self, table: Judge) -> None:
        if self._count > WARNINGS_IN_A_STATEMENT:
            table.db.plpy.warning(
                f"linkgate blocked or held {self._count} links in {table.layout.table.name}",
                detail=to_json(self._reasons),
                hint="linkgate.confidence_audit has each, with its report.",
                sqlstate="01L02",
            )
