"""The gate's terms in a curator's words."""

from linkgate.review.answers import FAILURE, SUCCESS, Answered
from linkgate.review.cases import Link
from linkgate.review.labelling import CERTIFICATE, SPOT_CHECK
from linkgate.review.queue import Item
from linkgate.review.records import End

# Each reason's short name, and why an item with it is in the queue.
REASONS = {
    "conflict": (
        "Rival links",
        "A record may have only one such link, and a rival looks as good as the one it has.",
    ),
    "score_drop": ("Score fell", "Its score has fallen too far to be changed without a person."),
    "verified_downgrade": (
        "No longer verified",
        "It was verified, and would now be only probable. Only a person can lower it.",
    ),
    "speculative": ("Score too low", "Its score would now be too low for it to be published."),
    "weak_evidence": (
        "Weak evidence",
        "Its evidence would now be too weak for it to be published.",
    ),
    "failed_outcome": ("Reported false", "Somebody has reported that these records are different."),
    "disagreement": ("Matchers disagree", "One matcher makes this link, and another doubts it."),
    "withdrawn": ("Withdrawn", "The matcher that made this link no longer claims it."),
    "flagged": ("Flagged", "Whoever wrote this link asked for a person to check it."),
    "entity_conflict": (
        "Chain of links",
        "It is the weakest in a chain of links that joins two records of one dataset.",
    ),
}
_CAUSES = {
    "claim": "The matcher has changed its mind.",
    "matcher": "A different matcher has scored it.",
    "factor": "The matcher has proved less accurate than it claims.",
    "policy": "The policy has changed.",
    "ageing": "Its evidence has grown old.",
    "adoption": "It was in the table before the table was guarded.",
}
OUTCOMES = {
    "success": "the same",
    "failure": "different",
    "partial": "partly the same",
    "indeterminate": "unsure",
}
SAMPLES = {SPOT_CHECK: "Spot check", CERTIFICATE: "Certificate"}
_EVENTS = {
    "application": "Stored",
    "stage": "Set aside",
    "block": "A claim changed nothing",
    "hold": "A claim was held",
    "queue": "Sent for review",
    "removal": "Taken out of the table",
    "legacy": "Found in the table",
    "withdrawal": "Withdrawn",
    "approve": "Approved",
    "reject": "Kept as it was",
    "retract": "Retracted",
    "reinstate": "Reinstated",
    "promote": "Promoted",
    "confirm": "Confirmed",
    "unconfirm": "Confirmation taken back",
    "displace": "Gave way to a rival",
    "reconcile": "Reconciled",
    "undo": "An answer was undone",
}


_CHANGES = {
    "added": "published",
    "removed": "removed",
    "moved": "moved to another tier",
    "rescored": "given a new score",
    "restaged": "kept out for another reason",
    "closed": "taken off the queue",
}


def would_be(change: str, links: int) -> str:
    return f"{links:,} link{'s' * (links != 1)} would be {_CHANGES.get(change, change)}"


def plain(term: object) -> str:
    return str(term).replace("_", " ")


def reason_name(reason: str) -> str:
    return REASONS[reason][0] if reason in REASONS else plain(reason).capitalize()


def why(item: Item) -> str:
    reason = item["reason"]
    sentences = [REASONS[reason][1] if reason in REASONS else f"The gate found: {plain(reason)}."]
    if item["held"] and item["stored_score"] is not None:
        sentences.append(
            f"It stands at {item['stored_score']}, and would be {item['proposed_score']}."
        )
    if (item["held"] or item["cause"] == "adoption") and item["cause"] in _CAUSES:
        sentences.append(_CAUSES[item["cause"]])
    return " ".join(sentences)


def standing(link: Link) -> str:
    if link.published:
        return "Confirmed" if link.confirmed else "Published"
    if link.retracted:
        return "Retracted"
    return "Known to be false" if link.known_false else "Not published"


def happened(event: Item) -> str:
    if event["result"] in OUTCOMES:
        return f"Judged {OUTCOMES[event['result']]}"
    what = event["result"] or event["kind"]
    text = _EVENTS.get(what, plain(what).capitalize())
    return f"{text}: {reason_name(event['reason']).lower()}" if event["reason"] else text


def bare_id(end: End) -> str:
    """For where its dataset is shown beside it."""
    return str(end).removeprefix(f"{end.dataset}:") or str(end)


def pair(link: Link) -> str:
    return " and ".join(record.title for record in link.records)


def summary(answered: Answered) -> str:
    """The last answer, with the scores that a sample had kept hidden."""
    link, outcome = answered.outcomes[-1] if answered.outcomes else (answered.before.link, None)
    if answered.answer.choice == "none":
        return "You said that none of the rivals is right."
    if outcome in (SUCCESS, FAILURE):
        text = f"You said that {pair(link)} are {OUTCOMES[outcome]}."
    else:
        text = f"You were unsure about {pair(link)}."
    if answered.answer.decide or not link.claims:
        return text
    scores = (f"{each['score']} from {each['matcher'] or 'its matcher'}" for each in link.claims)
    return f"{text} Its score was {', '.join(scores)}."
