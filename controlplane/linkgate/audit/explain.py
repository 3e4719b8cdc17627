"""Why a link stands as it does: what linkgate.explain returns, and the same in words."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from linkgate.database import Connection, scalar

Story = dict[str, Any]

_ATTEMPTS_TOLD = 10
_STATES = {
    "stored": "is stored with a score of {score}, {tier}",
    "legacy": "is a legacy row: it failed adoption, and is kept but not published",
    "retracted": "is retracted, and no matcher can put it back",
    "removed": "is no longer stored",
    "staged": "is not stored: its latest valid claim waits in DB1",
    "withdrawn": "is not stored, and the claim that waited in DB1 is withdrawn",
    "moved": "is no longer known by this key",
    "blocked": "has never been stored: every claim on it was blocked",
    "unguarded": "was stored when its table left the gate, and has not passed it since",
    "unknown": "has no claim in the lineage",
}
_DECISIONS = {
    "application": "It passed",
    "block": "It was blocked as {reason}",
    "stage": "It was sent to DB1 as {reason}",
    "hold": "It was held as {reason}",
    "legacy": "It failed adoption as {reason}",
}
_FLAGS = {
    "downgraded": "It had too few independent signals for VERIFIED.",
    "improved": "It raised the stored score.",
    "approved": "A reviewer approved it.",
    "promoted": "A reviewer promoted it from DB1.",
    "rescored": "It was the stored claim, judged again by a rescore.",
    "reconciled": "It was judged again by a reconcile.",
    "confirmed": "It is a reviewer's own claim, with their check as one more signal.",
    "moved": "A rekey repeated it at that time, from the key under which it was first judged.",
    "adopted": "The row was there before the gate, and was judged on adoption.",
}
_ATTEMPTS = {"block": "blocked", "stage": "sent to DB1", "hold": "held"}
_CHANGED_NOTHING = {
    "confirmed": "the link is confirmed",
    "weaker_claim": "another matcher's claim is stronger",
    "disagreement": "it disagrees with another matcher's stronger claim",
    "rejected": "a reviewer had rejected its like",
}
_REMOVALS = {
    "delete": "deleted",
    "retract": "removed by retraction",
    "db1": "moved to DB1",
    "withdrawn": "removed, as no matcher claimed it",
    "rekey": "moved to another key",
}
_REVIEWS = {"displace": "put a rival in its place", "undo": "undo an earlier decision"}


def explain(connection: Connection, table: str, key: str, at: str | None = None) -> Story:
    """`table` is schema.table, `key` JSON text, and `at` any time that PostgreSQL reads."""
    story: Story = scalar(
        connection,
        "SELECT linkgate.explain_by_name(%s, %s::jsonb, %s::timestamptz)",
        [table, key, at],
    )
    return story


def paragraphs(story: Story) -> list[list[str]]:
    """Lines of text, which hold users' words unescaped."""
    parts = [_standing(story)]
    if "event_id" in story:
        parts += [_claim(story), _factor(story), _record(story)]
    parts += [_attempts(story), _afterwards(story)]
    return [lines for part in parts if (lines := list(part))]


def _when(moment: str) -> str:
    try:
        return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError):  # PostgreSQL's calendar is longer than Python's
        return moment


def _name(key: object) -> str:
    return ", ".join(f"{c}={v}" for c, v in key.items()) if isinstance(key, dict) else str(key)


def _standing(story: Story) -> Iterator[str]:
    name = _name(story["key"])
    opening = f"As of {_when(story['at'])}, link" if story["at"] else "Link"
    yield f"{opening} {name} of {story['table']} {_STATES[story['state']].format_map(story)}."
    yield from story.get("in_words", ())
    if not story["guarded"]:
        yield "The table is not guarded, so the lineage cannot vouch for what it holds."
    if item := story["open_review"]:
        how = "held for" if item["held"] else "flagged for"
        yield f"It is {how} review as {item['reason']} (item {item['id']})."


def _claim(story: Story) -> Iterator[str]:
    claim = story["claim"]
    who = f"role {story['db_role']}"
    if story["login"] != story["db_role"]:
        who += f" (logged in as {story['login']})"
    if story["run"]:
        who += f" in run {story['run']}"
    yield f"On {_when(story['decided_at'])} the gate judged a claim from {who}."
    given = [f"{name.replace('_', ' ')} {v}" for name, v in sorted(claim.items()) if v is not None]
    if given:
        yield f"The claim: {', '.join(given)}."
    verdict = _DECISIONS[story["kind"]].format_map(story)
    if story["score"] is not None:
        verdict += f", with a score of {story['score']}, {story['tier']}"
    yield " ".join([f"{verdict}.", *(_FLAGS[flag] for flag in story["flags"] if flag in _FLAGS)])
    yield from (f"  {error}" for error in story["errors"])
    if story["evidence"]:
        yield f"Its evidence was at level {story['evidence_level']}:"
        yield from map(_signal, story["evidence"])


def _signal(signal: dict[str, Any]) -> str:
    notes = [
        f"weight {signal['weight']}",
        signal.get("source") or "no source",
        signal.get("origin") and f"from {signal['origin']}",
        signal.get("observed_at") and f"observed {signal['observed_at']}",
        signal.get("derived_from") and f"derived from {', '.join(signal['derived_from'])}",
        signal.get("compacted") and "read from a summary",
    ]
    return f"  {signal['signal_name']}: {', '.join(filter(None, notes))}"


def _factor(story: Story) -> Iterator[str]:
    if story["factor"] is None:
        return
    if "confirmed" in story["flags"]:
        yield "No factor applies to a confirmed link."
        return
    yield f"The factor was {story['factor']:.4f}."
    event = story["factor_event"]
    if event is None:
        yield "Its event is not in the lineage: the transaction that set it may have rolled back."
        return
    cause = event["cause"].replace("_", " ") + (f", {event['move']}" if event["move"] else "")
    before = "" if event["factor_before"] is None else f" from {event['factor_before']:.4f}"
    band = f"{event['band']}-{event['top']}" if event["band"] < event["top"] else event["top"]
    yield (
        f"Event {event['event_id']} ({cause}) set {event['scope']}, claims of {band},"
        f"{before} to {event['factor']:.4f} on {_when(event['at'])}."
    )
    if story["factor"] < event["factor"]:
        yield "A ceiling in the policy held this claim's factor below that."
    if not story["pairs"]:
        yield "That event read no outcomes."
        return
    counts = Counter(pair["outcome"] for pair in story["pairs"]).most_common()
    tally = ", ".join(f"{count:,} {outcome}" for outcome, count in counts)
    yield f"It read {len(story['pairs']):,} pairs of claim and outcome: {tally}."
    if event["observed"] is not None:
        yield f"They claimed an accuracy of {event['claimed']} and showed {event['observed']}."


def _record(story: Story) -> Iterator[str]:
    yield f"The decision is event {story['event_id']}, under policy {story['policy_version']}."
    yield f"  gate code   {story['code_hash']}"
    yield f"  event hash  {story['hash']}"
    if seal := story["seal"]:
        yield f"  tree root   {seal['root']}"
        yield (
            f"Seal {seal['number']} of {_when(seal['sealed_at'])} holds it as leaf "
            f"{seal['leaf_index']} of {seal['tree_size']}."
        )
    else:
        yield "It is not sealed yet, so a change to it could go unseen."


def _a_claim(event: dict[str, Any]) -> str:
    score = "" if event["claimed_score"] is None else f" of {event['claimed_score']}"
    return f"a claim{score}" + (f" by {event['matcher']}" if event["matcher"] else "")


def _attempts(story: Story) -> Iterator[str]:
    count, told = story["later_attempt_count"], story["later_attempts"][-_ATTEMPTS_TOLD:]
    if count:
        yield "Refused since" + (
            f" (the last {len(told)} of {count:,}):" if count > len(told) else ":"
        )
    for each in told:
        became = f"{_ATTEMPTS[each['kind']]} as {each['reason']}"
        if each["reason"] in _CHANGED_NOTHING:
            became = f"only recorded, as {_CHANGED_NOTHING[each['reason']]}"
        yield (
            f"  {_when(each['at'])}: {_a_claim(each)} from role {each['db_role']} was {became} "
            f"(event {each['event_id']})"
        )


def _review(event: dict[str, Any]) -> str:
    action = _REVIEWS.get(event["action"], event["action"])
    return f"{event['db_role']} chose to {action}: {event['note']}"


def _outcome(event: dict[str, Any]) -> str:
    subject = "the link" if event["claimed_score"] is None else _a_claim(event)
    return f"{event['db_role']} recorded {event['outcome']} for {subject}"


def _move(event: dict[str, Any]) -> str:
    way = "to" if event["to"] else "from"
    return f"{event['db_role']} moved it {way} {_name(event[way])}: {event['note']}"


def _afterwards(story: Story) -> Iterator[str]:
    told = [
        *((e, _review(e)) for e in story["reviews"]),
        *((e, _move(e)) for e in story["moves"]),
        *((e, f"the row was {_REMOVALS[e['cause']]}") for e in story["removals"]),
        *((e, _outcome(e)) for e in story["outcomes"]),
    ]
    if told:
        yield "Reviews, removals and outcomes:"
    for event, text in sorted(told, key=lambda pair: pair[0]["event_id"]):
        yield f"  {_when(event['at'])}: {text} (event {event['event_id']})"
