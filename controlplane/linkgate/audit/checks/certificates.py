"""Draws every certificate's sample again, and recomputes its bound."""

import heapq
from collections import defaultdict
from functools import partial
from typing import Annotated

import msgspec

from linkgate.audit.checks.facts import Facts
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.published import Published, PublishedReplay
from linkgate.audit.checks.timeline import Timeline
from linkgate.audit.checks.tree import TreeCheck
from linkgate.audit.records import Event, Int8
from linkgate.plpython.rules.certificates import labels, results
from linkgate.plpython.rules.certificates.draws import Draw, commitment, lot
from linkgate.plpython.rules.certificates.results import Certificate
from linkgate.plpython.rules.policy import Policy

_YEAR_9000 = 221_845_392_000_000_000


class _DrawBody(msgspec.Struct):
    seal: Int8
    tree_size: Int8
    root: str
    commitment: str
    role: str
    confidence: float
    size: int | None = None
    tier: str | None = None
    nonce: str | None = None
    target: float | None = None
    assumed: float | None = None


class _SampleBody(msgspec.Struct):
    draw: Int8
    secret: str
    links: Annotated[int, msgspec.Meta(ge=0)]
    sample: list[Int8]


class _Redraw:
    """Takes the links of a draw's set in any order, and keeps only those with the lowest lots."""

    def __init__(self, draw: Draw, event_id: int, recorded: _SampleBody) -> None:
        self.event_id = event_id
        self.recorded = recorded
        self.links = 0
        self._request = draw.request
        self._seed = draw.seed(recorded.secret)
        self._lowest: list[tuple[int, Published]] = []

    def add(self, link: Published) -> None:
        if self._request.tier in (None, link.tier):
            self.links += 1
            is_full = len(self._lowest) >= len(self.recorded.sample)
            push = heapq.heappushpop if is_full else heapq.heappush
            push(self._lowest, (-int.from_bytes(lot(self._seed, link.event_id)), link))

    @property
    def sample(self) -> list[Published]:
        return [link for _, link in sorted(self._lowest, reverse=True)]

    def problem(self) -> str | None:
        recorded = self.recorded
        if recorded.links != self.links:
            return f"it counts {recorded.links:,} published links, and the log {self.links:,}"
        if len(recorded.sample) != self._request.size_for(self.links):
            return "its sample is not of the size that the draw asked for"
        if recorded.sample != [link.event_id for link in self.sample]:
            return "its sample is not the one that the seed draws"
        return None


class CertificateCheck:
    def __init__(
        self, facts: Facts, timeline: Timeline, findings: Findings, is_whole: bool
    ) -> None:
        """A run that reads only part of the log has no new sample, and checks no old one."""
        self._findings = findings
        self._is_whole = is_whole
        self._timeline, self._replay = timeline, PublishedReplay(facts, timeline)
        self._draws: dict[str, dict[int, Draw]] = defaultdict(dict)  # by table and id
        self._redraws: dict[int, _Redraw] = {}
        self.results: list[Certificate] = []

    def add_event(self, event: Event, seal: int) -> None:
        """A draw or a sample."""
        if not self._is_whole:
            return
        try:
            if event.kind == "draw":
                problem = self._add_draw(event, seal)
            else:
                problem = self._add_sample(event)
        except (ValueError, RecursionError):
            problem = f"its body is not that of a {event.kind}"
        if problem:
            self._findings.add("certificate", problem, event.id)

    def _add_draw(self, event: Event, seal: int) -> str | None:
        body = msgspec.json.decode(event.body, type=_DrawBody)
        draw = Draw(event.id, event.micros, msgspec.structs.asdict(body))
        if problem := draw.request.problem():
            return problem
        if not 0 <= event.micros < _YEAR_9000 or seal <= body.seal:
            return "it does not come after the seal that it names"
        self._draws[event.link_table or ""][event.id] = draw
        return None

    def _add_sample(self, event: Event) -> str | None:
        body = msgspec.json.decode(event.body, type=_SampleBody)
        draw = self._draws.get(event.link_table or "", {}).get(body.draw)
        if draw is None or body.draw in self._redraws:
            return f"event {body.draw} is not a draw of its table that awaits a sample"
        if commitment(body.secret) != draw.body["commitment"]:
            return "its secret is not the one that the draw was committed to"
        self._redraws[body.draw] = _Redraw(draw, event.id, body)
        return None

    def finish(self, tree: TreeCheck, policy: Policy | None) -> None:
        """Only a certificate with no problem gets a place in `results`."""
        for table, draws in self._draws.items():
            try:
                self._draw_again(table, draws)
                for number, draw in enumerate(draws.values(), 1):
                    if problem := self._problem(draw, tree):
                        self._findings.add("certificate", *problem)
                    elif policy:
                        self.results.append(self._recomputed(table, draw, number, policy))
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
                message = "a policy or an outcome that its table's certificates need is unreadable"
                self._findings.add("certificate", message, min(draws))
        self.results.sort(key=lambda certificate: certificate.id)

    def _draw_again(self, table: str, draws: dict[int, Draw]) -> None:
        by_seal = defaultdict(list)
        for id in draws.keys() & self._redraws.keys():
            by_seal[draws[id].body["seal"]].append(self._redraws[id])
        if by_seal:
            for seal, link in self._replay.under(table, list(by_seal)):
                for redraw in by_seal[seal]:
                    redraw.add(link)
        redraws = (redraw for own in by_seal.values() for redraw in own)
        self._replay.read_labels(table, {link.key for each in redraws for link in each.sample})

    def _problem(self, draw: Draw, tree: TreeCheck) -> tuple[str, int] | None:
        if tree.head_at(draw.body["seal"]) != (draw.body["tree_size"], draw.body["root"]):
            return "its root is not that of its seal", draw.id
        if (redraw := self._redraws.get(draw.id)) and (problem := redraw.problem()):
            return problem, redraw.event_id
        return None

    def _recomputed(self, table: str, draw: Draw, number: int, policy: Policy) -> Certificate:
        blank = results.opened(draw, self._timeline.name_of(table), number)
        if draw.id not in self._redraws:
            return blank
        redraw, events_of = self._redraws[draw.id], partial(self._replay.labels_of, table)
        sample = [labels.follow(policy, id, key, events_of) for id, key, _ in redraw.sample]
        return results.tallied(blank, redraw.links, sample)
