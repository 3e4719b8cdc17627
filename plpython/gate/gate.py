"""The triggers: begin opens a Statement, judge hands it each row, and finish closes it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..pg.backend import Backend, Row
from ..pg.errors import RETRY, GateError
from ..store import fences, lineage
from ..store.audit import Audit
from ..store.layout import name_of
from ..store.marks import MARKS_SQL, Marks
from .epoch import Epoch
from .judge import Judge
from .refusals import Refusals
from .statement import Errand, Statement
from .writer import Writer

# The times are numbers, because their text changes with TimeZone and DateStyle, even mid-statement.
_SESSION_SQL = f"""
    SELECT epoch, audit_role, audit_proven_on, pg_trigger_depth() AS depth, {lineage.WHO_SQL},
           date_part('epoch', now()) AS transaction,
           date_part('epoch', statement_timestamp()) AS message,
           current_setting('transaction_isolation') NOT LIKE 'read%' AS old_snapshot,
           $1 <> '' AND EXISTS (SELECT FROM {MARKS_SQL} WHERE link_table = $1) AS has_marks
    FROM linkgate.settings
"""
_IS_SUBSCRIPTION_SQL = (
    "SELECT EXISTS (SELECT FROM pg_stat_get_subscription(NULL) WHERE pid = pg_backend_pid())"
)
# A statement that fails is never finished, and a function may catch any number of those.
_OPEN_STATEMENTS = 200
# PL/Python interns the keys of TD for each row, which costs less while something holds them.
_TD_KEYS = ("name", "event", "when", "level", "relid", "table_name", "table_schema")


class Gate:
    epoch: Epoch
    writer: Writer

    def __init__(self, db: Backend) -> None:
        self.db = db
        self.audit = Audit(db)
        self._session: Row = {}
        self._reloaded_in: float | None = None  # the transaction that last loaded an epoch
        self._ids_are_fresh = False
        self._is_subscription: bool = db.scalar(_IS_SUBSCRIPTION_SQL)
        # By table, innermost last.
        self._open: dict[str, deque[Statement]] = defaultdict(partial(deque, (), _OPEN_STATEMENTS))
        self._errands: dict[tuple[str, int], Errand] = {}  # by table and trigger depth

    def begin(self, td: dict[str, Any]) -> None:
        if self._is_subscription and self._is_replicating():
            return
        try:
            self._begin(td["args"][0], td["event"])
        except GateError as error:
            raise self.db.raised(error) from None

    def judge(self, td: dict[str, Any]) -> str | None:
        if self._is_subscription and self._is_replicating():
            return None
        statement, old, row = self._statement(td["args"][0]), td["old"], td["new"]
        try:
            if statement.errand and statement.errand.decide:
                changes = statement.errand.decide(statement, old, row)
            else:
                changes = statement.judge(old, row)
        except GateError as error:
            changes = statement.table.rows.raising(error)
        if changes is None:
            return "SKIP"
        # Only what changed: PostgreSQL parses every value given here again from text.
        if old:
            changes = {name: value for name, value in changes.items() if row[name] != value}
        td["new"] = changes
        return "MODIFY"

    def finish(self, table: str) -> tuple[int | None, str, bool, bool]:
        """What the table's finish trigger needs to know. With no time, it has nothing to do."""
        if self._is_subscription and self._is_replicating():
            return None, "", False, False
        statement = self._statement(table)
        try:
            self.audit.flush()
            self._open[table].pop().finish()
        except GateError as error:
            raise self.db.raised(error) from None
        return (
            lineage.now(),
            statement.writer.members,
            self._session["old_snapshot"],
            self._reloaded_in == self._session["transaction"],
        )

    def refresh(self, table: str = "") -> Epoch:
        """Catch up with the session, the policy and the factors. Needs the owner's rights."""
        try:
            session = self.db.query(_SESSION_SQL, table, types=("text",))[0]
        except IndexError:
            raise lineage.corrupt("linkgate.settings is empty, as in a partial restore") from None
        if session["message"] != self._session.get("message"):
            self._open.clear()
        self._session = session
        self.db.forget_owners()
        self.writer = Writer(self.db, lineage.who_from(session))
        before = getattr(self, "epoch", None)
        if before is None or before.id != session["epoch"]:
            self.epoch, self._reloaded_in = Epoch(self.db, before), session["transaction"]
            for name in filter(self.epoch.table, list(self._open)):
                for statement in self._open[name]:
                    statement.table = self.epoch.judge(name)
        mode = self.epoch.policy.gate.audit
        self.audit.settings = (mode, session["audit_proven_on"], session["audit_role"])
        return self.epoch

    def judge_of(self, oid: str | None) -> Judge:
        """For the guarded table that a job was given. Needs the owner's rights."""
        return self.refresh().judge(name_of(self.db, oid))

    @contextmanager
    def running(self, table: str, errand: Errand) -> Iterator[Errand]:
        """Statements that the caller runs on the table, but not its triggers', have this errand."""
        place = (table, self._depth() + 1)
        outer = self._errands.get(place)
        self._errands[place] = errand
        try:
            yield errand
            if not errand.decisions:  # raises if they went to newer code, installed meanwhile
                self.db.as_owner(lambda: None)
        finally:
            if outer is None:
                del self._errands[place]
            else:
                self._errands[place] = outer

    def errand_of(self, table: str) -> Errand | None:
        """Inside one of the table's triggers."""
        return self._errands.get((table, self._depth())) if self._errands else None

    def is_ordered_removal(self, table: str, depth: int, place: str) -> bool:
        errand = self._errands.get((table, depth))
        return errand is not None and place in errand.places and not self.is_writing(table)

    def is_writing(self, table: str) -> bool:
        return bool(self._open[table])

    def _begin(self, table: str, operation: str = "UPDATE") -> None:
        epoch, session = self.refresh(table), self._session
        judge, depth = epoch.judge(table), session["depth"]
        if not self._ids_are_fresh:
            lineage.require_fresh_ids(self.db)
            self._ids_are_fresh = True
        next_policy = fences.policy(epoch.deployed.version + 1)
        if session["old_snapshot"] and fences.is_hidden(self.db, next_policy):
            message = "a new policy was deployed after this transaction began"
            raise GateError(RETRY, message, "Retry it.")
        marks = Marks(self.db, judge.layout, session["has_marks"])
        errand = self._errands.get((table, depth))
        refusals = Refusals(self.audit, self.writer, errand.decisions if errand else None)
        self._drop_deeper(table, depth)
        opened = self._open[table]
        outer = opened[-1] if opened else None
        opened.append(
            Statement(judge, operation, depth, self.writer, marks, refusals, errand, outer)
        )

    def _statement(self, table: str) -> Statement:
        """The one that the running trigger belongs to."""
        opened = self._open[table]
        if len(opened) == 1:
            return opened[0]
        if opened and opened[0].depth != opened[-1].depth:
            self._drop_deeper(table, self._depth())
        if not opened:  # a foreign key's action shares its statement triggers with others
            try:
                self.db.as_owner(partial(self._begin, table))
            except GateError as error:
                raise self.db.raised(error) from None
        return self._open[table][-1]

    def _drop_deeper(self, table: str, depth: int) -> None:
        """Those failed, or were a foreign key's action, which is finished by its cause."""
        opened = self._open[table]
        while opened and opened[-1].depth > depth:
            opened.pop()

    def _depth(self) -> int:
        return int(self.db.scalar("SELECT pg_trigger_depth()"))

    def _is_replicating(self) -> bool:
        """Whether these rows were judged on a publisher."""
        return bool(self.db.scalar("SELECT linkgate._is_replicating()"))
