"""What the gate would answer to claims, one after another. It writes nothing."""

from ..pg.backend import Row
from ..pg.json_text import to_json
from ..rules.verdict import HOLD, PASS
from ..store import stories
from ..store.marks import Marks
from . import items
from .judge import Judge
from .rivals import Rivals
from .rows import Decision


class Rehearsal:
    """It reads the guarded table with the caller's rights, so row-level security applies."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self.rivals = Rivals(judge, Marks(judge.db, judge.layout), rehearsing=True)
        self.rows: dict[str, Row] = {}  # by key, what the earlier claims would have stored

    def foresee(self, decision: Decision) -> Decision:
        """`decision` is the claim's as a new link with no rival."""
        judge, layout, claim = self._judge, self._judge.layout, decision.claim
        if not decision.verdict.step:
            return decision
        alone = decision.verdict
        decision, _, to_review = self.rivals.meet(decision)
        key = layout.key_of(judge.db, decision.row)
        stored = self.rows.get(to_json(key)) or self._stored(layout.key_values(key))
        if to_review:
            keys = (to_json(judge.key(each)) for each in to_review[1:])
            told = stories.read(judge.db, judge.name, keys)
            decision = items.put_second(judge, decision, to_review[0], told) or decision
        if stored and decision.verdict.reason != "retracted":
            history = judge.history(stored, claim)
            verdict = judge.rules.against(alone, history, claim.score)
            decision = decision._replace(verdict=verdict, rival=None)
            if verdict.action is HOLD or verdict.reason == "disagreement":
                story = items.story_of(judge, decision.row)
                decision = items.rejected_before(judge, story, history, decision) or decision
        if decision.verdict.action is PASS:
            columns = judge.rows.vouched(None, claim, decision.verdict, "rehearsed")
            self.rows[to_json(key)] = columns | {judge.column["evidence"]: None}
        elif stored and decision.verdict.action is HOLD:
            held = {judge.column["link_hold"]: 0, judge.column["evidence"]: None}
            self.rows[to_json(key)] = stored | held
        return decision

    def _stored(self, key: list[str]) -> Row | None:
        layout = self._judge.layout
        fields = ["confidence_score", "confidence_tier", "link_hold", "link_stamp"]
        if layout.table.keep == "best":
            fields += [
                "claimed_score",
                "claimed_tier",
                "evidence",
                "match_method",
                "matcher",
                "context",
            ]
        columns = ", ".join(map(layout.field, fields))
        select = f"SELECT {columns} FROM {layout.sql_name} WHERE {layout.match_sql}"
        return next(iter(self._judge.db.query(select, *key)), None)
