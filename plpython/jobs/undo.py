"""Takes back what a reviewer did to some links under one run label, by adding to the lineage."""

import json
from collections.abc import Iterable
from time import time
from typing import Any

from ..gate.gate import Gate
from ..gate.judge import Judge
from ..pg.errors import CANNOT_REVIEW, GateError, required
from ..pg.json_text import json_member, to_json
from ..rules.stories import Story, Told
from ..rules.verdict import PASS, Verdict, outranked, vouched_for
from ..store import review_items
from ..store.layout import canonical_keys
from .calibration.outcomes import record_outcomes
from .review import failures, links, seating, verdicts
from .review.edits import Edits
from .review.links import Link

_ANSWER_AGAIN = "Confirm or retract the link instead."
_ANSWERS = (None, "confirm", "retract", "reinstate", "displace")
# An item's events are written again without these, or with their own text.
_NOT_COPIED = ("item", "role", "login", "run", "proposal", "dissent")


def undo(
    gate: Gate, table: str | None, keys: str | None, run: str | None, note: str | None
) -> dict[str, Any]:
    judge = gate.judge_of(table)
    run, note = required(run, "run"), required(note, "note")
    found = links.read(judge, canonical_keys(gate.db, judge.layout, keys), lock=True)
    judge = gate.judge_of(table)  # the wait for those locks may have been long
    before = {key: story for key, link in found.items() if (story := _before(gate, link, run))}
    undoing = _Undoing(gate, judge, before, note)
    undoing.correct_outcomes(table)
    undoing.take_out()
    undoing.put_back()
    undoing.queue_again()
    _let_stand(judge, found)
    return {"links": len(before), "not_stored_again": list(map(json.loads, undoing.left_out))}


def _before(gate: Gate, link: Link, run: str) -> Story | None:
    """The link's story until the run, if the run touched it."""
    events = link.story.events
    first = next((n for n, each in enumerate(events) if each.body.get("run") == run), None)
    if first is None:
        return None
    role = gate.writer.who["role"]
    for each in events[first:]:
        if (each.body.get("run"), each.body.get("role")) != (run, role):
            raise _refusal(link, "has changed since, or the run was another role's")
        if each.body.get("action") not in _ANSWERS or each in link.story.claims.values():
            raise _refusal(link, "had more than outcomes and verdicts in that run")
    story = link.story.until(events[first].id)
    row, touched = _stored_by(story), any(each.kind == "review" for each in events[first:])
    if touched and (row.kind == "legacy" if row else not story.claims):
        raise _refusal(link, "had never passed the gate, so it cannot be put back")
    return story


class _Undoing:
    def __init__(self, gate: Gate, judge: Judge, before: dict[str, Story], note: str) -> None:
        self._gate, self._judge, self._before, self._note = gate, judge, before, note
        self._edits = Edits(gate, judge, note)
        self.left_out: list[str] = []

    def _links(self) -> list[tuple[Link, Story]]:
        """Each as it is now, with its story before."""
        now = links.read(self._judge, self._before, lock=True)
        return [(now[key], story) for key, story in self._before.items()]

    def correct_outcomes(self, table: str | None) -> None:
        """An outcome cannot be unsaid, so one that had none before becomes indeterminate."""
        policy, items = self._judge.rules.policy, []
        for link, before in self._links():
            was = before.falsity.outcome(policy) or "indeterminate"
            if link.story.falsity.outcome(policy) not in (None, was):
                if not (words := policy.document["outcomes"][was]):
                    raise _refusal(link, f"needs a word for {was}, and the policy has none")
                items.append({"key": json.loads(link.key), "outcome": words[0]})
        record_outcomes(self._gate, table, to_json(items))

    def take_out(self) -> None:
        """First, so that the records are free for the links that had them."""
        edits, now = self._edits, self._links()
        returning = [link for link, was in now if link.story.retracted and not was.retracted]
        verdicts.reinstate_all(self._gate, self._judge, returning, self._note)
        for link, before in now:
            if _is_confirmation(_stored_by(link.story)) > _is_confirmation(_stored_by(before)):
                edits.log(link, "unconfirm", closing=False)
            if before.retracted and not link.story.retracted:
                edits.retract(link)
            elif link.row and not before.stored:
                edits.log(link, "undo")
                self._stage(link, before.staged)
        edits.apply()

    def put_back(self) -> None:
        """Under today's factor: a stored score is always one that the gate would give."""
        judge, edits = self._judge, self._edits
        for link, before in self._links():
            stored = _stored_by(before)
            if stored is None or stored == _stored_by(link.story):
                continue
            values = None if link.row else links.sent_rows(judge, {link.key: (link, stored)})
            if values == {}:
                raise links.too_large()
            verdict = self._verdict_on(stored)
            edits.log(link, "confirm" if _is_confirmation(stored) else "undo")
            own = values and values[link.key]
            if verdict.action is not PASS:
                edits.stage(link, stored.claim, verdict, "reconciled", own)
                self.left_out.append(link.key)
            elif not before.falsity.since(judge.rules.policy) and seating.stored_rivals(
                judge, [link]
            ):
                raise _refusal(link, "has a rival that has been published since")
            else:
                purpose = "confirmed" if _is_confirmation(stored) else "approved"
                edits.store(link, stored.claim, verdict, purpose, own)
            edits.apply()

    def queue_again(self) -> None:
        for link, before in self._links():
            if link.item and link.story.item[0] not in before.item:
                self._edits.log(link, "undo")
                self._edits.clear(link)
        self._edits.apply()
        for link, before in self._links():
            if link.row and before.item and not link.item:
                for each in before.item:
                    item = self._enqueue(link, each)
                is_held = any("proposal" in each.body for each in before.item)
                self._edits.flag(link, hold=item if is_held else None)
        self._edits.apply()
        failures.refresh_keys(self._gate, self._judge, self._before, self._note)

    def _verdict_on(self, stored: Told) -> Verdict:
        rules, claim = self._judge.rules, stored.claim
        if _is_confirmation(stored):
            return rules.confirmed(rules.weighers.of(claim.matcher).weigh(claim.evidence, time()))
        return vouched_for(rules.appraise(claim, time()))

    def _stage(self, link: Link, staged: Told | None) -> None:
        judge = self._judge
        verdict = staged and judge.rules.appraise(staged.claim, time())
        if staged and verdict and (rival := staged.body.get("rival")):
            verdict = outranked(verdict, staged.body["reason"])
            self._edits.stage(link, staged.claim, verdict, "reconciled", rival=rival)
        elif staged and verdict and verdict.action is not PASS:
            self._edits.stage(link, staged.claim, verdict, "reconciled")
        else:  # nothing kept it out but that nobody had reconciled the table
            self._edits.remove(link, "withdrawn")

    def _enqueue(self, link: Link, event: Told) -> int:
        assert link.row
        db = self._judge.db
        members = {name: value for name, value in event.body.items() if name not in _NOT_COPIED}
        if "version" in members:
            members["version"] = link.row[self._judge.column["link_version"]]
        text = "SELECT (body -> $2)::text FROM linkgate.lineage WHERE id = $1"
        claims = [
            json_member(name, db.scalar(text, event.id, name))
            for name in ("proposal", "dissent")
            if name in event.body
        ]
        return review_items.enqueue(db, self._judge.name, link.key, members, *claims)


def _let_stand(judge: Judge, keys: Iterable[str]) -> None:
    """A confirmation takes the seats of speculative claims, also of those that it never names."""
    for link in links.read(judge, keys).values():
        staged = link.story.staged
        if staged and staged.body["reason"] == "speculative" and not link.story.retracted:
            seating.let_stand(judge, [(link, staged.claim)])


def _stored_by(story: Story) -> Told | None:
    """The event that wrote the link's row."""
    versions: list[Told] = []
    for event in story.events:
        if event.kind == "removal":
            versions.clear()
        elif event.kind in ("application", "legacy"):
            versions.append(event)
    return max(versions, key=lambda each: (each.body["version"], each.id), default=None)


def _is_confirmation(stored: Told | None) -> bool:
    return stored is not None and stored.body.get("stamp", [None])[-1] == "confirmed"


def _refusal(link: Link, state: str) -> GateError:
    return GateError(CANNOT_REVIEW, f"link {link.key} {state}", _ANSWER_AGAIN)
