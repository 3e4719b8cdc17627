"""What a verification finds."""

from dataclasses import dataclass

MAX_LISTED = 100
_MAX_SHOWN = 300


@dataclass(frozen=True)
class Problem:
    check: str  # one of those that docs/verification.md lists
    message: str
    event_id: int | None = None
    link_table: str | None = None
    link_key: str | None = None

    def __str__(self) -> str:
        subject = []
        if self.event_id is not None:
            subject.append(f"event {self.event_id}")
        if self.link_key is not None:
            subject.append(f"link {self.link_key[:_MAX_SHOWN]} of {self.link_table}")
        return f"{', '.join(subject)}: {self.message}" if subject else self.message


class Findings:
    """Counts every problem and keeps the earliest, since one edit can fail all that follows it."""

    def __init__(self) -> None:
        self.count = 0
        self.notes: list[str] = []
        self._kept: list[Problem] = []

    def add(
        self,
        check: str,
        message: str,
        event_id: int | None = None,
        table: str | None = None,
        key: str | None = None,
    ) -> None:
        self.count += 1
        self._kept.append(Problem(check, message, event_id, table, key))
        if len(self._kept) >= 2 * MAX_LISTED:
            self._kept = self.first()

    def first(self) -> list[Problem]:
        """Events by id, then checkpoints, then the rest in the order found."""

        def rank(problem: Problem) -> tuple[bool, bool, int]:
            return problem.event_id is None, problem.check != "checkpoint", problem.event_id or 0

        ranked = sorted(self._kept, key=rank)
        # A flood of bad events must not crowd out what the tree and the checkpoints say.
        named = [problem for problem in ranked if problem.event_id is not None]
        others = ranked[len(named) :][: max(MAX_LISTED // 10, MAX_LISTED - len(named))]
        return named[: MAX_LISTED - len(others)] + others
