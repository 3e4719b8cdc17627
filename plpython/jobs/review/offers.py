"""What reconcile makes of one link: its claims under today's factors, and the step that follows."""

from typing import NamedTuple

from ...gate.judge import Judge
from ...rules import rivals
from ...rules.claims import Claim
from ...rules.evidence.reader import total_weight
from ...rules.known_false import FAILED_OUTCOME
from ...rules.rivals import Contender
from ...rules.stories import RESCORING_CAUSES, Story, Told
from ...rules.verdict import PASS, Verdict, outranked, vouched_for
from ...store.layout import Key
from .links import Link

ADDED, REMOVED, MOVED, RESCORED = "added", "removed", "moved", "rescored"
RESTAGED, CLOSED = "restaged", "closed"  # only DB1's reason changes; only an item goes
_OWN_REASONS = ("conflict", "outranked", "withdrawn", FAILED_OUTCOME)


class Offer(NamedTuple):
    claim: Claim
    verdict: Verdict
    event: Told | None  # None for the claim that the row holds
    contender: Contender


class Step(NamedTuple):
    change: str
    why: str
    offer: Offer | None = None


class Offers:
    def __init__(
        self, judge: Judge, link: Link, identity: Key | None, now: float, unconfirmed: bool = False
    ) -> None:
        self._judge, self.link, self._story = judge, link, link.story
        self.seats = judge.layout.seats(identity) if identity and judge.layout.has_seats else ()
        self._key = tuple(map(identity.__getitem__, judge.layout.table.key)) if identity else ()
        self._published = bool(link.row and judge.rows.has_verdict(link.row))
        self._unconfirmed = unconfirmed
        self.is_false = bool(link.story.falsity.since(judge.rules.policy))
        self.is_published = self._published and not self.is_false
        # A row that is not adopted, or failed for another reason than rivals, is left to a person.
        self._takes_part = self._published or (
            _legacy_reason(link.story) in ("outranked", "conflict", "speculative")
            if link.row
            else not link.story.stored
        )
        self._all: list[Offer] = []
        if identity and self._takes_part and not (self.is_false or link.story.retracted):
            self._all = self._gather(now)
        self.best = _strongest([each for each in self._all if each.verdict.stands])

    def step(self, rival: Key | None) -> Step | None:
        """`rival` is the link that beats this one, if one does."""
        story, best = self._story, self.best
        if self.link.row and (self.is_false or story.retracted):
            return Step(REMOVED, "known_false" if self.is_false else "retracted")
        if not self._takes_part or (self.link.row and not self._published and not best):
            return None
        if best and rival:
            loser = best._replace(verdict=outranked(best.verdict))
            if self._published or (self.link.row and best.verdict.action is PASS):
                return Step(REMOVED, "outranked" if self._published else "legacy", loser)
            return (
                None if self.link.row or story.is_outranked else Step(RESTAGED, "outranked", loser)
            )
        if self._published:
            return self._for_published()
        if best is None:
            return None
        was = story.staged.body["reason"] if story.staged else _legacy_reason(story)
        if best.verdict.action is PASS:
            return Step(ADDED, was or "reinstated", best)
        return (
            None if self.link.row or was == "speculative" else Step(RESTAGED, "speculative", best)
        )

    @property
    def settles_item(self) -> bool:
        """Score drops, disagreements and writers' flags are for a person."""
        events = self._story.item
        return bool(events) and all(
            each.body["reason"] in _OWN_REASONS or each.body["cause"] in RESCORING_CAUSES
            for each in events
        )

    def _for_published(self) -> Step | None:
        judge, row = self._judge, self.link.row
        assert row
        own = next((each for each in self._all if each.event is None), None)
        passing = [each for each in self._all if each.verdict.action is PASS]
        if own in passing and judge.layout.table.keep == "latest":
            passing = [own]
        elif own in passing:  # a claim that waits for a reviewer, or was rejected, replaces nothing
            passing = [each for each in passing if not (each.event and _was_held(each.event))]
        chosen = _strongest(passing)
        if (
            own
            and chosen in (own, None)
            and (self._is_stored(own) or self._was_rejected(own.verdict))
        ):
            return Step(CLOSED, "settled") if self.settles_item else None
        if chosen is None:
            offer = own or self.best or next(iter(self._all), None)
            return Step(REMOVED, str(offer.verdict.reason) if offer else "withdrawn", offer)
        was, tier = row[judge.column["confidence_tier"]], chosen.verdict.tier
        if was != tier:
            return Step(MOVED, f"{was} to {tier}", chosen)
        return Step(RESCORED, "factor" if chosen is own else "matcher", chosen)

    def _gather(self, now: float) -> list[Offer]:
        judge, story, row = self._judge, self._story, self.link.row
        claims: dict[str | None, tuple[Claim, Told | None]] = {
            (claim := told.claim).matcher: (claim, told) for told in story.standing_claims()
        }
        purpose = None
        if row and not self._unconfirmed:
            own, purpose = judge.rows.claimed(row), judge.rows.purpose(row)
            if purpose == "confirmed":
                contender = judge.contender(self._key, self.seats, own)
                verdict = judge.rules.confirmed(
                    judge.rules.weighers.of(own.matcher).weigh(own.evidence, now)
                )
                return [Offer(own, verdict, None, contender._replace(stored=True, confirmed=True))]
            if own.matcher not in story.withdrawn or _was_kept(story):
                claims[own.matcher] = (own, None)
        offers = []
        for claim, event in claims.values():
            verdict = judge.rules.appraise(claim, now)
            if row and event is None and _was_vouched_for(story, verdict):
                verdict = vouched_for(verdict)
            if verdict.step:
                # Exact sums are slow, and settle only ties.
                weight = total_weight(claim.evidence) if self.seats or len(claims) > 1 else 0
                # A tie goes to a stored link only if it would stay, or a second run would differ.
                stays = self._published and (verdict.action is PASS or self._was_rejected(verdict))
                strength = (claim.score, weight, verdict.step.score, stays)
                contender = Contender(
                    self._key, self.seats, claim.matcher, *strength, context=claim.context
                )
                offers.append(Offer(claim, verdict, event, contender))
        return offers

    def _is_stored(self, own: Offer) -> bool:
        assert self.link.row
        column, verdict = self._judge.column, own.verdict
        fields = ("confidence_score", "confidence_tier", "evidence_level")
        stored = tuple(self.link.row[column[field]] for field in fields)
        same = verdict.action is PASS and stored == (verdict.score, verdict.tier, verdict.level)
        return same or own.contender.confirmed

    def _was_rejected(self, verdict: Verdict) -> bool:
        assert self.link.row
        version = self.link.row[self._judge.column["link_version"]]
        return self._story.rejected_rescoring(version, verdict, self._judge.policy_version)


def _strongest(offers: list[Offer]) -> Offer | None:
    """Of one link's offers. A full tie goes to the one that its row holds."""
    if len(offers) < 2:
        return next(iter(offers), None)
    by_claim = {each.contender._replace(stored=each.event is None): each for each in offers}
    return by_claim[rivals.strongest(by_claim)]


def _legacy_reason(story: Story) -> str | None:
    last = next((e for e in reversed(story.events) if e.kind in ("legacy", "removal")), None)
    return last.body.get("reason") if last else None


def _was_held(event: Told) -> bool:
    return event.kind == "hold" or event.body.get("reason") == "rejected"


def _was_kept(story: Story) -> bool:
    """Whether a reviewer kept the link after its matcher last withdrew it."""
    withdrawal = max(each.id for each in story.events if each.kind == "withdrawal")
    return any(e.body["reason"] == "withdrawn" and e.id > withdrawal for e in story.rejected)


def _was_vouched_for(story: Story, verdict: Verdict) -> bool:
    """Whether a reviewer stored this claim in spite of evidence that was no stronger."""
    for event in reversed(story.events):
        if event.kind == "application" and event.body["stamp"][-1] not in (
            "rescored",
            "reconciled",
        ):
            by_reviewer = event.body["stamp"][-1] in ("approved", "promoted")
            return bool(by_reviewer and event.body["level"] == verdict.level)
    return False
