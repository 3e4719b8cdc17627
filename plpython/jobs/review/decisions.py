"""A reviewer's decisions on a review item, or on a claim that waits in DB1."""

import json
from collections import defaultdict
from itertools import groupby
from time import time
from typing import NamedTuple

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Row
from ...pg.errors import BAD_ARGUMENT, CANNOT_REVIEW, GateError, required
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.claims import Claim
from ...rules.stories import Told
from ...rules.verdict import BLOCK, PASS, Verdict, outranked, vouched_for
from ...store import lineage, stored_links
from ...store.layout import Key
from . import failures, links, reconcile, seating, verdicts
from .edits import Edits
from .links import SEND_AGAIN, Link
from .offers import Offers
from .verdicts import Result

_ITEMS_SQL = """
    SELECT id, link_table, link_key::text, latest_event
    FROM linkgate.review_items WHERE id = ANY ($1::int8[])"""
_GIVEN_SQL = (
    "SELECT id::text, latest_event::text"
    " FROM jsonb_to_recordset($1::jsonb) AS item (id int8, latest_event int8)"
)
_Named = tuple[str | None, str | None]  # an item's id, and the latest event that was seen


class _Item(NamedTuple):
    """An open review item, with its link locked. The items of a table share their edits."""

    link: Link
    row: Row
    event: Told
    edits: Edits

    @property
    def judge(self) -> Judge:
        return self.edits.judge

    @property
    def meets_rivals(self) -> bool:
        """Whether approving it bears on other links, or depends on them."""
        is_new = self.judge.layout.has_seats and not self.judge.rows.has_verdict(self.row)
        return is_new or "rivals" in self.event.body

    @property
    def challengers(self) -> list[dict[str, object]]:
        shown = (
            each.body["rivals"][0]["key"] for each in self.link.story.item if "rivals" in each.body
        )
        return list({to_json(key): key for key in shown}.values())

    def log(self, action: str, **members: object) -> None:
        self.edits.log(self.link, action, {"proposal_event": self.event.id, **members})


class _Done(NamedTuple):
    link: Link
    outcome: str
    verdict: Verdict | None = None
    rival: Key | None = None  # that took its place
    stands: Claim | None = None  # in DB1, against weaker rivals


def approve(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    return _decide(gate, "approve", [(id, seen)], note)[0]


def reject(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    return _decide(gate, "reject", [(id, seen)], note)[0]


def retract_item(gate: Gate, id: str | None, note: str | None, seen: str | None) -> Result:
    return _decide(gate, "retract", [(id, seen)], note)[0]


def decide_items(
    gate: Gate, action: str | None, items: str | None, note: str | None
) -> list[Result]:
    if action not in ("approve", "reject", "retract"):
        hint = "Give approve, reject or retract."
        raise GateError(BAD_ARGUMENT, "that is no decision on a review item", hint)
    named = [(row["id"], row["latest_event"]) for row in gate.db.query(_GIVEN_SQL, items)]
    if items is None or len(dict(named)) < len(named):
        hint = 'Give [{"id": 1204}, ...], each once, with any latest_event that you saw.'
        raise GateError(BAD_ARGUMENT, "the items are missing, or one is repeated", hint)
    return _decide(gate, action, named, note)


def _decide(gate: Gate, action: str, named: list[_Named], note: str | None) -> list[Result]:
    """As if one after another. All that can be are decided in one set."""
    note, results = required(note, "note"), list[Result]()
    opened = zip(named, _open(gate, named, note), strict=True)

    def company(each: tuple[_Named, _Item]) -> tuple[Edits, int | None]:
        item = each[1]
        return item.edits, item.link.item if action == "approve" and item.meets_rivals else None

    for _, together in groupby(opened, company):
        names, items = map(list, zip(*together, strict=True))
        if results:  # those decisions may have changed these links
            items = _open(gate, names, note)
        judge, edits = items[0].judge, items[0].edits
        if action == "retract":
            verdicts.retract_all(gate, judge, [item.link for item in items], note)
            results += (verdicts.result(judge, each.link, action, "retracted") for each in items)
        else:
            decide = _approve if action == "approve" else _reject
            results += _applied(gate, edits, action, list(map(decide, items)), note)
    return results


def _open(gate: Gate, named: list[_Named], note: str) -> list[_Item]:
    db, ids = gate.db, [id for id, _ in named]
    listed: dict[str, list[Row]] = defaultdict(list)
    for item in db.query(_ITEMS_SQL, ids):
        listed[item["link_table"]].append(item)
    found: dict[int, tuple[Link, Edits]] = {}
    for table, own in sorted(listed.items()):
        judge = gate.refresh().judge(table)
        keys = [judge.layout.key_text(json.loads(item["link_key"])) for item in own]
        locked = links.read(judge, keys, lock=True)
        edits = Edits(gate, gate.refresh().judge(table), note)  # the wait may have been long
        found |= {item["id"]: (locked[key], edits) for item, key in zip(own, keys, strict=True)}
    # Another reviewer may have had the locks first.
    latest = {item["id"]: item["latest_event"] for item in db.query(_ITEMS_SQL, ids)}

    items = []
    for id, seen in named:
        if id is None or (number := int(id)) not in latest or number not in found:
            raise GateError(
                CANNOT_REVIEW,
                f"review item {id} is not open",
                "It may have been decided already. `linkgate review list` shows the open ones.",
            )
        if seen is not None and int(seen) != latest[number]:
            raise GateError(
                CANNOT_REVIEW,
                f"review item {id} has a newer proposal",
                "Look at it again before you decide.",
            )
        link, edits = found[number]
        event = link.story.proposal
        if link.row is None:
            raise lineage.corrupt(f"the link of review item {id} is not stored")
        if event is None or (link.item, event.id) != (number, latest[number]):
            raise lineage.corrupt(f"review item {id} is not as the lineage has it")
        items.append(_Item(link, link.row, event, edits))
    return items


def _approve(item: _Item) -> _Done:
    judge, (link, row, event, edits) = item.judge, item
    item.log("approve")
    if "rivals" in event.body:
        return _swap(item)
    if "proposal" in event.body:
        claim, values = event.claim, _proposed_columns(item, event)
    elif row[judge.column["link_legacy"]]:
        claim, values = judge.rows.claimed(row), {}
    elif (
        event.body["reason"] == "withdrawn"
        and judge.rows.claimed(row).matcher in link.story.withdrawn
    ):
        edits.remove(link, "withdrawn")
        return _Done(link, "dropped")
    else:
        edits.clear(link)
        return _Done(link, "kept")

    verdict = _vouched(judge, claim, row | values)
    if verdict.action is not PASS:
        edits.stage(link, claim, verdict, "approved", values)
        return _Done(link, "moved to DB1", verdict, stands=claim)
    if not judge.rows.has_verdict(row):
        _require_no_rival(judge, link)
    edits.store(link, claim, verdict, "approved", values)
    return _Done(link, "stored", verdict)


def _reject(item: _Item) -> _Done:
    item.log(
        "reject", **({"preferred_to": item.challengers} if "rivals" in item.event.body else {})
    )
    item.edits.clear(item.link)
    return _Done(item.link, "kept")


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
    return _applied(gate, edits, "promote", [_Done(link, "stored", verdict)], note)[0]


def _swap(item: _Item) -> _Done:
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
    return _Done(item.link, "swapped", verdict, json.loads(winner.link.key))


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


def _applied(gate: Gate, edits: Edits, action: str, done: list[_Done], note: str) -> list[Result]:
    """A decision on something else settles no failure, so a link may be queued again."""
    judge = edits.judge
    seating.let_stand(judge, [(each.link, each.stands) for each in done if each.stands])
    edits.apply()
    false = [each.link.key for each in done if each.link.story.falsity.since(judge.rules.policy)]
    queued, displaced = map(set, failures.refresh_keys(gate, judge, false, note))
    results = []
    for link, outcome, verdict, rival, _ in done:
        members: Result = {"score": verdict.score, "tier": verdict.tier} if verdict else {}
        members |= {"queued_again": True} if link.key in queued else {}
        members |= {"rival": rival} if rival else {}
        if rival and verdict and verdict.action is not PASS:  # it stands, and is not published
            reconcile.settle(gate, judge, [to_json(rival)], note)
        outcome = "moved to DB1" if link.key in displaced else outcome
        results.append(verdicts.result(judge, link, action, outcome, **members))
    return results
