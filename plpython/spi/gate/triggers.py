"""The three triggers: begin finds the policy, judge decides each row, finish writes the lineage."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import fences, lineage
from ..backend import Backend, to_json
from ..errors import RETRY, GateError
from .activity import Activity, Decision, Ticket
from .audit import Audit
from .judge import Judge
from .state import State

# The times are numbers, because their text changes with TimeZone and DateStyle, even mid-statement.
_BEGIN_SQL = f"""
    SELECT epoch, audit_role, audit_proven_on, pg_trigger_depth() AS depth, {lineage.WHO_SQL},
           date_part('epoch', now()) AS transaction,
           date_part('epoch', statement_timestamp()) AS statement,
           current_setting('transaction_isolation') AS isolation,
           EXISTS (SELECT FROM linkgate.retractions WHERE link_table = $1) AS has_retractions
    FROM linkgate.settings
"""
_IS_SUBSCRIPTION_SQL = (
    "SELECT EXISTS (SELECT FROM pg_stat_get_subscription(NULL) WHERE pid = pg_backend_pid())"
)


class Gate:
    def __init__(self, db: Backend) -> None:
        self._db = db
        self._state: State | None = None
        self._transaction = self._statement = 0.0
        self._judges: dict[str, Judge] = {}
        self._nested = self._ids_are_fresh = False
        self._is_subscription: bool = db.scalar(_IS_SUBSCRIPTION_SQL)
        self.audit = Audit(db)
        self.who: dict[str, str] = {}
        self.who_json = ""  # the same, as members to put in an event's body
        self.old_snapshot = False
        self.reloaded = False  # in this transaction
        self.activity: defaultdict[str, Activity] = defaultdict(Activity)
        self.tickets: dict[tuple[str, str | None], Ticket] = {}
        self.collectors: dict[tuple[str, int], list[Decision]] = {}

    def refresh(self, table: str = "") -> State:
        """Catch up with the policy and factors. Needs the owner's rights."""
        try:
            row = self._db.query(_BEGIN_SQL, table, types=("text",))[0]
        except IndexError:
            raise lineage.corrupt("linkgate.settings is empty, as in a partial restore") from None
        if row["transaction"] != self._transaction:
            self._transaction, self.reloaded = row["transaction"], False
            self.activity.clear()
        elif row["statement"] != self._statement:
            for activity in self.activity.values():
                activity.start_statement()
        self._statement = row["statement"]
        who = lineage.who_from(row)
        if who != self.who:
            self.who, self.who_json = who, to_json(who)[1:-1]
        self.old_snapshot = not row["isolation"].startswith("read")
        if self._state is None or self._state.epoch != row["epoch"]:
            self._state = State(self._db, self, self._state)
            self._judges, self.reloaded = self._state.judges, True
        mode = self._state.deployed.policy.gate.audit
        self.audit.settings = (mode, row["audit_proven_on"], row["audit_role"])
        if table:
            self._nested = row["depth"] > 1
            activity = self.activity[table]
            activity.has_retractions = row["has_retractions"]
            activity.allowed.clear()
            activity.frames[row["depth"]].enter()
        return self._state

    def depth(self) -> int:
        """Inside a trigger. Asks the server only where some trigger has written a guarded table."""
        return int(self._db.scalar("SELECT pg_trigger_depth()")) if self._nested else 1

    def begin(self, td: dict[str, Any]) -> None:
        if self._is_subscription and self._is_replicating():
            return
        name = td["args"][0]
        try:
            state = self.refresh(name)
            state.table(name).retractions.forget()
            if not self._ids_are_fresh:
                lineage.require_fresh_ids(self._db)
                self._ids_are_fresh = True
            if self.old_snapshot and fences.is_hidden(
                self._db, fences.policy(state.deployed.version + 1)
            ):
                message = "a new policy was deployed after this transaction began"
                raise GateError(RETRY, message, "Retry it.")
        except GateError as error:
            raise self._db.raised(error) from None

    def judge(self, td: dict[str, Any]) -> str | None:
        if self._is_subscription and self._is_replicating():
            return None
        name = td["args"][0]
        judge, activity = self._judges.get(name) or self._began(name), self.activity[name]
        activity.rows += 1
        frame = activity.frames[self.depth()]
        old, row = td["old"], td["new"]
        try:
            if old is None:
                changes = judge.insert(row, activity, frame)
            elif changes := judge.update(old, row, activity, frame):
                changes = {name: value for name, value in changes.items() if row[name] != value}
        except GateError as error:
            changes = judge.rows.raising(error)
        if changes is None:
            return "SKIP"
        # Only what changed: PostgreSQL parses every value given here again from text.
        td["new"] = changes
        return "MODIFY"

    def finish(self, name: str, operation: str) -> list[str]:
        """The work for the table's finish trigger."""
        if self._is_subscription and self._is_replicating():
            return []
        judge, activity = self._judges.get(name) or self._began(name), self.activity[name]
        try:
            self.audit.flush()
        except GateError as error:
            raise self._db.raised(error) from None
        frame = activity.frames[self.depth()]
        frame.leave()
        judge.refusals.sum_up(frame)
        steps = judge.applications.steps(operation, activity, self.old_snapshot, self.reloaded)
        return [str(lineage.now()), self.who_json, *steps]

    def _is_replicating(self) -> bool:
        """Whether these rows were judged on a publisher."""
        return bool(self._db.scalar("SELECT linkgate._is_replicating()"))

    def _began(self, table: str) -> Judge:
        if self._state is None:
            hint = "Retry. If it happens again, run `linkgate status`."
            raise self._db.raised(GateError(RETRY, "the statement trigger did not run", hint))
        return self._state.table(table)

    @contextmanager
    def ticket(self, table: str, key: str | None, ticket: Ticket) -> Iterator[None]:
        """Good once for the link with that key, or with None for every row that is stamped DUE."""
        self.tickets[table, key] = ticket
        try:
            yield
        finally:
            self.tickets.pop((table, key), None)

    @contextmanager
    def collecting(self, table: str) -> Iterator[list[Decision]]:
        """Gathers the decisions of statements run inside, which then neither warn nor raise."""
        place = (table, int(self._db.scalar("SELECT pg_trigger_depth()")) + 1)
        outer = self.collectors.get(place)
        decisions = self.collectors[place] = []
        try:
            yield decisions
            if not decisions:  # raises if they went to newer code, installed while we waited
                self._db.as_owner(lambda: None)
        finally:
            if outer is None:
                del self.collectors[place]
            else:
                self.collectors[place] = outer
