"""The order in which a batch of claims is written, and the statements that it takes."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from ...gate.judge import Judge
from ...rules import rivals
from ...rules.calibration.scopes import SCORES
from ...rules.evidence.reader import total_weight

ORDERED_BY = ("confidence_score", "evidence", "matcher", "context")  # the last fields of a Sent


class Sent(NamedTuple):
    """A claim as it was sent, so any field but the key may be missing or wrong."""

    key: str
    shape: tuple[str, ...]  # claims of one shape give the same columns
    score: str | None = None
    evidence: str | None = None
    matcher: str | None = None
    context: str | None = None


def statements(judge: Judge, claims: Mapping[int, Sent]) -> Iterator[list[int]]:
    """The places of each upsert's claims. Where links can be rivals, the strongest go first.

    One upsert cannot touch a row twice, so a link's second claim goes in a later statement.
    """
    table, seen = judge.layout.table, Counter[Hashable]()
    turns: dict[int, int] = {}
    for place, sent in claims.items():
        link: Hashable = sent.key
        if table.symmetric:
            key = json.loads(sent.key)
            if key.keys() == set(table.key):
                link = frozenset(map(judge.layout.key_text, (key, rivals.turned(table, key))))
        seen[link] += 1
        turns[place] = seen[link]

    shapes: dict[Hashable, int] = {}
    if table.limited_ends:
        order = sorted(claims, key=lambda place: (turns[place], _weakness(judge, claims[place])))
    else:
        order = sorted(
            claims, key=lambda p: (turns[p], shapes.setdefault(claims[p].shape, len(shapes)))
        )
    for _, places in groupby(order, lambda place: (turns[place], claims[place].shape)):
        yield list(places)


def _weakness(judge: Judge, sent: Sent) -> tuple[Any, ...]:
    """An invalid claim is nobody's rival, so its place is no matter."""
    try:
        key = json.loads(sent.key)
        values = [key[name] for name in judge.layout.table.key]
        score = int(float(sent.score or ""))
        if score not in SCORES or None in values:
            return (1,)
        rank = judge.rules.ranks(sent.matcher, sent.context)[score]
        return 0, -rank, -score, -total_weight(sent.evidence or ""), values
    except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError):
        return (1,)
