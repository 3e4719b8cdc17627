"""Judges a row that was in its table before the gate was."""

from ...gate import items
from ...gate.judge import Judge
from ...gate.rivals import Rivals
from ...gate.rows import LEGACY, Decision
from ...gate.statement import Statement
from ...pg.backend import Row
from ...rules import rivals
from ...rules.verdict import PASS, outranked, retracted
from ...store.marks import KNOWN_FALSE, RETRACTED, Marks


def as_new_link(judge: Judge, marks: Marks, row: Row) -> Decision:
    decision = judge.reappraise(row)
    if not decision.verdict.step:
        return decision
    mark = marks.of(judge.layout.key_of(judge.db, row)) if marks.exist else None
    if mark == RETRACTED:
        return decision._replace(verdict=retracted(decision.verdict))
    if mark == KNOWN_FALSE:
        return decision._replace(known_false=True)
    if judge.layout.has_seats and decision.verdict.action is PASS:
        return _among_rivals(judge, marks, decision)
    return decision


def adopt_row(statement: Statement, old: Row, altered: set[str]) -> Row:
    judge, rows = statement.table, statement.table.rows
    decision = as_new_link(judge, statement.marks, old)
    assert statement.errand
    statement.errand.decisions.append(decision)
    if decision.verdict.action is PASS:
        claim, hold = decision.claim, judge.column["link_hold"]
        first = rows.first_version(claim.score, claim.tier, decision.verdict, "adopted")
        changes = rows.next_version(old, first) | {hold: old[hold]}
        changes |= {judge.column["requires_review"]: True} if decision.known_false else {}
    else:
        as_stored = decision._replace(claim=rows.claim_of(old))
        judge.db.as_owner(lambda: items.legacy(judge, as_stored))
        changes = rows.unchanged(
            old, link_version=1, link_legacy=True, link_stamp=LEGACY, requires_review=True
        )
    return rows.as_stored(old, changes) if altered else changes


def _among_rivals(judge: Judge, marks: Marks, decision: Decision) -> Decision:
    """Rows are adopted in key order, so each is compared with the rows still to come, too."""
    finder, identity = Rivals(judge, marks), judge.layout.identity_of(judge.db, decision.row)
    field = finder.around(identity, exactly=True)
    own = judge.contender(tuple(field.key.values()), field.seats, decision.claim)
    others = list(field.standing)
    for key, row in finder.rows_on(identity).items():
        if key != own.key and not judge.rows.has_verdict(row):
            _, claim, verdict, *_ = judge.reappraise(row)
            if verdict.stands:
                other = judge.contender(key, (), claim)
                others += [] if marks.of(judge.key(other)) else [other]
    ahead = [each for each in others if rivals.precedes(each, own)]
    if not (in_the_way := ahead or [each for each in others if each.stored]):
        return decision
    verdict = outranked(decision.verdict, "outranked" if ahead else "conflict")
    return decision._replace(verdict=verdict, rival=judge.key(rivals.strongest(in_the_way)))
