"""A person's word on whether links are true: confirming, retracting, and taking either back."""

import json
from collections.abc import Iterable
from datetime import datetime, timezone
from time import time
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.errors import CANNOT_REVIEW, RETRY, GateError, required
from ...pg.json_text import to_json
from ...rules import rivals
from ...rules.claims import VERIFIED, Claim, field_errors
from ...rules.stories import Told
from ...rules.verdict import outranked
from ...store import fences, seats, stored_links
from ...store.layout import canonical_key
from . import failures, links, reconcile, seating
from .edits import Edits
from .links import Link

Result = dict[str, Any]


def confirm(gate: Gate, table: str | None, key: str | None, note: str | None) -> Result:
    judge, link, note = named(gate, table, key, note)
    found = confirm_all(gate, judge, [link], note)[link.key]
    if isinstance(found, GateError):
        raise found
    return found


def unconfirm(gate: Gate, table: str | None, key: str | None, note: str | None) -> Result:
    judge, link, note = named(gate, table, key, note)
    if not _is_confirmed(judge, link):
        raise _refusal(judge, link, "is not confirmed", "Check the key.")
    if not link.story.standing_claims():
        raise _refusal(judge, link, "has no matcher's claim to go back to", "Retract it instead.")
    edits = Edits(gate, judge, note)
    edits.log(link, "unconfirm", closing=False)
    edits.apply()
    confirmation = next(e for e in reversed(link.story.events) if e.body.get("action") == "confirm")
    displaced = map(judge.layout.key_text, confirmation.body.get("displaced", ()))
    keys = [link.key, *filter(None, displaced)]
    done = reconcile.settle(gate, judge, keys, note, unconfirmed=link.key)
    after = links.read(judge, [link.key])[link.key]
    if _is_confirmed(judge, after):
        problem = "\n".join(each["error"] for each in done["refusals"])
        raise _refusal(judge, link, "could not be changed", "Try again, or retract it.", problem)
    return result(judge, link, "unconfirm", "stored" if after.row else "moved to DB1")


def retract(gate: Gate, table: str | None, key: str | None, note: str | None) -> Result:
    judge, link, note = named(gate, table, key, note)
    if link.row is None and (link.story.retracted or not link.story.standing_claims()):
        raise GateError(
            CANNOT_REVIEW,
            f"{judge.layout.table.name} has no link {link.key}",
            "Check the key. Only a link that is stored or waits in DB1 can be retracted.",
        )
    if link.row is None:  # so no row's lock keeps a writer from storing it meanwhile
        is_alone = stored_links.lock_out_writers(gate.db, judge.layout)
        if not (is_alone or link.story.falsity.since(judge.rules.policy)):
            message = f"writers of {judge.layout.table.name} may be storing link {link.key}"
            raise GateError(RETRY, message, "Retry it, or first record a failure for the link.")
        link = links.read(judge, [link.key], lock=True)[link.key]
    retract_all(gate, judge, [link], note)
    return result(judge, link, "retract", "retracted")


def reinstate(gate: Gate, table: str | None, key: str | None, note: str | None) -> Result:
    judge, link, note = named(gate, table, key, note)
    if not link.story.retracted:
        raise _refusal(judge, link, "is not retracted", "Check the key.")
    reinstate_all(gate, judge, [link], note)
    return result(judge, link, "reinstate", "open to claims")


def retract_all(gate: Gate, judge: Judge, given: list[Link], note: str) -> None:
    edits = Edits(gate, judge, note)
    for link in given:
        edits.retract(link)
    edits.apply()
    # A failure that a reviewer had settled counts again.
    policy = judge.rules.policy
    settled = (
        link.key
        for link in given
        if link.story.falsity.outcome(policy) == "failure" and not link.story.falsity.since(policy)
    )
    failures.refresh_keys(gate, judge, settled, note)


def reinstate_all(gate: Gate, judge: Judge, given: list[Link], note: str) -> None:
    edits = Edits(gate, judge, note)
    if keys := [link.key for link in given]:
        where = "link_table = $1 AND link_key = ANY ($2::jsonb[])"
        gate.db.query_once(f"DELETE FROM linkgate.retractions WHERE {where}", judge.name, keys)
        fences.take_down(gate.db, judge.name, keys)
    for link in given:
        edits.log(link, "reinstate", closing=False)
    edits.apply()


def confirm_all(
    gate: Gate, judge: Judge, given: list[Link], note: str
) -> dict[str, Result | GateError]:
    """By key. Of two that are rivals, the first is confirmed and the second refused."""
    in_the_way = seating.stored_rivals(judge, given)
    found = links.read(judge, {key for keys in in_the_way.values() for key in keys}, lock=True)
    claims = {link.key: (link, best) for link in given if (best := _best_claim(judge, link))}
    sent = links.sent_rows(judge, {k: each for k, each in claims.items() if not each[0].row})
    identities = links.identities(judge, given)
    edits, results = Edits(gate, judge, note), dict[str, Result | GateError]()
    taken: dict[str, str] = {}  # by seat
    displaced: dict[str, str] = {}  # by the key that goes
    for link in given:
        own = judge.layout.seats(identities[link.key]) if link.key in identities else ()
        others = in_the_way.get(link.key, [])
        sure = [taken[s] for s in own if s in taken]
        sure += [key for key in others if _is_confirmed(judge, found[key])]
        try:
            if sure:
                hint = f"Retract or unconfirm {sure[0]} first, if this is the true one."
                raise _refusal(judge, link, "has a rival that is confirmed", hint)
            claim = _checked_claim(judge, link, claims.get(link.key))
            if not link.row and link.key not in sent:
                raise links.too_large()
        except GateError as error:
            results[link.key] = error
            continue
        taken |= dict.fromkeys(own, link.key)
        displaced |= dict.fromkeys(others, link.key)
        results[link.key] = _confirm(edits, link, claim, sent.get(link.key), others)
    for key, winner in displaced.items():
        if row := found[key].row:
            claim = judge.rows.claimed(row)
            verdict = outranked(judge.rules.appraise(claim, time()))
            edits.log(found[key], "displace")
            edits.stage(found[key], claim, verdict, "approved", rival=json.loads(winner))
    policy = judge.rules.policy
    were_false = [link.key for link in given if link.story.falsity.since(policy)]
    edits.apply()
    seats.write(gate.db, judge.name, dict.fromkeys(taken))
    failures.refresh_keys(gate, judge, were_false, note)
    return results


def named(
    gate: Gate, table: str | None, key: str | None, note: str | None
) -> tuple[Judge, Link, str]:
    """The link that a reviewer has named, locked."""
    note, judge = required(note, "note"), gate.judge_of(table)
    key = canonical_key(gate.db, judge.layout, key)
    link = links.read(judge, [key], lock=True)[key]
    return gate.judge_of(table), link, note  # the wait for that lock may have been long


def result(judge: Judge, link: Link, action: str, outcome: str, **members: Any) -> Result:
    key = json.loads(link.key)
    return {
        "action": action,
        "link": outcome,
        "table": judge.layout.table.name,
        "key": key,
        **members,
    }


def _confirm(
    edits: Edits, link: Link, claim: Claim, values: dict[str, Any] | None, others: Iterable[str]
) -> Result:
    judge, displaced = edits.judge, list(map(json.loads, others))
    if link.row and _is_confirmed(judge, link):
        score, tier, *_ = judge.rows.history(link.row)
        if not link.item:
            return result(judge, link, "confirm", "unchanged", score=score, tier=tier, displaced=[])
        edits.clear(link)
    else:
        verdict = judge.rules.confirmed(
            judge.rules.weighers.of(claim.matcher).weigh(claim.evidence, time())
        )
        score, tier = verdict.score, verdict.tier
    edits.log(link, "confirm", {"displaced": displaced} if displaced else {})
    if not _is_confirmed(judge, link):
        now = {judge.column["last_reviewed"]: datetime.now(timezone.utc).isoformat()}
        edits.store(link, claim, verdict, "confirmed", (values or {}) | now)
    return result(judge, link, "confirm", "stored", score=score, tier=tier, displaced=displaced)


def _checked_claim(judge: Judge, link: Link, best: tuple[Link, Told] | None) -> Claim:
    """The link's claim at 100, with the reviewer's check as one more signal."""
    if link.story.retracted and not (link.row and judge.rows.has_verdict(link.row)):
        raise _refusal(judge, link, "is retracted", "Reinstate it first.")
    if link.row:
        claim = judge.rows.claimed(link.row)
    elif best:
        claim = best[1].claim
    else:
        hint = "Check the key. Only a link that a matcher has claimed can be confirmed."
        raise _refusal(judge, link, "has no claim", hint)
    if _is_confirmed(judge, link):
        return claim
    check = {
        "signal_name": "reviewer_check",
        "weight": 1,
        "source": "direct_observation",
        "observed_at": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }
    weigher = judge.rules.weighers.of(claim.matcher)
    errors = [
        *field_errors(100, VERIFIED, *claim[3:]),
        *weigher.weigh(claim.evidence, time()).errors,
    ]
    if not errors:
        joined = "SELECT ($1::jsonb || $2::jsonb)::text"
        evidence = judge.db.scalar(joined, claim.evidence, to_json([check]))
        errors += weigher.weigh(evidence, time()).errors
    if errors:
        hint = "Send a valid claim for the link, and confirm it then."
        raise _refusal(judge, link, "has a claim that cannot be stored", hint, "\n".join(errors))
    return claim._replace(score=100, tier=VERIFIED, evidence=evidence)


def _best_claim(judge: Judge, link: Link) -> Told | None:
    told = link.story.standing_claims() or link.story.claims.values()
    by_contender = {judge.contender((), (), each.claim): each for each in told}
    return by_contender[rivals.strongest(by_contender)] if by_contender else None


def _is_confirmed(judge: Judge, link: Link) -> bool:
    return link.row is not None and judge.rows.history(link.row).confirmed


def _refusal(judge: Judge, link: Link, state: str, hint: str, detail: str = "") -> GateError:
    return GateError(
        CANNOT_REVIEW, f"link {link.key} of {judge.layout.table.name} {state}", hint, detail
    )
