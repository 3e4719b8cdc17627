"""The members of a link's events that the checks read. Evidence is never parsed, only copied,
so no number in it is too large."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from linkgate.audit.records import Int8

AUDITED_KINDS = frozenset({"block", "stage", "hold"})
DECISION_KINDS = AUDITED_KINDS | {"application"}
LINK_KINDS = DECISION_KINDS | {"queue", "review", "legacy", "removal"}

NULL = Raw(b"null")
EPOCH, POLICY_VERSION = range(2)  # places in a stamp

read_stamp = Decoder(list[int | str]).decode


class Judged(Struct, gc=False):
    """A claim and its verdict."""

    matcher: str | None = None
    context: str | None = None
    method: str | None = None
    claimed_score: Int8 | None = None
    claimed_tier: str | None = None
    evidence: Raw = NULL
    score: Int8 | None = None
    tier: str | None = None
    level: str | None = None
    stamp: Raw = NULL

    def stamped(self, place: int) -> int | None:
        try:
            stamp = read_stamp(self.stamp)
        except ValueError:
            return None
        return number if len(stamp) >= 4 and isinstance(number := stamp[place], int) else None


class LegacyClaim(Struct, gc=False):
    """The claim columns of a legacy row, valid or not. `evidence` is a digest."""

    confidence_score: Int8 | None = None
    confidence_tier: str | None = None
    match_method: str | None = None
    matcher: str | None = None
    context: str | None = None
    evidence: str | None = None


class LinkBody(Judged, gc=False):
    role: str | None = None
    version: Int8 | None = None
    reason: str | None = None
    attempted_score: Int8 | None = None
    policy_version: Int8 | None = None
    audit: str | None = None
    item: Int8 | None = None
    action: str | None = None
    aside: bool = False
    moved: Int8 | None = None
    proposal: Judged | None = None
    dissent: Judged | None = None
    stored: LegacyClaim | None = None


read_link_body = Decoder(LinkBody).decode
