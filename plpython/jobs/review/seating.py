"""Keeps a reviewer's or a racing writer's link from being published beside a rival."""

import json
from collections.abc import Iterable
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rivals import Rivals, waiting_claim
from ...pg.errors import RETRY, GateError
from ...pg.json_text import to_json
from ...rules.claims import Claim
from ...rules.rivals import Contender
from ...store import seats
from ...store.layout import canonical_key
from ...store.marks import Marks
from . import links
from .links import Link


def standing_rivals(
    judge: Judge, given: Iterable[Link], take_seats: bool = False
) -> dict[str, list[Contender]]:
    """By key. With `take_seats`, nobody publishes another until this transaction ends."""
    if not judge.layout.has_seats:
        return {}
    db, identities = judge.db, links.identities(judge, given)
    if take_seats:
        seats.take(db, judge.name, (s for i in identities.values() for s in judge.layout.seats(i)))
    finder = Rivals(judge, Marks(db, judge.layout))
    return {key: finder.around(each, exactly=True).standing for key, each in identities.items()}


def stored_rivals(judge: Judge, given: Iterable[Link]) -> dict[str, list[str]]:
    """By key, the keys of its published rivals, for each link that has any. Takes their seats."""
    found = standing_rivals(judge, given, take_seats=True)
    keys = {k: [to_json(judge.key(c)) for c in each if c.stored] for k, each in found.items()}
    return {key: others for key, others in keys.items() if others}


def let_stand(judge: Judge, claims: list[tuple[Link, Claim]]) -> None:
    """A claim that a reviewer moves to DB1 as speculative keeps weaker rivals out."""
    layout, policy = judge.layout, judge.rules.policy
    given = [link for link, _ in claims if not link.story.falsity.since(policy)]
    if not (layout.has_seats and given):
        return
    found = standing_rivals(judge, given, take_seats=True)
    identities, waiting = links.identities(judge, given), dict[str, object]()
    for link, claim in claims:
        if found.get(link.key) == []:
            key = tuple(identities[link.key][name] for name in layout.table.key)
            own = judge.contender(key, layout.seats(identities[link.key]), claim)
            waiting |= dict.fromkeys(own.seats, waiting_claim(own))
    seats.write(judge.db, judge.name, waiting)


def rivals(gate: Gate, table: str | None, key: str | None) -> list[dict[str, Any]]:
    judge = gate.judge_of(table)
    key = canonical_key(gate.db, judge.layout, key)
    found = standing_rivals(judge, links.read(judge, [key]).values())
    return [judge.shown(each) for each in found.get(key, ())]


def identities(gate: Gate, table: str | None, keys: str | None) -> list[dict[str, Any]]:
    """Each key with its dataset columns, where those are known."""
    judge = gate.judge_of(table)
    given = [canonical_key(gate.db, judge.layout, to_json(k)) for k in json.loads(keys or "[]")]
    found = links.identities(judge, links.read(judge, given).values())
    return [found.get(key) or json.loads(key) for key in given]


def require_alone(gate: Gate, table: str, keys: str) -> None:
    """For the finish trigger, once it holds the seats of these links, which it has just stored."""
    judge = gate.refresh().judge(table)
    stored = links.read(judge, map(judge.layout.key_text, json.loads(keys)))
    policy = judge.rules.policy
    published = [each for each in stored.values() if not each.story.falsity.since(policy)]
    for others in standing_rivals(judge, published).values():
        if any(each.stored for each in others):
            message = "a rival of one of these links was stored during this statement"
            raise GateError(RETRY, message, "Retry it.")
