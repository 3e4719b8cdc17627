"""Brings a table to what its claims, outcomes and today's factors say, as the calling reviewer."""

import json
from collections import Counter
from collections.abc import Iterable
from time import time
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.errors import BAD_ARGUMENT, RETRY, GateError, required, sqlstate_of
from ...pg.json_text import to_json
from ...rules.verdict import PASS
from ...store.layout import Key, canonical_key
from . import links, planning, seating
from .edits import Edits
from .links import Link
from .offers import CLOSED, Offers, Step

_LARGEST_BATCH = 100_000
_STEPS_IN_A_WRITE = 10_000
_FAILURES_SHOWN = 5
# SQLSTATE classes of a table's own constraints and triggers, which may object to one link.
_A_LINKS_FAULT = ("22", "23", "27", "P0", "LG007")
_TAKE_SQL = """
    DELETE FROM linkgate.reconcile_steps WHERE link_table = $1 AND place = ANY (ARRAY(
        SELECT place FROM linkgate.reconcile_steps WHERE link_table = $1 ORDER BY place LIMIT $2))
    RETURNING place, link_key::text, last_event, rival::text
"""

_Work = tuple[Offers, Step, Key | None]


def plan(gate: Gate, table: str | None, keep: str | None) -> dict[str, Any]:
    db, judge = gate.db, gate.judge_of(table)
    if keep == "true":
        db.lock(f"reconcile {judge.name}")
    found = planning.of_table(judge)
    if keep == "true":
        db.query("DELETE FROM linkgate.reconcile_steps WHERE link_table = $1", judge.name)
        for start in range(0, len(found.steps), _STEPS_IN_A_WRITE):
            steps = found.steps[start : start + _STEPS_IN_A_WRITE]
            db.query(
                "INSERT INTO linkgate.reconcile_steps"
                " SELECT $1, $2 + place, key::jsonb, last_event, rival::jsonb"
                " FROM unnest($3, $4, $5) WITH ORDINALITY AS step (key, last_event, rival, place)",
                judge.name,
                start,
                [step.key for step in steps],
                [step.last_event for step in steps],
                [step.rival and to_json(step.rival) for step in steps],
            )
        found.write_seats()
    return found.summary()


def batch(gate: Gate, table: str | None, note: str | None, size: str | None) -> dict[str, Any]:
    """Take the next steps of the kept plan. One whose link has changed since is passed over."""
    db, note, limit = gate.db, required(note, "note"), int(size or 0)
    if not 1 <= limit <= _LARGEST_BATCH:
        raise GateError(BAD_ARGUMENT, "batch_size is out of range", f"Give 1 to {_LARGEST_BATCH}.")
    db.lock(f"reconcile {gate.judge_of(table).name}")
    judge = gate.judge_of(table)
    rows = sorted(tuple(row.values()) for row in db.query(_TAKE_SQL, judge.name, limit))
    steps = {
        judge.layout.key_text(json.loads(key)): (last_event, rival and json.loads(rival))
        for _, key, last_event, rival in rows
    }
    found = links.read(judge, steps, lock=True)
    fresh = [link for link in found.values() if link.story.last_id == steps[link.key][0]]
    run = _Run(gate, judge, note)
    run.take(_work(judge, fresh, {key: rival for key, (_, rival) in steps.items()}))
    run.overtaken += len(found) - len(fresh)
    return run.result() | {"steps": len(rows), "done": len(rows) < limit}


def some(gate: Gate, table: str | None, keys: str | None, note: str | None) -> dict[str, Any]:
    judge, given = gate.judge_of(table), json.loads(keys or "null")
    if not isinstance(given, list):
        raise GateError(BAD_ARGUMENT, "keys is not a JSON array", "Send an array of links' keys.")
    spelled = [canonical_key(gate.db, judge.layout, to_json(key)) for key in given]
    return settle(gate, judge, spelled, required(note, "note"))


def settle(
    gate: Gate, judge: Judge, keys: Iterable[str], note: str, unconfirmed: str = ""
) -> dict[str, Any]:
    """Reconcile these links with each other and with their standing rivals."""
    found = links.read(judge, keys, lock=True)
    rivals = seating.standing_rivals(judge, found.values(), take_seats=True)
    others = {to_json(judge.key(each)) for standing in rivals.values() for each in standing}
    found |= links.read(judge, others - found.keys(), lock=True)
    planned = planning.Plan(judge, [list(found.values())], unconfirmed)
    chosen = [found[step.key] for step in planned.steps]
    run = _Run(gate, judge, note)
    run.take(_work(judge, chosen, {step.key: step.rival for step in planned.steps}, unconfirmed))
    planned.write_seats()
    return run.result()


def _work(
    judge: Judge, chosen: list[Link], rivals: dict[str, Key | None], unconfirmed: str = ""
) -> list[_Work]:
    identities, now = links.identities(judge, chosen), time()
    offers = (
        Offers(judge, link, identities.get(link.key), now, link.key == unconfirmed)
        for link in chosen
    )
    return [
        (each, step, rivals[each.link.key])
        for each in offers
        if (step := each.step(rivals[each.link.key]))
    ]


class _Run:
    def __init__(self, gate: Gate, judge: Judge, note: str) -> None:
        self._gate, self._judge, self._note = gate, judge, note
        self._counts: Counter[tuple[str, str]] = Counter()
        self._failures: list[dict[str, Any]] = []
        self.overtaken = 0

    def take(self, work: list[_Work]) -> None:
        """A link that the table itself will not let change stops no other."""
        if not work:
            return
        db = self._gate.db
        try:
            with db.plpy.subtransaction():
                self._apply(work)
        except (GateError, db.plpy.SPIError) as error:
            state = error.sqlstate if isinstance(error, GateError) else sqlstate_of(error)
            if not state.startswith((*_A_LINKS_FAULT, RETRY)):
                raise
            if len(work) > 1:
                self.take(work[: len(work) // 2])
                self.take(work[len(work) // 2 :])
            elif state == RETRY:
                self.overtaken += 1
            else:
                self._failures.append({"key": json.loads(work[0][0].link.key), "error": str(error)})
        else:
            self._counts.update(step[:2] for _, step, _ in work)

    def result(self) -> dict[str, Any]:
        return {
            "changes": [
                {"change": change, "why": why, "links": count}
                for (change, why), count in sorted(self._counts.items())
            ],
            "overtaken": self.overtaken,
            "refused": len(self._failures),
            "refusals": self._failures[:_FAILURES_SHOWN],
        }

    def _apply(self, work: list[_Work]) -> None:
        edits = Edits(self._gate, self._judge, self._note)
        absent = {
            offers.link.key: (offers.link, step.offer.event)
            for offers, step, _ in work
            if not offers.link.row and step.offer and step.offer.event
        }
        sent = links.sent_rows(self._judge, absent)
        if absent.keys() - sent.keys():
            raise links.too_large()
        for offers, (change, why, offer), rival in work:
            link = offers.link
            if why in ("known_false", "retracted"):
                edits.retract(link, why=why)
                continue
            stays = offer is not None and offer.verdict.action is PASS
            if link.row or stays:  # a reason in DB1 is no decision on the table
                edits.log(link, "reconcile", {"why": why}, closing=not stays or offers.settles_item)
            if offer is None:
                edits.clear(link) if change == CLOSED else edits.remove(link, "withdrawn")
            elif stays:
                edits.store(link, offer.claim, offer.verdict, "reconciled", sent.get(link.key))
            else:
                edits.stage(
                    link, offer.claim, offer.verdict, "reconciled", sent.get(link.key), rival
                )
        edits.apply()
