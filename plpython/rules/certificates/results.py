"""What a sample's outcomes certify, in figures and in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

from . import bounds
from .draws import Draw, exactly
from .labels import Label, Sampled

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Certificate:
    """A row of linkgate.certificates. The counts are None until the sample is taken."""

    id: int
    link_table: str
    tier: str | None
    drawn_at: datetime
    number: int  # among the table's draws
    confidence: float
    target: float | None
    assumed: float | None
    nonce: str | None
    tree_size: int
    root: str
    db_role: str
    state: str = "opened"  # then unfinished, and at last finished, or failed if short of its target
    links: int | None = None
    sampled: int | None = None
    false: int | None = None
    unanswered: int | None = None  # with no outcome, or an indeterminate or partial one
    unlabelled: int | None = None  # with no outcome
    labelled_before: int | None = None
    corrected: int | None = None  # a success that was another outcome after the draw
    at_most_false: int | None = None
    precision: float | None = None
    sentence: str = ""


@dataclass(frozen=True)
class Movement:
    """The table now, beside a certificate's set. The bound takes every added link as false."""

    added: int
    removed: int
    links: int
    at_most_false: int
    precision: float | None
    sentence: str


def reaches(result: Certificate | Movement, precision: float) -> bool:
    """No precision is certified of no links."""
    if not result.links or result.at_most_false is None:
        return False
    return result.at_most_false <= bounds.most_allowed(result.links, exactly(precision))


def opened(draw: Draw, table: str, number: int) -> Certificate:
    _, tier, nonce, confidence, target, assumed = draw.request
    return Certificate(
        *(draw.id, table, tier, _EPOCH + timedelta(microseconds=draw.micros), number),
        *(confidence, target, assumed, nonce),
        *(draw.body["tree_size"], draw.body["root"], draw.body["role"]),
        sentence=f"Certificate {draw.id}, draw {number} of {table}, has no sample yet.",
    )


def tallied(blank: Certificate, links: int, sample: Sequence[Sampled]) -> Certificate:
    outcomes = [link.outcome for link in sample]
    against = len(sample) - outcomes.count("success")
    bound = bounds.at_most_false(links, len(sample), against, exactly(blank.confidence))
    result = replace(
        blank,
        state="unfinished" if None in outcomes else "finished",
        links=links,
        sampled=len(sample),
        false=outcomes.count("failure"),
        unanswered=against - outcomes.count("failure"),
        unlabelled=outcomes.count(None),
        labelled_before=sum(link.labels[-1].event_id < blank.id for link in sample if link.labels),
        corrected=sum(_was_corrected(link.labels, blank.id) for link in sample),
        at_most_false=bound,
        precision=_precision(links, bound),
    )
    if result.state == "finished" and result.target and not reaches(result, result.target):
        result = replace(result, state="failed")
    return replace(result, sentence=_sentence(result, links, bound))


def moved(result: Certificate, added: int, removed: int, false_removed: int) -> Movement:
    """`false_removed` are those of the removed that the sample found false."""
    links = (result.links or 0) + added - removed
    bound = min((result.at_most_false or 0) + added - false_removed, links)
    sentence = "No link has been added or removed since."
    if added or removed:
        sentence = f"Since then {_links(added)} added and {removed:,} removed"
        if false_removed:
            sentence += f" ({false_removed:,} found false by the sample)"
        if links:
            sentence += f", so at most {_share(bound, links)} of today's {links:,} are false"
        sentence += ", even if every added link is." if added else "."
    return Movement(added, removed, links, bound, _precision(links, bound), sentence)


def percent(share: float) -> str:
    return f"{share * 100:.10g}%"


def _was_corrected(labels: Sequence[Label], draw: int) -> bool:
    """Also where the outcome that it replaced is from before the draw."""
    if not labels or labels[-1].outcome != "success" or labels[-1].event_id < draw:
        return False
    at_the_draw = [label for label in labels if label.event_id < draw][-1:]
    since = [label for label in labels if label.event_id > draw]
    return any(label.outcome != "success" for label in at_the_draw + since)


def _precision(links: int, false: int) -> float | None:
    return (links - false) / links if links else None


def _links(count: int) -> str:
    return "1 link was" if count == 1 else f"{count:,} links were"


def _share(false: int, links: int) -> str:
    """Rounded up, so that the words never claim more than the count."""
    places = 1 if false * 100 >= links else 2
    return f"{false:,} ({-(-false * 100 * 10**places // links) / 10**places:g}%)"


def _sentence(result: Certificate, links: int, bound: int) -> str:
    day = f"{result.drawn_at.day} {result.drawn_at:%B %Y}"
    which = f"{result.tier} links" if result.tier else "links"
    name = f"certificate {result.id}, draw {result.number} of that table"
    if not links:
        return f"{result.link_table} had no published {which} on {day} to certify ({name})."
    counts = f"{result.sampled:,} sampled, {result.false:,} false"
    if result.unanswered:
        counts += f", {result.unanswered:,} unanswered and counted as false"
    if result.corrected:
        counts += f", {result.corrected:,} corrected to true"
    return (
        f"At most {_share(bound, links)} of the {links:,} {which} published in {result.link_table} "
        f"on {day} are false, with {percent(result.confidence)} confidence ({name}: {counts})."
    )
