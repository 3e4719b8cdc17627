"""What an agent may tell a person about a link.

The evidence's own wording speaks only of the evidence, which can be strong for a link that the gate
doubts or refuses.
"""

from typing import Any

_DOUBTFUL = ("low", "unknown")  # levels whose own wording claims no match
ALREADY_LINKED = "This link is published already, and the claim changes nothing."
_IN_REVIEW = " A reviewer has been asked to check the link."
_REFUSED = "These records are not linked"
_WAITING = "The published link is unchanged while a reviewer looks at this claim."
_UNCHANGED = "This claim does not change the link that is already stored."
_KNOWN_FALSE = f"{_REFUSED}: the link was checked and found to be false."
_BY_REASON = {
    "speculative": f"{_REFUSED}: a match is only speculative.",
    "weak_evidence": f"{_REFUSED}: the evidence is too weak for what is at stake.",
    "outranked": f"{_REFUSED}: another candidate for one of them is at least as strong.",
    "conflict": f"{_REFUSED}: one of them is linked to another record, and a reviewer will choose.",
    "retracted": f"{_REFUSED}: a reviewer has retracted the link.",
    "known_false": _KNOWN_FALSE,
    "disagreement": "This claim disagrees with the stored link, and a reviewer will look at both.",
    **dict.fromkeys(("confirmed", "weaker_claim", "rejected"), _UNCHANGED),
}


def of_evidence(evidence: dict[str, Any]) -> str:
    wording: str = evidence["wording"]
    if evidence["action"] in ("proceed", "caveat") or evidence["level"] in _DOUBTFUL:
        return wording
    return "These records may match, but the evidence is too weak for what is at stake."


def of_match(tier: str, evidence: dict[str, Any]) -> str:
    wording: str = evidence["wording"]
    if tier == "VERIFIED" or evidence["level"] in _DOUBTFUL:
        return wording
    return wording.replace("records match", "records probably match", 1)


def of_published(link: dict[str, Any]) -> str:
    doubt = _IN_REVIEW if link["requires_review"] else ""
    return of_match(link["confidence_tier"], link["evidence"]) + doubt


def of_report(report: dict[str, Any], evidence: dict[str, Any]) -> str:
    if "known_false" in report.get("flags", ()):
        return _KNOWN_FALSE
    if report["status"] == "PASSED":
        return of_match(report["tier"], evidence)
    if report.get("held"):
        return _WAITING
    return _BY_REASON.get(report["reason"], "This claim was not accepted, so it shows nothing.")


def of_state(state: str) -> str:
    """For a link that is not published."""
    return _BY_REASON.get(state, "No link between these records is published.")
