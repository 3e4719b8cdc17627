"""Puts links under their new keys, and settles what they meet there."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ...gate import items
from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rivals import Rivals, waiting_claim
from ...gate.rows import Decision
from ...gate.statement import Errand, Statement
from ...pg.backend import Row
from ...pg.errors import GateError
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.policy import GATE_FIELDS
from ...rules.rivals import Contender
from ...rules.stories import Told
from ...rules.verdict import outranked
from ...store import marks, review_items, seats, stored_links
from ...store.layout import Key
from . import failures, links, verdicts
from .links import Link
from .retelling import OUTCOME_KINDS, Retelling

Result = dict[str, Any]
_COLLISION = "collision"


class Move(NamedTuple):
    old: Link
    new: Link
    identity: Key  # the new one
    is_reversed: bool  # a symmetric link was known the other way round


class Moves:
    """One set of locked links, of which no two want the same key or seat."""

    def __init__(self, gate: Gate, judge: Judge, note: str, moved: Callable[[Key], Key]) -> None:
        self._gate, self._judge, self._note, self._moved = gate, judge, note, moved
        self._retelling = Retelling(gate, judge, moved)
        self._finder = Rivals(judge, marks.Marks(judge.db, judge.layout))
        self._deletes: set[str] = set()
        self._updates: dict[str, Row] = {}  # by the key that each row has so far
        self._holds: dict[str, int | None] = {}  # the link_hold of each, by its key to come
        self._items: dict[str, tuple[int, int]] = {}  # each one's id and latest event
        self._retractions: dict[str, int] = {}
        self._challenges: list[tuple[Move, Told, list[Contender]]] = []
        self._waiting: dict[str, object] = {}

    def make(self, moves: list[Move]) -> list[Result]:
        gate, judge, layout = self._gate, self._judge, self._judge.layout
        if layout.has_seats:
            seats.take(judge.db, judge.name, (s for m in moves for s in layout.seats(m.identity)))
        claimed = {m.old.key: (m.old, told) for m in moves if (told := _leading_claim(m.old))}
        sent = links.sent_rows(judge, {k: v for k, v in claimed.items() if not v[0].row})
        found = [self._plan(move, move.old.row or sent.get(move.old.key, {})) for move in moves]
        self._write([move.old.key for move in moves])

        if sure := [m.new.key for m, r in zip(moves, found, strict=True) if r == "confirmed"]:
            confirmed = links.read(judge, sure).values()
            for each in verdicts.confirm_all(gate, judge, list(confirmed), self._note).values():
                if isinstance(each, GateError):
                    raise each
        opened = {each[0].old.key: self._challenge(*each) for each in self._challenges}
        opened |= {m.old.key: self._items[m.new.key][0] for m in moves if m.new.key in self._items}
        judged = (m.new.key for m in moves if any(e.story.falsity.has_outcome for e in m[:2]))
        failures.refresh_keys(gate, judge, judged, self._note)
        return [
            {"from": json.loads(old.key), "to": json.loads(new.key), "result": result}
            | {"item": opened.get(old.key)}
            for (old, new, *_), result in zip(moves, found, strict=True)
        ]

    def _plan(self, move: Move, sent: Row) -> str:
        (old, new, identity, is_reversed), table = move, self._judge.layout.table
        add = self._retelling.add
        add("rekey", old.key, to=json.loads(new.key), reversed=is_reversed or None, note=self._note)
        if old.row:
            add("removal", old.key, cause="rekey", version=self._of(old, "link_version"))
            self._deletes.add(old.key)
        if table.shares_ids and identity == rivals.turned(table, identity):
            return "self"
        add("rekey", new.key, **{"from": json.loads(old.key)}, note=self._note)
        own = {self._judge.column[field] for field in GATE_FIELDS}
        row = {name: value for name, value in sent.items() if name not in own} | identity
        if not (new.row or new.story.retracted):
            return self._take_key(move, row)

        self._retelling.history(old, new, OUTCOME_KINDS)
        result = self._collide(move) if new.row else "retracted"
        self._retelling.claims(old, new, row)
        return result

    def _take_key(self, move: Move, row: Row) -> str:
        (old, new, identity, _), judge, retelling = move, self._judge, self._retelling
        standing = self._standing(move)
        stored = [each for each in standing if each.stored]
        is_false = old.story.falsity.since(judge.rules.policy) and not new.story.falsity.has_outcome
        is_published = bool(old.row and judge.rows.has_verdict(old.row) and not is_false)
        keeps_row = bool(old.row) and not (is_published and stored)
        version = _stored_version(old, self._of(old, "link_version")) if old.row else None
        kinds = (*OUTCOME_KINDS, "queue", "review", "removal", "withdrawal")
        retelling.history(old, new, kinds, version if keeps_row else None)
        if old.story.retracted:
            last = max(e for e in old.story.events if e.body.get("action") == "retract")
            copy = retelling.copies.get(last.id)
            self._retractions[new.key] = copy or retelling.repeat(last, new.key)

        if keeps_row:
            self._deletes.remove(old.key)
            self._updates[old.key] = dict(identity)
            self._holds[new.key] = retelling.copies.get(self._of(old, "link_hold"))
            if latest := old.story.proposal:
                self._items[new.key] = retelling.copies[old.item or 0], retelling.copies[latest.id]
            retelling.claims(old, new, row, but=version)
            if is_published:
                self._waiting |= dict.fromkeys(judge.layout.seats(identity))
            return "moved"
        if version:
            retelling.add("removal", new.key, cause="db1")  # ends any item that was just copied
            return self._make_way(move, row, version, stored)

        retelling.claims(old, new, row, to_db1=True)
        staged = old.story.staged
        if staged and staged in old.story.standing_claims() and not old.story.retracted:
            reason, own = staged.body["reason"], self._contender(move, staged)
            if reason == "conflict" and stored:
                self._challenges.append((move, staged, stored))
            elif reason == "speculative" and not (standing or is_false):
                self._waiting |= dict.fromkeys(own.seats, waiting_claim(own))
        return "moved"

    def _make_way(self, move: Move, row: Row, version: Told, stored: list[Contender]) -> str:
        """A stored link that meets a published rival waits in DB1, as a new claim would."""
        is_confirmed, is_beaten = self._is_confirmed(move.old), any(c.confirmed for c in stored)
        told = (is_confirmed and _leading_claim(move.old)) or version
        self._retelling.claims(move.old, move.new, row, but=told)
        reason = "outranked" if is_beaten and not is_confirmed else "conflict"
        rival = self._judge.key(rivals.strongest(stored))
        self._retelling.repeat_claim(told, move.new.key, row, "stage", reason=reason, rival=rival)
        if is_confirmed and not is_beaten:
            return "confirmed"
        if reason == "conflict":
            self._challenges.append((move, told, stored))
        return "rival"

    def _collide(self, move: Move) -> str:
        """The stored link stays, and its item shows what came with the other."""
        (old, new, *_), judge, retelling = move, self._judge, self._retelling
        if self._is_confirmed(old):
            return "confirmed"
        if not (old.story.retracted or (_leading_claim(old) and not self._is_confirmed(new))):
            return "joined"
        members: dict[str, Any] = {"reason": _COLLISION, "item": new.item}
        members["cause"] = "retraction" if old.story.retracted else "rekey"
        standing, hold = new.story.proposal, self._of(new, "link_hold")
        proposes = old.row and judge.rows.has_verdict(old.row) and not hold
        if standing and not proposes:
            members["aside"] = True
        if proposes:
            version = _stored_version(old, self._of(old, "link_version"))
            reviewed = self._of(old, "last_reviewed")
            members["version"] = self._of(new, "link_version")
            latest = retelling.propose(version, new.key, reviewed, **members)
        else:
            latest = retelling.add("queue", new.key, **members)
        item = new.item or latest
        self._items[new.key] = item, standing.id if standing and not proposes else latest
        for told in old.story.item:
            if "proposal" in told.body or "dissent" in told.body:
                retelling.repeat(told, new.key, item=item, aside=True)
        self._updates[new.key] = {judge.column["requires_review"]: True}
        self._holds[new.key] = item if proposes else hold
        return _COLLISION

    def _write(self, old_keys: list[str]) -> None:
        db, layout = self._judge.db, self._judge.layout
        self._retelling.write()
        review_items.close(db, layout.name, old_keys)
        review_items.put(db, layout.name, self._items)
        if self._retractions:
            marks.set_retracted(db, layout.name, self._retractions)
        # A row that changes partition is deleted from one and inserted into the other.
        with self._gate.running(layout.name, Errand(self._decide, set(old_keys))):
            stored_links.delete(db, layout, self._deletes)
            stored_links.update(db, layout, self._updates)
        seats.write(db, layout.name, self._waiting)

    def _decide(self, statement: Statement, old: Row | None, row: Row) -> Row | None:
        judge = self._judge
        key = to_json(judge.layout.key_of(judge.db, row))
        if key not in self._holds:
            return statement.judge(old, row)
        return judge.rows.unchanged(old, link_hold=self._holds[key]) if old else {}

    def _standing(self, move: Move) -> list[Contender]:
        """Those that have yet to move will meet this one then."""
        if not self._judge.layout.has_seats:
            return []
        found = self._finder.around(move.identity, exactly=True).standing
        return [each for each in found if self._moved(key := self._judge.key(each)) == key]

    def _challenge(self, move: Move, told: Told, stored: list[Contender]) -> int | None:
        judge = self._judge
        verdict = outranked(judge.rules.appraise(told.claim, told.micros / 1e6), "conflict")
        decision = Decision(move.identity, told.claim, verdict, told.micros / 1e6)
        decision, key = items.challenge(judge, decision, [self._contender(move, told), *stored])
        stored_links.flag(judge.db, judge.layout, filter(None, [key]))
        return decision.item

    def _contender(self, move: Move, told: Told) -> Contender:
        judge = self._judge
        key = tuple(move.identity[name] for name in judge.layout.table.key)
        return judge.contender(key, judge.layout.seats(move.identity), told.claim)

    def _is_confirmed(self, link: Link) -> bool:
        return link.row is not None and self._judge.rows.history(link.row).confirmed

    def _of(self, link: Link, field: str) -> Any:
        assert link.row
        return link.row[self._judge.column[field]]


def _stored_version(link: Link, version: int) -> Told:
    storing = (each for each in link.story.events if each.kind in ("application", "legacy"))
    return max(each for each in storing if each.body["version"] == version)


def _leading_claim(link: Link) -> Told | None:
    return max(link.story.standing_claims(), default=None)
