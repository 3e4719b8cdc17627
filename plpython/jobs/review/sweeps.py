"""Puts stored rows through the gate, a batch to a call: to adopt them, or to rescore them."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ...gate import items, records
from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rows import LEGACY, Decision
from ...gate.statement import Errand, Statement
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError
from ...pg.json_text import to_json
from ...rules.verdict import BLOCK, HOLD, PASS, Verdict
from ...store import lineage, policies, review_items, stored_links, stories
from ...store.marks import Marks
from ...store.pages import KEY, PLACE, PLACE_SQL, TID, Pages
from ...store.review_items import Queued
from . import links
from .adoption import adopt_row, as_new_link

_DUE = "due"  # written to the stamp of a row that is to be judged again, and never stored
_LARGEST_BATCH = 100_000
_CHOSEN = f"ctid = ANY ((SELECT $1)::pg_catalog.tid[]) AND {PLACE_SQL} = ANY ($2)"
_JudgeRow = Callable[[Statement, Row, set[str]], Row | None]


class _Dropped(Exception):
    pass


def adopt(
    gate: Gate,
    table: str | None,
    after: str | None,
    size: str | None,
    dry_run: str | None,
    keys: str | None,
) -> dict[str, Any]:
    db, judge = gate.db, gate.judge_of(table)
    pages = Pages(db, judge.layout, f"{judge.layout.field('link_stamp')} IS NULL", None)
    batch = _Batch(gate, judge, pages, after, size, keys)
    if dry_run == "false":
        batch.store(adopt_row, batch.lock(batch.rows), _adoption)
        return batch.result()

    marks = Marks(db, judge.layout)
    for decision in (as_new_link(judge, marks, row) for row in batch.rows):
        batch.count(_adoption(judge, decision), decision)
    return batch.result()


def finish_adoption(gate: Gate, table: str | None) -> bool:
    db, layout = gate.db, gate.judge_of(table).layout
    left = f"SELECT FROM {layout.sql_name} WHERE {layout.field('link_stamp')} IS NULL LIMIT 1"
    if layout.as_owner(db, lambda: len(db.query_once(left))):
        return False
    policies.lock(db)
    awaited = db.scalar(
        "SELECT body ->> 'has_rows' = 'true' FROM linkgate.lineage"
        " WHERE kind = 'guard' AND link_table = $1 AND body ->> 'action' IN ('guard', 'adopted')"
        " ORDER BY id DESC LIMIT 1",
        layout.name,
    )
    if awaited:
        policies.advance_epoch(db, lineage.append(db, "guard", {"action": "adopted"}, layout.name))
    return True


def rescore(
    gate: Gate,
    table: str | None,
    matcher: str | None,
    after: str | None,
    size: str | None,
    dry_run: str | None,
    keys: str | None,
) -> dict[str, Any]:
    """Judges first and writes only what would change, so a second run touches no row."""
    db, judge = gate.db, gate.judge_of(table)
    field = judge.layout.field
    condition = (
        f"{field('link_stamp')}::text <> '{LEGACY}'"
        f" AND ($1 IS NULL OR pg_catalog.concat({field('matcher')}) = $1)"
    )
    batch = _Batch(gate, judge, Pages(db, judge.layout, condition, matcher), after, size, keys)
    moved = []
    for decision in map(judge.reappraise, batch.rows):
        history = judge.rows.history(decision.row)
        decision = decision._replace(verdict=judge.rules.against(decision.verdict, history))
        if history.confirmed:
            batch.count(("skipped", "confirmed"), decision)
        elif history.held:
            batch.count(("skipped", "pending_review"), decision)
        elif decision.verdict.action == BLOCK:
            batch.count(("skipped", str(decision.verdict.reason)), decision)
        elif _stands(judge, decision.row, decision.verdict):
            batch.count(("unchanged", ""), decision)
        else:
            moved.append(decision)
    rejected = _rejected(db, judge, [each for each in moved if each.verdict.action == HOLD])
    due = []
    for decision in moved:
        if decision.row[KEY] in rejected:
            batch.count(("skipped", "rejected"), decision)
        elif dry_run == "false":
            due.append(decision)
        else:
            batch.count(_rescoring(judge, decision), decision)
    locked = {row[PLACE] for row in batch.lock([each.row for each in due])}
    due = list({each.row[PLACE]: each for each in due if each.row[PLACE] in locked}.values())
    if _hold(gate, judge, batch, [each for each in due if each.verdict.action is HOLD]):
        due = [each for each in due if each.verdict.action is not HOLD]
    batch.store(_rescore_row, [each.row for each in due], _rescoring)
    return batch.result()


def _hold(gate: Gate, judge: Judge, batch: "_Batch", holds: list[Decision]) -> bool:
    """All in one set, or none if the table's own triggers keep a row from the gate."""
    if not holds:
        return True
    db, layout = gate.db, judge.layout
    keys = [to_json(layout.key_of(db, each.row)) for each in holds]
    found, queued, whole = links.read(judge, keys), [], []
    for decision, (key, row, story, _) in zip(holds, found.values(), strict=True):
        assert row
        whole.append(decision._replace(row=row))
        members, claim = items.proposal(judge, row, whole[-1], story)
        queued.append(Queued(key, found[key].item, members, (claim,)))

    def mark(_: Statement, old: Row, altered: set[str]) -> Row:
        item = opened.pop(to_json(layout.key_of(db, old)))
        changes = judge.rows.unchanged(old, requires_review=True, link_hold=item)
        return judge.rows.as_stored(old, changes) if altered else changes

    try:
        with db.plpy.subtransaction():
            opened = dict(zip(keys, review_items.enqueue_all(db, judge.name, queued), strict=True))
            gate.audit.add_transactional(
                *(
                    records.attempt(
                        judge, gate.writer, each._replace(item=opened[key]), "rescored", key=key
                    )
                    for key, each in zip(keys, whole, strict=True)
                )
            )
            batch.touch(mark, [each.row for each in holds])
            if opened:
                raise _Dropped
    except _Dropped:
        return False
    for decision in holds:
        batch.count(_rescoring(judge, decision), decision)
    return True


def _rescore_row(statement: Statement, old: Row, altered: set[str]) -> Row | None:
    """The table's own triggers may set its other columns."""
    judge, rows = statement.table, statement.table.rows
    decision = judge.appraise(old, rows.claimed(old), stored=rows.history(old))
    claim, verdict = decision.claim, decision.verdict
    passes = verdict.action is PASS
    first = rows.first_version(claim.score, claim.tier, verdict, "rescored") if passes else {}
    changes = statement.update(old, decision, first, "rescored")
    if changes and passes and altered & {*judge.column.values(), *judge.layout.table.identity}:
        return rows.as_stored(old, changes)
    return changes


def _adoption(judge: Judge, decision: Decision) -> tuple[str, str]:
    verdict = decision.verdict
    if verdict.action != PASS:
        return "legacy", str(verdict.reason)
    stored = judge.rows.claim_of(decision.row)
    return "passed", "" if (verdict.score, verdict.tier) == stored[:2] else "recalibrated"


def _rescoring(judge: Judge, decision: Decision) -> tuple[str, str]:
    verdict, stored = decision.verdict, judge.rows.claim_of(decision.row)
    if verdict.action != PASS:
        return "held", str(verdict.reason)
    if verdict.score != stored.score:
        return "changed", "raised" if verdict.score > stored.score else "lowered"
    return "changed", "tier" if verdict.tier != stored.tier else "evidence_level"


def _stands(judge: Judge, row: Row, verdict: Verdict) -> bool:
    """Whether the row has this verdict already. A reviewer may have overruled its weak evidence."""
    stored = (*judge.rows.claim_of(row)[:2], row[judge.column["evidence_level"]])
    if (verdict.score, verdict.tier, verdict.level) != stored:
        return False
    return verdict.action is PASS or judge.rows.purpose(row) in ("approved", "promoted")


def _rejected(db: Backend, judge: Judge, holds: list[Decision]) -> set[str]:
    told = stories.read(db, judge.name, (each.row[KEY] for each in holds))
    version = judge.column["link_version"]
    return {
        row[KEY]
        for row, _, verdict, *_ in holds
        if told[row[KEY]].rejected_rescoring(row[version], verdict, judge.policy_version)
    }


def _places(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    return [row[TID] for row in rows], [row[PLACE] for row in rows]


class _Batch:
    def __init__(
        self,
        gate: Gate,
        judge: Judge,
        pages: Pages,
        after: str | None,
        size: str | None,
        keys: str | None,
    ) -> None:
        limit = int(size or 0)
        if not 1 <= limit <= _LARGEST_BATCH:
            raise GateError(
                BAD_ARGUMENT, "batch_size is out of range", f"Give 1 to {_LARGEST_BATCH}."
            )
        self._gate, self._db, self._judge = gate, gate.db, judge
        self.rows = pages.with_keys(keys) if keys else pages.after(after, limit)
        self._next = self.rows[-1][KEY] if len(self.rows) == limit and not keys else None
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], Decision] = {}
        self._busy: list[str] = []

    def count(self, outcome: tuple[str, str], decision: Decision) -> None:
        self._counts[outcome] += 1
        self._examples.setdefault(outcome, decision)

    def lock(self, rows: Sequence[Row]) -> list[Row]:
        """Those that are as they were read. It waits for none, so it is in no deadlock."""
        if not rows:
            return []
        db, layout = self._db, self._judge.layout
        lock = (
            f"SELECT {PLACE_SQL} FROM {layout.sql_name} WHERE {_CHOSEN}"
            " FOR NO KEY UPDATE SKIP LOCKED"
        )
        found = layout.as_owner(db, lambda: db.query_once(lock, *_places(rows)))
        locked = {row["concat"] for row in found}
        self._busy = [row[KEY] for row in rows if row[PLACE] not in locked]
        return [row for row in rows if row[PLACE] in locked]

    def store(
        self,
        judge_row: _JudgeRow,
        rows: Sequence[Row],
        outcome: Callable[[Judge, Decision], tuple[str, str]],
    ) -> None:
        decisions = self.touch(judge_row, rows) if rows else []
        for decision in decisions:
            self.count(outcome(self._judge, decision), decision)
        if len(decisions) < len(rows):
            self._counts["skipped", "dropped_by_trigger"] = len(rows) - len(decisions)

    def touch(self, judge_row: _JudgeRow, rows: Sequence[Row]) -> list[Decision]:
        """Send these locked rows through the table's triggers."""
        db, judge, layout = self._db, self._judge, self._judge.layout
        update = (
            f"UPDATE {layout.sql_name} SET {layout.field('link_stamp')} = '{_DUE}' WHERE {_CHOSEN}"
        )

        def decide(statement: Statement, old: Row | None, row: Row) -> Row | None:
            """Judges the row as stored, whatever the table's own triggers have altered."""
            stamp = judge.column["link_stamp"]
            if old is None or row[stamp] != _DUE:
                return statement.judge(old, row)
            altered = {name for name in row if row[name] != old[name]} - {stamp}
            return judge_row(statement, {name: old[name] for name in row}, altered)

        decisions: list[Decision] = []
        with self._gate.running(judge.name, Errand(decide, decisions=decisions)):
            stored_links.as_table_owner(db, layout, lambda: db.query_once(update, *_places(rows)))
        return decisions

    def result(self) -> dict[str, Any]:
        return {
            "next": self._next and json.loads(self._next),
            "busy": list(map(json.loads, self._busy)),
            "counts": [
                {
                    "outcome": outcome,
                    "detail": detail or None,
                    "links": links,
                    "example": self._example(self._examples.get((outcome, detail))),
                }
                for (outcome, detail), links in self._counts.items()
            ],
        }

    def _example(self, decision: Decision | None) -> dict[str, Any] | None:
        if decision is None:
            return None
        db, judge, verdict = self._db, self._judge, decision.verdict
        stored = judge.rows.claim_of(decision.row)
        return {
            "key": judge.layout.key_of(db, decision.row),
            "stored_score": stored.score,
            "stored_tier": stored.tier,
            "score": verdict.score,
            "tier": verdict.tier,
            "errors": list(verdict.errors),
        }
