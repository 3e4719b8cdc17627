"""One statement's writes to one table, and all that the gate remembers while it runs.

No passing claim is remembered here, as errors and nested writes would lose or invent some. The
table's finish trigger (sql/templates/finish.sql) logs those from the transition table.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import time

from ..pg.backend import Row
from ..rules.claims import Claim, age_errors, flag_errors, unix_seconds
from ..rules.verdict import BLOCK, HOLD, KEEP, PASS, STAGE, Verdict
from ..store import stored_links
from ..store.layout import Key
from ..store.marks import KNOWN_FALSE, Marks
from . import items
from .judge import Judge
from .refusals import Refusals
from .rivals import Rivals
from .rows import Decision
from .updates import Updates
from .writer import Writer


@dataclass
class Errand:
    """A statement that linkgate runs itself. This lives in Python, where SQL cannot forge one."""

    decide: "Callable[[Statement, Row | None, Row], Row | None] | None" = None  # in place of judge
    removals: set[str] = field(default_factory=set)  # the keys of links that it may delete
    decisions: list[Decision] = field(default_factory=list)  # in place of warnings and errors
    places: set[str] = field(default_factory=set)  # of those links' rows, if it knows them
    inserts: Iterable[Key] = ()  # the identities of links that it will send, if it knows them


class Statement:
    """Its methods return the columns to change, or None to drop the row."""

    def __init__(
        self,
        table: Judge,
        operation: str,
        depth: int,
        writer: Writer,
        marks: Marks,
        refusals: Refusals,
        errand: Errand | None,
        outer: "Statement | None",
    ) -> None:
        self.table, self.depth, self.writer, self.errand = table, depth, writer, errand
        self.marks, self._refusals = marks, refusals
        self.rivals: Rivals = Rivals(table, marks, outer=outer.rivals if outer else None)
        if errand and errand.inserts and operation == "INSERT":
            self.rivals.expect(errand.inserts)
        # An UPDATE is handed new rows only for an INSERT that began before it, in the same query.
        self._of_inserts: Rivals = self.rivals
        if outer and outer.depth == depth and operation == "UPDATE":
            self._of_inserts = outer._of_inserts
        self._has_others = table.layout.has_seats or marks.exist
        self._updates = Updates(beside_an_update=operation == "INSERT")
        self._to_flag: set[str] = set()

    def judge(self, old: Row | None, row: Row) -> Row | None:
        """The way of one row. `old` is None for an INSERT."""
        table, now, errand = self.table, time(), self.errand

        # Read the claim.
        if old is None:
            self._updates.last_insert = None
            claim, weighing = table.rows.claim_of(row), None
        elif found := self._updates.read(table, old, row, errand.decisions if errand else []):
            row, claim, weighing = found
        else:
            return self._without_claim(old, row, now)
        weighing = weighing or table.rules.weighers.of(claim.matcher).weigh(claim.evidence, now)

        # Look up the link's history, and judge.
        stored = None if old is None else table.history(old, claim)
        verdict, columns = table.verdict(row, claim, weighing, stored, now, self.writer)
        decision = None
        if self._has_others and verdict.step and not (stored and stored.tier):
            decision, changes = self._among_others(old, Decision(row, claim, verdict, now))
            row, verdict = decision.row, decision.verdict
            columns = columns | changes if changes else columns

        # Act. The finish trigger logs what is stored; a refusal is logged here.
        if old is not None:
            if verdict.action is PASS and not errand:
                return self._renewed(old, row, claim, verdict, columns)
            return self.update(old, decision or Decision(row, claim, verdict, now), columns)
        if verdict.action is STAGE and table.layout.has_link(table.db, row):
            # A dropped row would never reach its upsert's update, which must hold the stored link.
            # With no stamp, it fails the statement if it is stored instead.
            columns = {**columns, table.column["link_stamp"]: None}
        elif verdict.action is not PASS:
            self._refusals.refuse(table, decision or Decision(row, claim, verdict, now))
            return None
        self._updates.last_insert = (row, claim, weighing, verdict)
        if errand:
            errand.decisions.append(decision or Decision(row, claim, verdict, now))
        return columns

    def _among_others(self, old: Row | None, decision: Decision) -> tuple[Decision, Row]:
        """For a link that is not published: what people have said of it, and its rivals."""
        table = self.table
        rivals = self._of_inserts if old is None else self.rivals
        decision, changes, to_review = rivals.meet(decision, has_row=old is not None)
        if old is not None and decision.rival:  # its row failed adoption, or is not adopted yet
            decision = decision._replace(verdict=decision.verdict._replace(action=HOLD))
        elif to_review:
            decision, key = table.db.as_owner(lambda: items.challenge(table, decision, to_review))
            self._to_flag.update(filter(None, [key]))
        return decision, changes

    def update(self, old: Row, decision: Decision, columns: Row, *purpose: str) -> Row | None:
        """Act on the verdict for a stored link. `columns` would store it."""
        table, rows, column = self.table, self.table.rows, self.table.column
        row, claim, verdict = decision[:3]
        if verdict.action is PASS:
            if self.errand:
                mark = self.marks.exist and self.marks.of(table.layout.key_of(table.db, old))
                self.errand.decisions.append(
                    decision._replace(known_false=True) if mark == KNOWN_FALSE else decision
                )
            return self._renewed(old, row, claim, verdict, columns)

        self._refusals.forbid_cascade(table, old, decision, *purpose)
        if verdict.action is HOLD or verdict.reason == "disagreement":
            decision = table.db.as_owner(lambda: items.propose(table, old, decision, not purpose))
        self._refusals.refuse(table, decision, *purpose)
        if decision.verdict.action is BLOCK:
            return None
        changes: Row = {column["requires_review"]: True} if decision.item else {}
        if decision.verdict.action is not KEEP:
            changes[column["link_hold"]] = decision.item
        return rows.as_stored(old, changes)

    def _renewed(self, old: Row, row: Row, claim: Claim, verdict: Verdict, columns: Row) -> Row:
        """Stores a passing claim as the link's next version, unless it is no news."""
        table, rows, reviewed = self.table, self.table.rows, self.table.column["last_reviewed"]
        repeats = rows.repeats(old, claim, verdict) and not (
            old[table.column["requires_review"]]  # claiming a withdrawn link again is news
            and claim.matcher in items.story_of(table, row).withdrawn
        )
        changes = rows.unchanged(old) if repeats else rows.next_version(old, columns)
        changes[reviewed] = row[reviewed]
        return changes

    def finish(self) -> None:
        """Needs the owner's rights."""
        self.rivals.write()
        if self._to_flag:  # not sooner, as the statement itself might yet have come to those rows
            stored_links.flag(self.table.db, self.table.layout, self._to_flag)
        self._refusals.sum_up(self.table)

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
