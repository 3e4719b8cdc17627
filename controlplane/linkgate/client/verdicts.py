"""The gate's report on one claim, and the exception that carries it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from linkgate.errors import Refused
from linkgate.plpython.pg.errors import BLOCKED

_WARNED = "01L01"


@dataclass(frozen=True)
class Report:
    status: Literal["PASSED", "BLOCKED"]
    reason: str | None
    next_step: str
    table: str | None = None
    key: dict[str, Any] | None = None
    held: bool = False  # blocked, and waiting for a reviewer as review_item
    review_item: int | None = None
    flags: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    claimed_score: int | None = None
    score: int | None = None
    tier: str | None = None
    factor: float | None = None
    capped_by: str | None = None
    evidence_level: str | None = None
    evidence: dict[str, Any] | None = None  # as linkgate.assess gives it
    caveat: str | None = None

    @property
    def passed(self) -> bool:
        return self.status == "PASSED"

    def raise_if_blocked(self) -> Self:
        """A hold is not raised: an exception would roll back its place in the review queue."""
        if not (self.passed or self.held):
            raise Blocked(self)
        return self

    @classmethod
    def from_json(cls, report: Mapping[str, Any]) -> Self:
        """Members that a newer server adds are left out."""
        return cls(**{each.name: report[each.name] for each in fields(cls) if each.name in report})

    @classmethod
    def from_notice(cls, notice: Any) -> Self | None:
        """The report in a warning that psycopg passes to a notice handler, if it has one."""
        if notice.sqlstate != _WARNED:
            return None
        return cls.from_json(json.loads(notice.message_detail))


class Blocked(Refused):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        report = self.report
        link = f"{json.dumps(report.key, ensure_ascii=False)} in {report.table}"
        return "\n".join(
            [f"linkgate blocked {link}: {report.reason}", *report.errors, report.next_step]
        )

    @classmethod
    def from_error(cls, error: BaseException) -> Self | None:
        """The block behind an error of psycopg, SQLAlchemy or Django. None for any other error."""
        cause: BaseException | None = error
        while cause is not None:
            diagnostic = getattr(cause, "diag", None)
            if diagnostic is not None and diagnostic.sqlstate == BLOCKED:
                blocked = cls(Report.from_json(json.loads(diagnostic.message_detail)))
                blocked.__cause__ = error
                return blocked
            cause = cause.__cause__
        return None
