"""What the clients sent and were told, kept outside the database that is being broken."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from threading import Lock
from typing import NamedTuple


class Claim(NamedTuple):
    """`token` is unique to one attempt. It travels in the `context` column."""

    token: str
    source: str
    score: int | None  # None where an UPDATE leaves the claimed score to the stored link


@dataclass
class Ledger:
    sent: dict[str, Claim] = field(default_factory=dict)
    # Tokens of claims that passed, and of reviews and deploys, by how their transaction ended.
    committed: set[str] = field(default_factory=set)
    undone: set[str] = field(default_factory=set)
    in_doubt: list[set[str]] = field(default_factory=list)  # the connection was lost in COMMIT
    refused: set[str] = field(default_factory=set)  # however the transaction ended
    outcomes: dict[int, str] = field(default_factory=dict)  # the link's source, by event id
    errors: Counter[str] = field(default_factory=Counter)  # by SQLSTATE
    surprises: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._numbers, self._lock = count(1), Lock()

    def token(self) -> str:
        return f"t{next(self._numbers)}"

    def claim(self, source: str, score: int | None) -> Claim:
        claim = Claim(self.token(), source, score)
        self.sent[claim.token] = claim
        return claim

    def count_error(self, sqlstate: str) -> None:
        with self._lock:
            self.errors[sqlstate] += 1
