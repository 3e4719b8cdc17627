"""What an outcome adds to the lineage: a new pair, a correction or nothing."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

from ..names import normalise
from ..policy import Policy
from .pairs import NO_WINNER

# What a pair says of its claim. A correction keeps these, and so stays in its band.
CLAIM_MEMBERS = ("claim", "matcher", "context", "claimed_score", "score", "trial", *NO_WINNER)


class Members(Protocol):
    """An event's body."""

    def get(self, name: str, /) -> Any: ...
    def __getitem__(self, name: str, /) -> Any: ...


class Recorded(NamedTuple):
    """The latest outcome event of one matcher on one link."""

    id: int
    body: Mapping[str, Any]


def link_digest(table: str | None, key: str | None, matcher: str | None) -> str:
    """Names the thing that counts once."""
    return sha256(json.dumps([table, key, matcher]).encode()).hexdigest()


def read_word(policy: Policy, word: str) -> dict[str, str] | None:
    """The members that record a user's word, in the policy's own spelling."""
    outcome = policy.outcome_of(word)
    if outcome is None:
        return None
    spellings = policy.document["outcomes"][outcome]
    if word not in spellings:
        word = next(each for each in spellings if normalise(each) == normalise(word))
    return {"outcome": outcome, "word": word}


def pair_body(previous: Recorded | None, claim: Mapping[str, Any]) -> dict[str, Any]:
    """The members that tie an outcome to its claim, and to the event that it supersedes."""
    source = previous.body if previous else claim
    body = {name: source[name] for name in CLAIM_MEMBERS if source.get(name) is not None}
    if previous:
        body.update(supersedes=previous.id, corrects=previous.body.get("corrects", previous.id))
    return body


def outcome_now(policy: Policy, body: Members) -> str:
    """What an outcome event's word means under this policy."""
    return policy.outcome_of(body.get("word") or "") or str(body["outcome"])


def changes(policy: Policy, previous: Recorded | None, outcome: str) -> bool:
    return previous is None or outcome != outcome_now(policy, previous.body)
