"""Keeps linkgate.known_false true to the lineage, and queues the stored links that are in it."""

import json
from collections import Counter
from collections.abc import Iterable
from time import time
from typing import NamedTuple

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Backend
from ...rules.names import normalise
from ...rules.policy import Policy
from ...rules.stories import Story
from ...rules.verdict import outranked
from ...store import marks, stored_links, stories
from . import links, seating
from .edits import Edits


class Refreshed(NamedTuple):
    queued: list[str]
    displaced: list[str]


def refresh(
    gate: Gate, judge: Judge, told: dict[str, Story], note: str, queueing: bool = True
) -> Refreshed:
    """For links that are locked, by their stories as they are now.

    An open item is left as it is, so whoever closes one calls this again.
    """
    if not told:
        return Refreshed([], [])
    db, policy = judge.db, judge.rules.policy
    since = {key: story.falsity.since(policy) for key, story in told.items()}
    cleared = marks.set_known_false(db, judge.name, since)
    unseen = [key for key, story in told.items() if queueing and since[key] and not story.item]
    queued = stored_links.flag(db, judge.layout, unseen)
    return Refreshed(queued, _make_way(gate, judge, cleared, note))


def refresh_keys(gate: Gate, judge: Judge, keys: Iterable[str], note: str) -> Refreshed:
    return refresh(gate, judge, stories.read(judge.db, judge.name, keys), note)


def refresh_all(gate: Gate, policy: Policy, queueing: bool) -> None:
    """After an upgrade or, with `queueing`, a change to what the words of outcomes mean."""
    db = gate.db
    words = _unsteady_words(db) if queueing else None
    for table, is_attached in _tables_with_outcomes(db) if words != [] else ():
        for keys in stories.pages_of_keys(db, table, ["outcome", "finding", "queue"], words):
            if queueing and is_attached:
                judge = gate.refresh().judge(table)
                keys = list(filter(None, (judge.layout.key_text(json.loads(key)) for key in keys)))
                stories.lock(db, table, keys)
                refresh_keys(gate, judge, keys, "The policy changed what its outcome means")
            else:
                told = stories.read(db, table, keys)
                marks.set_known_false(
                    db, table, {k: s.falsity.since(policy) for k, s in told.items()}
                )


def _unsteady_words(db: Backend) -> list[str]:
    """Those that any two policies disagree on, in a way that can make a link false or clear it."""
    rows = db.query(
        "SELECT DISTINCT word, replace(outcome, 'partial', 'success') AS meaning"
        " FROM linkgate.policies, jsonb_each(document::jsonb -> 'outcomes') AS o (outcome, words),"
        " jsonb_array_elements_text(words) AS word"
    )
    meanings = Counter(word for word, _ in {(normalise(r["word"]), r["meaning"]) for r in rows})
    return [row["word"] for row in rows if meanings[normalise(row["word"])] > 1]


def _tables_with_outcomes(db: Backend) -> list[tuple[str, bool]]:
    rows = db.query(
        "SELECT link_table, coalesce(NOT detached, false) AS attached FROM ("
        " SELECT DISTINCT link_table FROM linkgate.lineage"
        " WHERE kind IN ('outcome', 'finding', 'queue') AND link_table IS NOT NULL) AS used"
        " LEFT JOIN linkgate.guarded_tables ON name = link_table"
    )
    return [(row["link_table"], row["attached"]) for row in rows]


def _make_way(gate: Gate, judge: Judge, keys: list[str], note: str) -> list[str]:
    """A link whose seat was taken while it was known false goes to DB1, and is not published."""
    if not (keys and judge.layout.has_seats):
        return []
    found = links.read(judge, keys, lock=True).values()
    stored = {each.key: each for each in found if each.row and judge.rows.has_verdict(each.row)}
    edits, displaced = Edits(gate, judge, note), []
    for key, rivals in seating.stored_rivals(judge, stored.values()).items():
        link, staying = stored[key], [each for each in rivals if each not in displaced]
        if link.row and staying:
            claim = judge.rows.claimed(link.row)
            verdict = outranked(judge.rules.appraise(claim, time()))
            edits.log(link, "displace")
            edits.stage(link, claim, verdict, "approved", rival=json.loads(staying[0]))
            displaced.append(key)
    edits.apply()
    return displaced
