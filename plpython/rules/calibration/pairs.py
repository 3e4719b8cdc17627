"""A pair is one claim with what came of it, as an `outcome` event records it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from itertools import chain, islice
from typing import Any, NamedTuple

from ..names import normalise
from ..policy import Policy
from .scopes import BandKey, band_of, scope_of

HALVES = {"success": 2, "partial": 1, "failure": 0, "indeterminate": None}
_normalised = lru_cache(256)(normalise)  # the policy's few words
NO_WINNER = ("outranked", "tied")  # a factor says how often a matcher's winners are right


def is_of_a_winner(body: Mapping[str, Any]) -> bool:
    return body.keys().isdisjoint(NO_WINNER) or not any(body.get(m) is True for m in NO_WINNER)


class Pair(NamedTuple):
    id: int
    micros: int
    hash: bytes
    matcher: str | None
    context: str | None
    claimed_score: int
    outcome: str  # what the word meant when it was recorded
    word: str = ""  # normalised
    supersedes: int | None = None
    corrects: int | None = None  # the first event of the pair that this one replaces
    won: bool = True

    @classmethod
    def of(cls, id: int, micros: int, hash: bytes, body: Mapping[str, Any]) -> "Pair":
        claim = (body.get("matcher"), body.get("context"), body["claimed_score"])
        result = (body["outcome"], _normalised(body.get("word", "")))
        place = (body.get("supersedes"), body.get("corrects"))
        return cls(id, micros, hash, *claim, *result, *place, is_of_a_winner(body))

    @property
    def place(self) -> int:
        return self.corrects or self.id

    def meaning(self, policy: Policy) -> str:
        """A word that the policy has dropped keeps the meaning that it was recorded with."""
        return policy.outcomes.get(self.word, self.outcome)

    def halves(self, policy: Policy) -> int | None:
        """Twice its value, or None where it is not counted."""
        return HALVES[self.meaning(policy)] if self.won else None

    def home(self, policy: Policy) -> BandKey:
        scope = scope_of(policy, self.matcher, self.context)
        return scope.name, band_of(policy, self.claimed_score)


def counted(policy: Policy, pairs: Iterable[Pair], limit: int | None = None) -> list[Pair]:
    return list(islice((pair for pair in pairs if pair.halves(policy) is not None), limit))


def content_address(window: Iterable[Pair]) -> str:
    return sha256(b"".join(pair.hash for pair in window)).hexdigest()


@dataclass
class History:
    """A band's latest pairs, oldest first: those that a cycle has read, and those waiting."""

    seen: list[Pair] = field(default_factory=list)
    fresh: list[Pair] = field(default_factory=list)

    def window(self, policy: Policy, size: int) -> list[Pair]:
        return counted(policy, reversed(self.seen), size)[::-1]

    def is_due(self, policy: Policy) -> bool:
        new, in_all = policy.calibration.min_new, policy.calibration.min_samples
        return (
            len(counted(policy, self.fresh, new)) == new
            and len(counted(policy, chain(self.fresh, self.seen), in_all)) == in_all
        )

    def advance(self, policy: Policy, size: int) -> int:
        """Take the oldest window's worth of fresh pairs, and say how many count."""
        taken = end = 0
        while taken < size and end < len(self.fresh):
            taken += self.fresh[end].halves(policy) is not None
            end += 1
        self.seen += self.fresh[:end]
        del self.fresh[:end]
        return taken

    def forget(self, policy: Policy, size: int) -> None:
        """Keep the window, and one more in reserve for pairs that a correction takes out of it.

        As many uncounted pairs keep their places, in case they are corrected.
        """
        for pairs in (self.seen, self.fresh):
            known: list[int] = []
            unknown: list[int] = []
            for pair in pairs:
                (unknown if pair.halves(policy) is None else known).append(pair.id)
            old = {*unknown[: -2 * size], *(known[: -2 * size] if pairs is self.seen else ())}
            if old:
                pairs[:] = [pair for pair in pairs if pair.id not in old]
