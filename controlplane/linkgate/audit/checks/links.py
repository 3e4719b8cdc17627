"""The pass link by link: folds each one's events, and hands the result to the other checks."""

from collections.abc import Callable
from operator import attrgetter

from linkgate.audit.checks.bodies import DECISION_KINDS, LINK_KINDS
from linkgate.audit.checks.facts import Fact, Facts, Link
from linkgate.audit.checks.history import History
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.rivals import RivalCheck
from linkgate.audit.checks.rows import RowCheck
from linkgate.audit.checks.scores import ScoreCheck
from linkgate.audit.checks.seats import SeatCheck
from linkgate.audit.checks.timeline import Timeline
from linkgate.plpython.rules.lineage.remnants import ERASED, is_stand_in

_MAY_BE_MOVES = frozenset({"rekey", ERASED})
_kind_of = attrgetter("kind")


class LinkPass:
    def __init__(
        self,
        timeline: Timeline,
        findings: Findings,
        first_id: int,
        scores: ScoreCheck,
        rivals: RivalCheck,
        seats: SeatCheck,
        rows: RowCheck | None,
    ) -> None:
        """Of a link with no event from `first_id` on, only the outcomes may have been read."""
        self._timeline, self._findings, self._first_id = timeline, findings, first_id
        self._scores, self._rivals, self._seats, self._rows = scores, rivals, seats, rows

    def run(self, facts: Facts, advance: Callable[[int], None]) -> None:
        for link in facts.links(advance):
            self._outcomes(link)
            if not self._first_id or self._was_read_whole(link):
                self._replay(link)
        self._rivals.add_notes()
        self._seats.finish()
        if self._rows:
            self._rows.add_notes()

    def _was_read_whole(self, link: Link) -> bool:
        is_new = any(each.kind in LINK_KINDS or each.id >= self._first_id for each in link.facts)
        return is_new or not link.found.keys() <= {"cited", "seat"}

    def _replay(self, link: Link) -> None:
        timeline, guard = self._timeline, self._timeline.guards.get(link.table)
        history = History(guard.event_id if guard else None, timeline.last_archive)
        tenures = self._seats.tenures_of(link, history) if guard else None
        for fact in _since_any_erasure(link.facts) if timeline.last_archive else link.facts:
            if tenures:
                tenures.advance_to(fact.id)
            if problem := history.add(fact):
                self._add(link, "verdict", problem, fact.id)
            if tenures:
                tenures.follow(fact)
        if tenures:
            tenures.close()
        if "cited" in link.found:
            self._rivals.bear_out(link)
        if "seat" in link.found:
            for problem in self._seats.waiting_problems(link):
                self._add(link, "seat", problem)
        for problem in self._rows.problems(link, guard, history) if self._rows else ():
            self._add(link, "link", problem)

    def _outcomes(self, link: Link) -> None:
        """Each must be of the claim that it cites. The replay holds a correction to its pair's."""
        outcomes = [each for each in link.facts if each.kind == "outcome"]
        if not outcomes:
            return
        by_id = {each.id: each for each in link.facts}
        if len(outcomes) > 1 or not _MAY_BE_MOVES.isdisjoint(map(_kind_of, link.facts)):
            self._scores.add_related(each.id for each in outcomes)
        for outcome in outcomes:
            body = outcome.body
            if outcome.id < self._first_id or body.supersedes or (body.trial and not body.claim):
                continue
            if not _is_of(outcome, by_id.get(body.claim or 0)):
                message = "its claim is not that of the event it cites"
                self._findings.add("outcome", message, outcome.id)

    def _add(self, link: Link, check: str, problem: str, id: int | None = None) -> None:
        self._findings.add(check, problem, id, self._timeline.name_of(link.table), link.key)


def _is_of(outcome: Fact, cited: Fact | None) -> bool:
    if cited is None or cited.id >= outcome.id:
        return False
    said, claim = outcome.body, cited.body
    is_claim = cited.kind in DECISION_KINDS and claim.score is not None
    if cited.kind == ERASED or not is_claim:  # of an erased link's claim only the key is left
        return cited.kind == ERASED and is_stand_in(cited.key)
    return (said.matcher, said.context, said.claimed_score, said.score) == (
        claim.matcher,
        claim.context,
        claim.claimed_score,
        claim.score,
    )


def _since_any_erasure(facts: list[Fact]) -> list[Fact]:
    """An archive leaves each link an event. Where none is left, the link was erased after it, and
    what the file holds of it says nothing of the table."""
    for archive in sorted({each.archived_by for each in facts if each.archived_by}, reverse=True):
        later = [each for each in facts if not each.archived_by or each.archived_by > archive]
        if not later or later[0].id > archive:
            return later
    return facts
