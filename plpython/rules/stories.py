"""What one link's events add up to: who claims it, and what people have said of it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .calibration.outcomes import Recorded
from .claims import Claim
from .known_false import Falsity
from .names import normalise
from .verdict import Verdict

# A stamp that ends in one of these marks a reviewer's step, which is no matcher's new claim.
REVIEWED = frozenset({"approved", "promoted", "rescored", "reconciled", "confirmed"})
RESCORING_CAUSES = ("factor", "policy", "ageing")
DECISION_KINDS = ("application", "stage", "hold", "block")


class Told(NamedTuple):
    """An event of a link."""

    id: int
    micros: int
    kind: str
    body: Mapping[str, Any]
    evidence: str | None  # of its claim or proposal, as it was written

    @property
    def claim(self) -> Claim:
        body = self.body.get("proposal") or self.body.get("dissent") or self.body
        tier = body.get("claimed_tier", body["tier"])
        names = (body.get("matcher"), body.get("context"))
        return Claim(body["claimed_score"], tier, self.evidence, body["method"], *names)


class Story:
    """Takes the events in id order."""

    def __init__(self, guard_event: int = 0) -> None:
        self.guard_event = guard_event  # items from an earlier time under guard are gone
        self.events: list[Told] = []
        self.since_rekey: list[Told] = []  # the events that have not moved to another key
        self.claims: dict[str | None, Told] = {}  # each matcher's latest valid one
        self.pairs: dict[str | None, Recorded] = {}  # each matcher's latest outcome
        self.falsity = Falsity()
        self.withdrawn: set[str | None] = set()  # matchers
        self.retracted = False
        self.stored = False
        self.staged: Told | None = None  # while it waits in DB1
        self.item: list[Told] = []  # the events of its open review item
        # While its row lasts:
        self.shown: list[Told] = []  # the events of all its items
        self.rejected: list[Told] = []  # those that a reviewer turned down
        self.preferred_to: list[dict[str, Any]] = []  # keys of rivals that a reviewer put second
        self._deleted = 0
        self._versions: dict[tuple[Any, ...], int] = {}
        self._proposed: set[tuple[Any, ...]] = set()

    @property
    def last_id(self) -> int:
        return self.events[-1].id if self.events else 0

    @property
    def is_outranked(self) -> bool:
        return self.staged is not None and self.staged.body["reason"] == "outranked"

    @property
    def has_tied(self) -> bool:
        return any(e.kind == "queue" and e.body.get("cause") == "tie" for e in self.events)

    @property
    def proposal(self) -> Told | None:
        """The event that its open item stands at."""
        return next((each for each in reversed(self.item) if not each.body.get("aside")), None)

    @property
    def moved_to(self) -> dict[str, Any] | None:
        """The key that a rekey gave it, unless this one has come into use again."""
        last = next((each for each in reversed(self.events) if each.kind == "rekey"), None)
        return last.body.get("to") if last and not self.claims else None

    def until(self, id: int) -> "Story":
        """As it was before that event."""
        earlier = Story(self.guard_event)
        for event in self.events:
            if event.id < id:
                earlier.add(event)
        return earlier

    def standing_claims(self) -> list[Told]:
        """A claim stands until its matcher withdraws it or a writer deletes the link."""
        claims = self.claims.items()
        return [
            c for matcher, c in claims if matcher not in self.withdrawn and c.id > self._deleted
        ]

    def was_rejected(self, claim: Claim, score_drop: int, against: set[str]) -> bool:
        """`against` has the normalised names of the claim's signals that speak against the link."""
        for event in self.rejected:
            said = event.body.get("proposal") or event.body.get("dissent")
            if (
                said
                and is_objection(event)
                and said.get("matcher") == claim.matcher
                and claim.score > said["claimed_score"] - score_drop
                and against <= names_against(said["evidence"])
            ):
                return True
        return False

    def rejected_rescoring(self, version: int, verdict: Verdict, policy_version: int) -> bool:
        """Whether a reviewer turned down this very result of a new factor or policy."""
        for _, _, _, body, _ in self.rejected:
            if body["cause"] in RESCORING_CAUSES and body["version"] == version and verdict.step:
                stamp = body["proposal"]["stamp"]
                was = (body["proposal"]["score"], stamp[3], stamp[1])
                if was == (verdict.score, verdict.step.factor, policy_version):
                    return True
        return False

    def add(self, event: Told) -> None:
        id, _, kind, body, _ = event
        self.events.append(event)
        self.falsity.add(id, kind, body)
        if kind == "rekey" and "to" in body:
            self.since_rekey, self.claims, self.staged = [], {}, None
        elif body.get("cause") != "rekey" or kind != "removal":
            self.since_rekey.append(event)
        if kind in DECISION_KINDS:
            self._decided(event)
        elif kind == "outcome":
            self.pairs[body.get("matcher")] = Recorded(id, body)
        elif kind == "queue":
            if id > self.guard_event:
                self.item = [*self.item, event] if "item" in body else [event]
                self.shown.append(event)
            if "proposal" in body:
                self._proposed.add(identity_of(body["proposal"]))
        elif kind == "review":
            self._reviewed(body)
        elif kind == "withdrawal":
            self.withdrawn.add(body.get("matcher"))
        elif kind == "legacy":
            self.stored = True
        elif kind == "removal":
            self.stored, self._versions = False, {}
            self.item, self.shown, self.rejected, self.preferred_to = [], [], [], []
            if body["cause"] == "delete":
                self._deleted = id

    def _decided(self, event: Told) -> None:
        kind, body = event.kind, event.body
        if kind == "application":
            self.stored, self.staged = True, None
        elif kind == "stage":
            self.staged = event
        if "stamp" not in body or body["stamp"][-1] in REVIEWED:
            return
        matcher = body.get("matcher")
        if kind == "hold" and "moved" not in body and identity_of(body) not in self._proposed:
            return  # it was rolled back, and only its durable audit is left
        if kind == "application":
            # A table's own trigger can store a later version before this one is logged.
            life = (body["stamp"][0], matcher)
            if body["version"] < self._versions.get(life, 0):
                return
            self._versions[life] = body["version"]
        self.claims[matcher] = event
        self.withdrawn.discard(matcher)

    def _reviewed(self, body: Mapping[str, Any]) -> None:
        action = body["action"]
        if action in ("retract", "reinstate"):
            self.retracted = action == "retract"
        self.preferred_to += body.get("preferred_to", ())
        if self.item and body.get("item") == self.item[0].id:
            if action == "reject":
                self.rejected += self.item
            elif action == "approve":  # with no proposal to apply, it too keeps the link
                self.rejected += [each for each in self.item if "dissent" in each.body]
            self.item = []


def is_objection(queued: Told) -> bool:
    """A claim that is held only because an earlier one is may well agree with the stored link."""
    body = queued.body
    return "dissent" in body or (
        "proposal" in body and (body["reason"] != "pending_review" or "objection" in body)
    )


def names_against(signals: Iterable[Mapping[str, Any]]) -> set[str]:
    return {normalise(each["signal_name"]) for each in signals if each["weight"] < 0}


def identity_of(claim: Mapping[str, Any]) -> tuple[Any, ...]:
    return claim.get("matcher"), claim.get("context"), claim["claimed_score"]
