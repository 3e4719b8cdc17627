"""The members of a link's events that the checks read. Evidence is never parsed, only copied,
so no number in it is too large."""

from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from linkgate.audit.records import Int8

AUDITED_KINDS = frozenset({"block", "stage", "hold"})
DECISION_KINDS = AUDITED_KINDS | {"application"}
LINK_KINDS = DECISION_KINDS | {"queue", "review", "legacy", "removal"}
# These belong to a link's story too, and a run that goes on from a checkpoint reads them all.
STORY_KINDS = frozenset({"outcome", "finding", "rekey", "erased"})

NULL = Raw(b"null")

Key = dict[str, Int8 | str]

read_stamp = Decoder(list[int | str]).decode


@lru_cache(maxsize=4096)
def parts_of(stamp: bytes) -> tuple[int, int, tuple[int | str, ...]]:
    """A stamp's epoch, policy version and flags. Zeros, if it is no stamp."""
    try:
        epoch, version, _, _, *flags = read_stamp(stamp)
    except ValueError:
        return 0, 0, ()
    is_stamp = isinstance(epoch, int) and isinstance(version, int)
    return (int(epoch), int(version), tuple(flags)) if is_stamp else (0, 0, ())


class Judged(Struct, gc=False, omit_defaults=True):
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


class LegacyClaim(Struct, gc=False):
    """The claim columns of a legacy row, valid or not. `evidence` is a digest."""

    confidence_score: Int8 | None = None
    confidence_tier: str | None = None
    match_method: str | None = None
    matcher: str | None = None
    context: str | None = None
    evidence: str | None = None


class Grounds(Struct, gc=False):
    """Why a rival stopped a claim: its strength, or one of the first two."""

    known_false: bool = False
    preferred: bool = False
    matcher: str | None = None
    context: str | None = None
    claimed_score: Int8 = 0
    weight: float = 0
    stored: bool = False
    confirmed: bool = False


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
    rival: Key | None = None
    grounds: Grounds | None = None
    preferred_to: list[Key] | None = None
    cause: str | None = None
    proposal_event: Int8 | None = None
    # Of an outcome, a finding, a rekey or an erased event.
    outcome: str = ""
    word: str = ""
    claim: Int8 | None = None
    trial: bool | None = None
    supersedes: Int8 | None = None
    to: Key | None = None
    was: str | None = None

    def get(self, name: str, /) -> Any:
        """For the rules, which read a body as a dict."""
        return getattr(self, name)

    __getitem__ = get


read_link_body = Decoder(LinkBody).decode
