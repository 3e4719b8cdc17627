"""Finds the raw claim in an UPDATE, so that no factor is applied to a score twice."""

from ..pg.backend import Row
from ..pg.errors import SHEDS_HISTORY, UNCLEAR_WRITE, GateError
from ..rules.claims import Claim, same_claim
from ..rules.evidence import Weighing
from ..rules.verdict import Verdict
from .judge import Judge
from .rows import Decision

# An inserted row, as it was written and judged.
Insert = tuple[Row, Claim, Weighing, Verdict]


class Updates:
    """An upsert's BEFORE UPDATE directly follows its BEFORE INSERT, but sees calibrated values.

    Nothing else tells a trigger that the two belong together. Good for one statement.
    """

    def __init__(self, beside_an_update: bool) -> None:
        """An upsert's own UPDATE begins after its INSERT, so an earlier one is another's."""
        self.last_insert: Insert | None = None
        self._beside_an_update = beside_an_update

    def read(
        self, judge: Judge, old: Row, row: Row, decisions: list[Decision]
    ) -> tuple[Row, Claim, Weighing | None] | None:
        """The row and raw claim to judge, with their weighing if it is known. None for no claim.

        An upsert's insert is taken off `decisions`, as its update takes that place.
        """
        insert, self.last_insert = self.last_insert, None
        layout = judge.layout
        if not layout.same_link(judge.db, old, row):
            raise GateError(
                SHEDS_HISTORY,
                f"the key of a link in {layout.table.name} cannot change",
                "If a record has a new id, or two are one, a reviewer runs `linkgate rekey`. For "
                "another link, insert it, and have a reviewer retract the old one.",
            )
        if insert is None:
            self._beside_an_update = True
            return _as_plain_update(judge, old, row)
        inserted, raw, weighing, _ = insert
        same_link = layout.same_link(judge.db, inserted, row)
        if same_link and decisions:
            decisions.pop()
        claim = _upserted_claim(judge, old, row, insert)
        if claim is None:
            return _as_plain_update(judge, old, row)
        if self._beside_an_update or not same_link:
            plain = _as_plain_update(judge, old, row)
            # A MERGE goes on to another row once it has stored one. An upsert on another unique
            # key goes on to the row that was in the way.
            if (plain and plain[1] == claim) or (
                not same_link and layout.just_stored(judge.db, inserted)
            ):
                return plain
            action = _conflict_action(judge) if self._beside_an_update else "update"
            if action == "nothing":
                return plain
            if action is None and not (plain is None and judge.rows.claimed(old) == claim):
                raise GateError(
                    UNCLEAR_WRITE,
                    f"this statement both inserts into and updates {layout.table.name}, and the "
                    "gate cannot tell whether the update's score is calibrated already",
                    "Send the INSERT and the UPDATE as two statements, or use one upsert or MERGE.",
                )
        reviewed = judge.column["last_reviewed"]
        if row[reviewed] == old[reviewed]:  # the SET list left it out
            row = {**row, reviewed: inserted[reviewed]}
        return row, claim, weighing if claim is raw else None


def _conflict_action(judge: Judge) -> str | None:
    action: str | None = judge.db.query_own("SELECT linkgate._conflict_action() AS name")[0]["name"]
    return action


def _as_plain_update(judge: Judge, old: Row, row: Row) -> tuple[Row, Claim, None] | None:
    """None where there is no new claim, as when an ORM saves every column."""
    written, stored = judge.rows.claim_of(row), judge.rows.claim_of(old)
    if same_claim(written, stored):
        return None
    if written[:2] == stored[:2]:
        written = _with_pair(judge.rows.claimed(old), written)
    return row, written, None


def _upserted_claim(judge: Judge, old: Row, row: Row, insert: Insert) -> Claim | None:
    """None where the SET list takes no score or tier from the insert, and so is a plain update."""
    _, raw, _, verdict = insert
    written = judge.rows.claim_of(row)
    if written == (verdict.score, verdict.tier, *raw[2:]):
        return raw
    stored = judge.rows.claim_of(old)
    if same_claim(written, stored) and not same_claim(written, _with_pair(written, raw)):
        return None
    if written[:2] in ((verdict.score, verdict.tier), raw[:2]):
        return _with_pair(raw, written)
    if written[:2] == stored[:2]:
        return None
    claimed = judge.rows.claimed(old)
    scores = {stored.score: claimed.score, verdict.score: raw.score}
    tiers = {stored.tier: claimed.tier, verdict.tier: raw.tier}
    return written._replace(
        score=scores.get(written.score, written.score), tier=tiers.get(written.tier, written.tier)
    )


def _with_pair(pair: Claim, rest: Claim) -> Claim:
    return rest._replace(score=pair.score, tier=pair.tier)
