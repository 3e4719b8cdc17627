"""A link is known false while its latest outcome is a failure that no reviewer has settled."""

from .calibration.outcomes import Members, outcome_now
from .policy import Policy

FAILED_OUTCOME = "failed_outcome"  # the reason of its review item


class Falsity:
    """Takes one link's events in id order."""

    def __init__(self) -> None:
        self._outcomes: dict[str | None, tuple[int, Members]] = {}  # by matcher
        self._shown: set[int] = set()
        self._settled = False

    def add(self, id: int, kind: str, body: Members) -> None:
        if kind == "outcome":
            if None in self._outcomes and self._outcomes[None][1].get("claimed_score") is None:
                del self._outcomes[None]  # it paired with no claim, and this comes after it
            self._outcomes[body.get("matcher")], self._settled = (id, body), False
        elif kind == "finding":
            self._outcomes, self._settled = {None: (id, body)}, False
        elif kind == "queue" and body.get("reason") == FAILED_OUTCOME:
            self._shown.add(id)
            # 0.1.0 logged nothing else for a failure that had no claim to be paired with.
            self._outcomes = self._outcomes or {None: (id, {"outcome": "failure"})}
        elif kind == "review":
            if body.get("action") == "confirm" or body.get("proposal_event") in self._shown:
                self._settled = True
        elif kind == "removal" and body.get("cause") in ("delete", "retract"):
            self._settled = False

    @property
    def has_outcome(self) -> bool:
        return bool(self._outcomes)

    def outcome(self, policy: Policy) -> str | None:
        return self._latest(policy)[1]

    def since(self, policy: Policy) -> int | None:
        """The event that makes the link known false under this policy's words, if one does."""
        id, outcome = self._latest(policy)
        return id if outcome == "failure" and not self._settled else None

    def _latest(self, policy: Policy) -> tuple[int, str | None]:
        """Being unsure of one matcher's claim says nothing against what was found of another's."""
        latest: tuple[int, str | None] = (0, None)
        for id, body in self._outcomes.values():
            if id > latest[0] and (outcome := outcome_now(policy, body)) != "indeterminate":
                latest = (id, outcome)
        return latest
