"""Finds the claims that would only undo each other, when several matchers' are sent again."""

from collections.abc import Collection

from ...gate.judge import Judge
from ...gate.writer import Writer
from ...pg.backend import Row
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.claims import same_claim
from ...store import stories


def changes_nothing(judge: Judge, writer: Writer, row: Row, beside: Collection[str | None]) -> bool:
    """Whether its matcher has made this claim already, and it has met those of `beside`.

    The claim that the row holds is judged again, as any is, unless another's is held against it.
    """
    claim, flag = judge.rows.claim_of(row), judge.column["requires_review"]
    if not judge.appraise(row, claim, writer).verdict.step or not (stored := _stored(judge, row)):
        return False
    holder = stored[judge.column["matcher"]]
    if holder == claim.matcher:
        has_met = stored[judge.column["link_hold"]] is not None
    else:
        has_met = holder in beside
    if not has_met or (row[flag] and not stored[flag]):
        return False
    story = stories.of(judge.db, judge.name, to_json(judge.layout.key_of(judge.db, stored)))
    return any(same_claim(claim, each.claim) for each in story.standing_claims())


def _stored(judge: Judge, row: Row) -> Row | None:
    """With the caller's rights, so that a row which is hidden from it stays unknown."""
    layout = judge.layout
    key = layout.key_of(judge.db, row)
    names = ", ".join(map(layout.field, ("matcher", "link_hold", "requires_review")))
    select = f"SELECT {names} FROM {layout.sql_name} WHERE {layout.match_sql}"
    for found in judge.db.query(select, *layout.key_values(key)):
        return row | found
    if layout.table.symmetric:
        for found in judge.db.query(select, *layout.key_values(rivals.turned(layout.table, key))):
            return row | rivals.turned(layout.table, row) | found
    return None
