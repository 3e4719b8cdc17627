"""Why an item is in the queue, and what deciding it does, in a curator's words."""

from typing import NamedTuple

from linkgate.review.queue import Item


class Reason(NamedTuple):
    name: str
    why: str


REASONS = {
    "conflict": Reason("Rival links", "A record may have only one such link."),
    "score_drop": Reason(
        "Score fell", "Its score has fallen too far to be changed without a person."
    ),
    "verified_downgrade": Reason(
        "No longer verified",
        "It was verified, and would now be only probable. Only a person can lower it.",
    ),
    "speculative": Reason("Score too low", "Its score is too low for it to be published."),
    "weak_evidence": Reason("Weak evidence", "Its evidence is too weak for it to be published."),
    "failed_outcome": Reason(
        "Reported false", "Somebody has reported that these records are different."
    ),
    "disagreement": Reason(
        "Matchers disagree", "One matcher makes this link, and another doubts it."
    ),
    "withdrawn": Reason("Withdrawn", "The matcher that made this link no longer claims it."),
    "flagged": Reason("Flagged", "Whoever wrote this link asked for a person to check it."),
    "entity_conflict": Reason(
        "Chain of links",
        "It is the weakest in a chain of links that joins two records of one dataset.",
    ),
}
_CAUSES_OF_A_HOLD = {
    "claim": "The matcher has changed its mind.",
    "matcher": "A different matcher has scored it.",
    "factor": "The matcher has proved less accurate than it claims.",
    "policy": "The policy has changed.",
    "ageing": "Its evidence has grown old.",
}
_OTHER_CAUSES = {
    "adoption": "It was in the table before the table was guarded.",
    "rival": "A rival has come that scores higher than the stored link.",
    "tie": "A rival has come that scores exactly as high as the stored link.",
}


def plain(term: object) -> str:
    return str(term).replace("_", " ")


def reason_name(reason: str) -> str:
    return REASONS[reason].name if reason in REASONS else plain(reason).capitalize()


def why(item: Item) -> str:
    reason, cause = item["reason"], item["cause"]
    sentences = [REASONS[reason].why if reason in REASONS else f"The gate found: {plain(reason)}."]
    if item["held"] and item["stored_score"] is not None:
        sentences.append(
            f"It stands at {item['stored_score']}, and would be {item['proposed_score']}."
        )
    if item["held"] and cause in _CAUSES_OF_A_HOLD:
        sentences.append(_CAUSES_OF_A_HOLD[cause])
    if cause in _OTHER_CAUSES:
        sentences.append(_OTHER_CAUSES[cause])
    return " ".join(sentences)


def choices(item: Item) -> dict[str, str]:
    """The decisions that make sense for a described item, each with what it does."""
    if item["known_false"]:
        return {
            "retract": "removes the link, and no matcher can bring it back",
            "confirm": "overrules the outcome, and publishes the link at 100",
        }
    return {
        **_on_the_item(item),
        "confirm": "says that you have checked it: it stays at 100, whatever matchers claim",
        "retract": "removes the link, and no matcher can bring it back",
    }


def _on_the_item(item: Item) -> dict[str, str]:
    if item["held"]:
        return {"approve": "applies the proposal", "reject": "keeps the link as it is stored"}
    if item["cause"] in ("rival", "tie"):
        if all(rival["stored"] for rival in item["rivals"]):
            return {"reject": "keeps this link, whose rival has gone since"}
        return {
            "approve": "stores the strongest rival in this link's place",
            "reject": "keeps this link ahead of these rivals",
        }
    if item["cause"] == "adoption":
        return {"approve": "judges the row again, without regard to its age"}
    if item["reason"] == "withdrawn":
        return {"approve": "drops the link until it is claimed again", "reject": "keeps the link"}
    if item["reason"] == "disagreement":
        return {"reject": "keeps the link, and does not ask about this doubt again"}
    return {"approve": "keeps the link, and closes the item"}
