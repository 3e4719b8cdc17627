"""A reviewer's decisions on a review item, or on a claim that waits in DB1."""

import json
from time import time

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Row
from ...pg.errors import CANNOT_REVIEW, GateError, required
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.claims import Claim
from ...rules.stories import Told
from ...rules.verdict import BLOCK, PASS, Verdict, outranked, vouched_for
from ...store import lineage, stored_links
from . import failures, links, reconcile, seating, verdicts
from .edits import Edits
from .links import SEND_AGAIN, Link
from .offers import Offers
from .verdicts import Result


class _Item:
    """An open review item, with its link locked."""

    def __init__(self, gate: Gate, id: str | None, note: str | None, seen: str | None) -> None:
        self._gate, self.note = gate, required(note, "note")
        select = "SELECT * FROM linkgate.review_items WHERE id = $1::int8"
        for item in gate.db.query(select, id):
            judge = gate.refresh().judge(item["link_table"])
            key = judge.layout.key_text(json.loads(item["link_key"]))
            self.link = links.read(judge, [key], lock=True)[key]
            self.judge = gate.refresh().judge(judge.name)  # the wait may have been long
        locked = gate.db.query(select, id)  # another reviewer may have had the lock first
        if not locked:
            raise GateError(
                CANNOT_REVIEW,
                f"review item {id} is not open",
                "It may have been decided already. `linkgate review list` shows the open ones.",
            )
        if seen is not None and int(seen) != locked[0]["latest_event"]:
            raise GateError(
                CANNOT_REVIEW,
                f"review item {id} has a newer proposal",
                "Look at it again before you decide.",
            )
        row, event = self.link.row, self.link.story.proposal
        if row is None:
            raise lineage.corrupt(f"the link of review item {id} is not stored")
        if event is None or (self.link.item, event.id) != (
            locked[0]["id"],
            locked[0]["latest_event"],
        ):
            raise lineage.corrupt(f"review item {id} is not as the lineage has it")
        self.row, self.event = row, event
        self.edits = Edits(gate, self.judge, self.note)

    @property
    def challengers(self) -> list[dict[str, object]]:
        shown = (
            each.body["rivals"][0]["key"] for each in self.link.story.item if "rivals" in each.body
        )
        return list({to_json(key): key for key in shown}.values())

    def log(self, action: str, **members: object) -> None:
        self.edits.log(self.link, action, {"proposal_event": self.event.id, **members})

    def done(self, action: str, outcome: str, verdict: Verdict | None = None) -> Result:
        return _applied(self._gate, self.edits, self.link, self.note, action, outcome, verdict)


def approve(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    item = _Item(gate, id, note, seen)
    judge, link, row, event = item.judge, item.link, item.row, item.event
    item.log("approve")
    if "rivals" in event.body:
        return _swap(gate, item)
    if "proposal" in event.body:
        claim, values = event.claim, _proposed_columns(item, event)
    elif row[judge.column["link_legacy"]]:
        claim, values = judge.rows.claimed(row), {}
    elif (
        event.body["reason"] == "withdrawn"
        and judge.rows.claimed(row).matcher in link.story.withdrawn
    ):
        item.edits.remove(link, "withdrawn")
        return item.done("approve", "dropped")
    else:
        item.edits.clear(link)
        return item.done("approve", "kept")

    verdict = _vouched(judge, claim, row | values)
    if verdict.action is not PASS:
        item.edits.stage(link, claim, verdict, "approved", values)
        seating.let_stand(judge, link, claim)
        return item.done("approve", "moved to DB1", verdict)
    if not judge.rows.has_verdict(row):
        _require_no_rival(judge, link)
    item.edits.store(link, claim, verdict, "approved", values)
    return item.done("approve", "stored", verdict)


def reject(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    item = _Item(gate, id, note, seen)
    item.log(
        "reject", **({"preferred_to": item.challengers} if "rivals" in item.event.body else {})
    )
    item.edits.clear(item.link)
    return item.done("reject", "kept")


def retract_item(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    item = _Item(gate, id, note, seen)
    verdicts.retract_all(gate, item.judge, [item.link], item.note)
    return verdicts.result(item.judge, item.link, "retract", "retracted")


def promote(gate: Gate, table: str | None, key: str | None, note: str | None) -> Result:
    judge, link, note = verdicts.named(gate, table, key, note)
    staged = link.story.staged
    if not staged or link.row or link.story.retracted:
        raise GateError(
            CANNOT_REVIEW,
            f"link {link.key} of {judge.layout.table.name} is not waiting in DB1",
            "linkgate.db1_links lists those that are. A stored or retracted link is not promoted.",
        )
    values = _sent_row(judge, link, staged)
    verdict = _vouched(judge, staged.claim)
    if verdict.action is not PASS:
        raise GateError(
            CANNOT_REVIEW,
            f"the claim scores {verdict.score}, which is speculative",
            "A reviewer can overrule weak evidence, not a low score. If you have checked that the "
            "link is true, confirm it: `linkgate review confirm`.",
        )
    _require_no_rival(judge, link)
    edits = Edits(gate, judge, note)
    edits.log(link, "promote", {"proposal_event": staged.id})
    edits.store(link, staged.claim, verdict, "promoted", values)
    return _applied(gate, edits, link, note, "promote", "stored", verdict)


def _swap(gate: Gate, item: _Item) -> Result:
    """The item's strongest challenger takes the place of the stored links that it showed."""
    judge, edits, now = item.judge, item.edits, time()
    found = links.read(judge, filter(None, map(judge.layout.key_text, item.challengers)), lock=True)
    identities = links.identities(judge, found.values())
    offers = (Offers(judge, link, identities.get(key), now) for key, link in found.items())
    standing = {each.best.contender: each for each in offers if each.best and not each.link.row}
    shown = [each["key"] for event in item.link.story.item for each in event.body.get("rivals", ())]
    if not standing:
        message = f"no rival of review item {item.link.item} is claimed any longer"
        raise GateError(CANNOT_REVIEW, message, "Reject it, which keeps the stored link.")
    winner = standing[rivals.strongest(standing)]
    assert winner.best
    keys = seating.stored_rivals(judge, [winner.link]).get(winner.link.key, [])
    losers = links.read(judge, {item.link.key, *keys}, lock=True)
    for link in losers.values():
        assert link.row
        if json.loads(link.key) not in shown or judge.rows.history(link.row).confirmed:
            raise GateError(
                CANNOT_REVIEW,
                f"the rival of review item {item.link.item} has another rival now: {link.key}",
                "Run `linkgate reconcile`, or confirm the link that is true.",
            )
        claim = judge.rows.claimed(link.row)
        if link.key != item.link.key:
            edits.log(link, "displace")
        verdict = outranked(judge.rules.appraise(claim, now))
        edits.stage(link, claim, verdict, "approved", rival=json.loads(winner.link.key))
    claim, verdict, event, _ = winner.best
    assert event
    values = _sent_row(judge, winner.link, event)
    if verdict.action is PASS:
        edits.log(winner.link, "promote", {"preferred_to": list(map(json.loads, losers))})
        edits.store(winner.link, claim, verdict, "promoted", values)
    swapped = item.done("approve", "swapped", verdict)
    if verdict.action is not PASS:  # it stands, and is not published
        reconcile.settle(gate, judge, [winner.link.key], item.note)
    return swapped | {"rival": json.loads(winner.link.key)}


def _proposed_columns(item: _Item, event: Told) -> Row:
    judge, link, proposal = item.judge, item.link, event.body["proposal"]
    before = {name: change["from"] for name, change in proposal["columns"].items()}
    changed = stored_links.differing(judge.db, judge.layout, link.key, before) if before else []
    # Adoption and reconcile give a held row a new version, and no writer's claim.
    version = item.row[judge.column["link_version"]] or 1
    same_claim = (
        version == (event.body["version"] or 1) or judge.rows.purpose(item.row) == "reconciled"
    )
    if changed or not same_claim:
        raise GateError(
            CANNOT_REVIEW,
            f"the link of review item {link.item} has changed since the proposal",
            SEND_AGAIN,
            f"Changed: {', '.join(changed) or 'its claim'}.",
        )
    values = {name: change["to"] for name, change in proposal["columns"].items()}
    return values | {judge.column["last_reviewed"]: proposal["last_reviewed"]}


def _vouched(judge: Judge, claim: Claim, row: Row | None = None) -> Verdict:
    """Under today's policy and factor, with no age check and no history."""
    if row is None:
        verdict = judge.rules.appraise(claim, time())
    else:
        unflagged = row | {judge.column["requires_review"]: False}
        verdict = judge.appraise(unflagged, claim).verdict
    if verdict.action is BLOCK:
        raise GateError(
            CANNOT_REVIEW,
            f"this claim cannot be stored: {verdict.reason}",
            "Send a valid claim for the link, or reject or retract it.",
            "\n".join(verdict.errors),
        )
    return vouched_for(verdict)


def _sent_row(judge: Judge, link: Link, claim: Told) -> Row:
    values = links.sent_rows(judge, {link.key: (link, claim)}).get(link.key)
    if values is None:
        raise links.too_large()
    return values


def _require_no_rival(judge: Judge, link: Link) -> None:
    for rival, *_ in seating.stored_rivals(judge, [link]).values():
        raise GateError(
            CANNOT_REVIEW,
            f"link {link.key} of {judge.layout.table.name} has a rival that is published: {rival}",
            "Confirm this link to swap them, or retract the rival first.",
        )


def _applied(
    gate: Gate,
    edits: Edits,
    link: Link,
    note: str,
    action: str,
    outcome: str,
    verdict: Verdict | None,
) -> Result:
    """A decision on something else settles no failure, so the link may be queued again."""
    judge = edits.judge
    edits.apply()
    members = {"score": verdict.score, "tier": verdict.tier} if verdict else {}
    if link.story.falsity.since(judge.rules.policy):
        queued, displaced = failures.refresh_keys(gate, judge, [link.key], note)
        members |= {"queued_again": True} if queued else {}
        outcome = "moved to DB1" if displaced else outcome
    return verdicts.result(judge, link, action, outcome, **members)
