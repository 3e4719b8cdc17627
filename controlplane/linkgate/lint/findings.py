"""What the linter reports."""

from dataclasses import dataclass
from enum import StrEnum


class Rule(StrEnum):
    TRIGGER = "trigger"
    REPLICA_MODE = "replica-mode"
    TRUNCATE = "truncate"
    DELETE = "delete"
    KEY_CHANGE = "key-change"
    MISSING_COLUMN = "missing-column"
    COLUMN = "column"
    TABLE = "table"
    GATE_OBJECT = "gate-object"
    UNJUDGED = "unjudged"


@dataclass(frozen=True)
class Flaw:
    """A finding before it has a file. Without a line, it is on its statement's first."""

    rule: Rule
    message: str
    line: int | None = None


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    rule: Rule
    message: str
    allowed: bool  # by a comment on the line above


class CannotJudge(Exception):
    """Raised with the reason, wherever reading a statement has to stop."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.flaw = unjudged(reason, line)


def unjudged(reason: str, line: int | None = None) -> Flaw:
    return Flaw(Rule.UNJUDGED, f"Cannot be judged: {reason}. Review it by hand.", line)
