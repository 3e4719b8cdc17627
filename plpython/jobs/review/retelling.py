"""Repeats a link's events under another key, so that whatever reads that key finds its history.

A copy has `moved`, the id of the event that it repeats. It keeps that event's verdict and stamp, so
no factor is applied again. A copied outcome supersedes its original and enters no calibration.
"""

import json
from collections.abc import Callable
from itertools import starmap
from typing import Any, NamedTuple

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Row
from ...pg.json_text import json_member, json_members, json_object, row_members, to_json
from ...rules.claims import CLAIMED_FIELDS
from ...rules.lineage.events import audit_digest
from ...rules.stories import Told
from ...store import lineage
from ...store.audit import Attempt
from ...store.layout import Key
from .links import Link

OUTCOME_KINDS = ("outcome", "finding")
_IDS_AT_ONCE = 64
_CLAIM_AND_VERDICT = (
    *("matcher", "context", "method", "claimed_score", "claimed_tier", "evidence"),
    *("score", "tier", "level", "stamp"),
)
_CITING = ("item", "proposal_event")
# As text, because evidence and stamps must stay as they were written.
_MEMBERS_SQL = """
    SELECT id, member.key, member.value::text AS value
    FROM unnest($1) AS wanted (event),
         LATERAL (SELECT id, body FROM linkgate.lineage WHERE id = event OFFSET 0) AS found,
         json_each(body) AS member"""
_APPEND_SQL = "WITH {} SELECT count(*) FROM appended".format(
    lineage.append_sql(
        "SELECT id, $1, kind, $2, key::jsonb, body"
        " FROM unnest($3, $4, $5, $6) AS given (id, kind, key, body)"
    )
)


class _Draft(NamedTuple):
    kind: str
    key: str
    source: Told | None
    members: dict[str, Any]  # in place of the source's. None takes one out
    proposed: Told | None = None  # the event whose claim is its proposal


class Retelling:
    """Gathers events, and appends them in order, those with an audit row last."""

    def __init__(self, gate: Gate, judge: Judge, moved: Callable[[Key], Key]) -> None:
        self._gate, self._judge, self._moved = gate, judge, moved
        self.copies: dict[int, int] = {}  # by the id of each original
        self._ids = lineage.new_ids(judge.db, _IDS_AT_ONCE)
        self._events: dict[int, _Draft] = {}
        self._claims: list[tuple[_Draft, Row]] = []
        self._texts: dict[int, dict[str, str]] = {}  # of each original's members

    def add(self, kind: str, key: str, **members: Any) -> int:
        """An event of the rekey's own."""
        self._events[id := next(self._ids)] = _Draft(kind, key, None, members)
        return id

    def propose(self, told: Told, key: str, reviewed: str, **members: Any) -> int:
        """A queue event that offers the claim of `told`, last reviewed at that time."""
        members["proposal"] = {"last_reviewed": reviewed, "columns": {}}
        self._events[id := next(self._ids)] = _Draft("queue", key, None, members, told)
        return id

    def repeat(self, told: Told, key: str, **members: Any) -> int:
        members = self._following(told) | members
        self._events[id := next(self._ids)] = _Draft(told.kind, key, told, members)
        self.copies[told.id] = id
        return id

    def repeat_claim(self, told: Told, key: str, row: Row, kind: str, **members: Any) -> None:
        """`row` has the columns that came with it."""
        members = {"reason": told.body.get("reason"), **self._following(told), **members}
        self._claims.append((_Draft(kind, key, told, members | {"version": None}), row))

    def history(
        self, old: Link, new: Link, kinds: tuple[str, ...], version: Told | None = None
    ) -> None:
        """The events of these kinds. `version` is the one that stored the row, if that moves."""
        for told in old.story.since_rekey:
            if told is version:
                self.repeat(told, new.key)
            elif told.kind not in kinds:
                continue
            elif told.kind == "outcome":
                self._outcome(told, old, new)
            elif told.kind == "removal":
                self.repeat(told, new.key, version=None)  # it removes no row under this key
            elif told.kind == "queue":
                if told.id > old.story.guard_event:
                    self.repeat(told, new.key)
            elif told.kind != "withdrawal" or told.body.get("matcher") not in new.story.claims:
                self.repeat(told, new.key)
        # The later of the two links' outcomes has the last word.
        moving = [each for each in old.story.since_rekey if each.kind in OUTCOME_KINDS]
        there = [each for each in new.story.events if each.kind in OUTCOME_KINDS]
        if moving and there and there[-1].id > moving[-1].id:
            self._finding(there[-1], new.key)

    def claims(
        self, old: Link, new: Link, row: Row, but: Told | None = None, to_db1: bool = False
    ) -> None:
        """Each matcher's latest, unless that matcher has spoken of the new key since."""
        staged, standing = old.story.staged, old.story.standing_claims()
        matchers = {each.body.get("matcher") for each in standing}
        if to_db1 and staged and staged not in standing and staged.body.get("matcher") in matchers:
            standing.append(staged)  # a reviewer's step put it there
        for told in sorted(standing):
            there = new.story.claims.get(told.body.get("matcher"))
            if told is but or (there and (new.row or there.id > told.id)):
                continue
            if told.kind in ("block", "hold") or (to_db1 and told is staged):
                self.repeat_claim(told, new.key, row, told.kind)
            else:
                self.repeat_claim(told, new.key, row, "block", reason="rekeyed")

    def write(self) -> None:
        db, drafts = self._judge.db, [*self._events.values(), *(each for each, _ in self._claims)]
        sources = [told.id for each in drafts if (told := each.source or each.proposed)]
        for row in db.query(_MEMBERS_SQL, sources, types=["int8[]"]):
            self._texts.setdefault(row["id"], {})[row["key"]] = row["value"]
        rows = [(id, each.kind, each.key, self._body(each)) for id, each in self._events.items()]
        db.query(_APPEND_SQL, lineage.now(), self._judge.name, *map(list, zip(*rows, strict=True)))
        self._gate.audit.add_transactional(*starmap(self._attempt, self._claims))

    def _outcome(self, told: Told, old: Link, new: Link) -> None:
        matcher, first = told.body.get("matcher"), told.body.get("corrects", told.id)
        if old.story.pairs[matcher].id != told.id:
            return
        there = new.story.pairs.get(matcher)
        if there is None or there.body.get("corrects", there.id) == first:
            self.repeat(told, new.key, supersedes=told.id, corrects=first)
        else:  # a matcher has one pair on a link
            self._finding(told, new.key)

    def _finding(self, told: Told, key: str) -> None:
        said = {name: told.body.get(name) for name in ("outcome", "word")}
        self.add("finding", key, **said, moved=told.id)

    def _body(self, draft: _Draft, **more: Any) -> str:
        given = draft.members | more
        texts = {name: to_json(value) for name, value in given.items() if value is not None}
        if draft.source:
            texts = {
                n: t for n, t in self._texts[draft.source.id].items() if n not in given
            } | texts
        if draft.proposed:
            claim = self._texts[draft.proposed.id].items()
            said = (json_member(name, text) for name, text in claim if name in _CLAIM_AND_VERDICT)
            texts["proposal"] = json_object(*said, json_members(given["proposal"]))
        who = [] if draft.source else [self._gate.writer.members]
        return json_object(*starmap(json_member, texts.items()), *who)

    def _attempt(self, draft: _Draft, row: Row) -> Attempt:
        assert draft.source
        judge, said, claim = self._judge, draft.source.body, draft.source.claim
        column, reason = judge.column, draft.members["reason"]
        report = to_json(
            {
                "status": "BLOCKED",
                "reason": reason,
                **{name: said[name] for name in ("claimed_score", "score", "tier")},
                "table": judge.layout.table.name,
                "key": json.loads(draft.key),
                "moved": draft.source.id,
            }
        )
        values = row | dict(zip(map(column.__getitem__, CLAIMED_FIELDS), claim, strict=True))
        values[column["requires_review"]] = False
        evidence = json_member(column["evidence"], values.pop(column["evidence"]))
        attempted = json_object(row_members(values), evidence)
        return Attempt(
            *(str(lineage.now()), draft.kind, judge.name, draft.key),
            self._body(draft, audit=audit_digest(report, attempted)),
            *(str(claim.score), reason, to_json(said["role"]), str(said["stamp"][1])),
            *(report, attempted),
        )

    def _following(self, told: Told) -> dict[str, Any]:
        """The members that name other events or links, as those are now."""
        body, moved = told.body, self._moved
        members: dict[str, Any] = {"moved": told.id, "run": None, "erased_by": None}
        members |= {name: self.copies.get(body[name]) for name in _CITING if name in body}
        members |= {
            n: list(map(moved, body[n])) for n in ("preferred_to", "displaced") if n in body
        }
        if "rivals" in body:
            members["rivals"] = [each | {"key": moved(each["key"])} for each in body["rivals"]]
        if body.get("rival"):
            members["rival"] = moved(body["rival"])
        if "columns" in body:
            members["columns"] = moved(body["columns"])
        return members
