"""What a draw asks for, and the lots that pick its sample from a fixed set of links."""

from collections.abc import Mapping
from fractions import Fraction
from hashlib import sha256
from typing import Any, NamedTuple

from . import bounds

TIERS = ("VERIFIED", "PROBABLE")
LEAST_CONFIDENCE = 0.9
LONGEST_NONCE = 200
# The same lot, of the seed $1 and an event_id.
LOT_SQL = "sha256($1 || int8send(event_id))"


def exactly(number: float) -> Fraction:
    """The decimal that was written: 0.95 is 19/20."""
    return Fraction(str(number))


def commitment(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def lot(seed: bytes, event_id: int) -> bytes:
    """The sample is the links with the lowest lots. A link is the event that wrote its row."""
    return sha256(seed + event_id.to_bytes(8, "big")).digest()


class Request(NamedTuple):
    size: int | None
    tier: str | None
    nonce: str | None
    confidence: float
    target: float | None
    assumed: float | None

    def problem(self) -> str | None:
        if (self.size is None) == (self.target is None):
            return "a draw needs either a size or a target"
        if self.size is not None and not 1 <= self.size <= bounds.LARGEST_SAMPLE:
            return f"the size must be from 1 to {bounds.LARGEST_SAMPLE:,}"
        if self.tier not in (None, *TIERS):
            return f"the tier must be {' or '.join(TIERS)}"
        if len(self.nonce or "") > LONGEST_NONCE:
            return f"the nonce is longer than {LONGEST_NONCE} characters"
        if not LEAST_CONFIDENCE <= self.confidence < 1:
            return f"the confidence must be at least {LEAST_CONFIDENCE}, and below 1"
        if self.target is None:
            return None if self.assumed is None else "an assumed precision needs a target"
        if not 0 < self.target < 1:
            return "the target must lie between 0 and 1"
        if not self.target < (self.assumed or 0) <= 1:
            return "the assumed precision must be above the target, and at most 1"
        return None

    @property
    def largest_size(self) -> int:
        return self.size or bounds.LARGEST_SAMPLE

    def size_for(self, links: int) -> int:
        if self.target is None or self.assumed is None:
            return min(self.largest_size, links)
        return bounds.size_for(links, *map(exactly, (self.target, self.assumed, self.confidence)))


def usual_assumption(target: float) -> float:
    """That the table has a quarter of the false links that the target allows."""
    return round(1 - (1 - target) / 4, 12)


class Draw(NamedTuple):
    """A `draw` event."""

    id: int
    micros: int
    body: Mapping[str, Any]

    @property
    def request(self) -> Request:
        return Request._make(map(self.body.get, Request._fields))

    def seed(self, secret: str) -> bytes:
        return sha256(
            f"{self.body['root']}\n{secret}\n{self.request.nonce or ''}".encode()
        ).digest()
