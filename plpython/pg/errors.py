"""The gate's refusals, and their documented SQLSTATEs."""

from typing import Any

PROGRESS = "00L01"  # no error
BLOCKED = "23L01"  # class 23, which ORMs raise as IntegrityError
BAD_POLICY = "22L01"
BAD_ARGUMENT = "22023"
SHEDS_HISTORY = "LG002"
CORRUPT = "LG004"
NEEDS_AMENDMENT = "LG005"
STALE_DEPLOY = "LG006"
CANNOT_REVIEW = "LG007"
CANNOT_GUARD = "LG008"
DDL_REFUSED = "LG009"
AUDIT_UNAVAILABLE = "LG010"
BUNDLE_REFUSED = "LG011"
IDS_BEHIND = "LG013"
UNCLEAR_WRITE = "0A000"
RETRY = "40001"
NOT_ALLOWED = "42501"


class GateError(Exception):
    """`message` names the cause and `hint` the next step."""

    def __init__(self, sqlstate: str, message: str, hint: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.message = message
        self.hint = hint
        self.detail = detail

    def fields(self) -> dict[str, Any]:
        fields = {"sqlstate": self.sqlstate, "message": self.message, "hint": self.hint}
        return {**fields, "detail": self.detail} if self.detail else fields


def sqlstate_of(error: Exception) -> str:
    """Of an SPIError, which has `sqlstate` only where the code is one of PostgreSQL's own."""
    packed = getattr(error, "spidata", (0,))[0]
    if not packed:
        return getattr(error, "sqlstate", None) or "XX000"
    return "".join(chr(ord("0") + (packed >> 6 * place & 63)) for place in range(5))


def required(text: str | None, name: str) -> str:
    if text is None or not text.strip():
        raise GateError(
            BAD_ARGUMENT, f"the {name} is missing", f"Give a {name}: the lineage keeps it."
        )
    return text
