"""The gate's terms in a curator's words."""

from linkgate.review.answers import FAILURE, SUCCESS, Answered
from linkgate.review.cases import Link
from linkgate.review.labelling import CERTIFICATE, SPOT_CHECK
from linkgate.review.queue import Item
from linkgate.review.reasons import plain, reason_name
from linkgate.review.records import End

OUTCOMES = {
    "success": "the same",
    "failure": "different",
    "partial": "partly the same",
    "indeterminate": "unsure",
}
SAMPLES = {SPOT_CHECK: "Spot check", CERTIFICATE: "Certificate"}
_KEPT_OUT = {
    "outranked": "Not published: lost to a rival",
    "speculative": "Not published: score too low",
    "weak_evidence": "Not published: weak evidence",
}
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
    "rekey": "A record's id was changed",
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


def standing(link: Link) -> str:
    if link.published:
        return "Confirmed" if link.confirmed else "Published"
    if link.retracted:
        return "Retracted"
    if link.known_false:
        return "Known to be false"
    reasons = (each["reason"] for each in reversed(link.history) if each["kind"] == "stage")
    return _KEPT_OUT.get(next(reasons, ""), "Not published")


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
