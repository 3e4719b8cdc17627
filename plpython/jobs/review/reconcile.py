"""Brings a table to what its claims, outcomes and today's factors say, as the calling reviewer."""

import json
from collections.abc import Iterable
from time import time
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.errors import BAD_ARGUMENT, PROGRESS, RETRY, GateError, required, sqlstate_of
from ...pg.json_text import to_json
from ...rules.verdict import PASS
from ...store import stories
from ...store.layout import Key, canonical_keys
from . import links, planning, seating
from .edits import Edits
from .links import Link
from .offers import CLOSED, Offers, Step

_LARGEST_BATCH = 100_000
_FAILURES_SHOWN = 5
# SQLSTATE classes of a table's own constraints and triggers, which may object to one link.
_A_LINKS_FAULT = ("22", "23", "27", "P0", "LG007")
_TAKE_SQL = """
    WITH next AS (SELECT min(place) FROM linkgate.reconcile_steps WHERE link_table = $1)
    DELETE FROM linkgate.reconcile_steps
    WHERE link_table = $1 AND place >= (TABLE next) AND place < (TABLE next) + $2
    RETURNING place, link_key::text, last_event, rival::text
"""

_KEEP_SQL = """
    INSERT INTO linkgate.reconcile_steps SELECT $1, $2 + place, key::jsonb, last_event, rival::jsonb
    FROM unnest($3, $4, $5) WITH ORDINALITY AS step (key, last_event, rival, place)
"""

_Work = tuple[Offers, Step, Key | None]


def plan(gate: Gate, table: str | None, keep: str | None, progress: str | None) -> dict[str, Any]:
    db, judge, tally = gate.db, gate.judge_of(table), _Tally()

    def advance(links: int) -> None:
        if progress == "true":
            db.plpy.info("linkgate: read more links", detail=str(links), sqlstate=PROGRESS)

    if keep == "true":
        db.lock(f"reconcile {judge.name}")
        db.query("DELETE FROM linkgate.reconcile_steps WHERE link_table = $1", judge.name)
    with planning.plan(judge, planning.pages(judge, advance)) as found:
        for steps in found.steps():
            if keep == "true":
                _, _, *columns = map(list, zip(*steps, strict=True))
                db.query(_KEEP_SQL, judge.name, tally.total, *columns)
            for change, why, key, _, rival in steps:
                tally.add(change, why, key, rival)
        if keep == "true":
            found.write_seats()
    return {"published": found.published, "steps": tally.total, "changes": tally.changes()}


def page(
    gate: Gate,
    table: str | None,
    note: str | None,
    size: str | None,
    after: str | None,
    *share: str | None,
) -> dict[str, Any]:
    """Where no link has rivals, each is planned and changed in one reading."""
    db, note, limit = gate.db, required(note, "note"), _batch_size(size)
    part, parts = (int(each or 0) for each in share)
    if not 1 <= part <= parts:
        raise GateError(BAD_ARGUMENT, "part is out of range", "Give 1 to the number of parts.")
    judge = gate.judge_of(table)
    if judge.layout.has_seats:
        message = f"links in {judge.layout.table.name} can be rivals, so they need a plan"
        raise GateError(BAD_ARGUMENT, message, "Run `linkgate reconcile` again.")
    keys, following = stories.walk(db, judge.name, planning.KINDS, after, limit, part, parts)
    work, published = _alone(judge, links.read_listed(judge, keys))
    changed = links.lock(judge, [offers.link for offers, _, _ in work])
    work = [each for each in work if each[0].link.key not in changed]
    run = _Run(gate, judge, note)
    run.take(work + _alone(judge, list(changed.values()))[0])
    return run.result() | {"links": len(keys), "published": published, "next": following}


def batch(gate: Gate, table: str | None, note: str | None, size: str | None) -> dict[str, Any]:
    """Take the next steps of the kept plan. One whose link has changed since is passed over."""
    db, note, limit = gate.db, required(note, "note"), _batch_size(size)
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
    return run.result() | {"steps": len(rows), "done": not rows}


def some(gate: Gate, table: str | None, keys: str | None, note: str | None) -> dict[str, Any]:
    judge = gate.judge_of(table)
    spelled = canonical_keys(gate.db, judge.layout, keys)
    return settle(gate, judge, spelled, required(note, "note"))


def settle(
    gate: Gate, judge: Judge, keys: Iterable[str], note: str, unconfirmed: str = ""
) -> dict[str, Any]:
    """Reconcile these links with each other and with their standing rivals."""
    found = links.read(judge, keys, lock=True)
    rivals = seating.standing_rivals(judge, found.values(), take_seats=True)
    others = {to_json(judge.key(each)) for standing in rivals.values() for each in standing}
    found |= links.read(judge, others - found.keys(), lock=True)
    run = _Run(gate, judge, note)
    with planning.plan(judge, [list(found.values())], unconfirmed) as planned:
        steps = {s.key: s.rival and json.loads(s.rival) for part in planned.steps() for s in part}
        run.take(_work(judge, [found[key] for key in steps], steps, unconfirmed))
        planned.write_seats()
    return run.result()


def _batch_size(given: str | None) -> int:
    if not 1 <= (size := int(given or 0)) <= _LARGEST_BATCH:
        raise GateError(BAD_ARGUMENT, "batch_size is out of range", f"Give 1 to {_LARGEST_BATCH}.")
    return size


def _offers(judge: Judge, given: list[Link], unconfirmed: str = "") -> list[Offers]:
    identities, now = links.identities(judge, given), time()
    return [Offers(judge, e, identities.get(e.key), now, e.key == unconfirmed) for e in given]


def _work(
    judge: Judge, chosen: list[Link], rivals: dict[str, Any], unconfirmed: str = ""
) -> list[_Work]:
    return [
        (each, step, rivals[each.link.key])
        for each in _offers(judge, chosen, unconfirmed)
        if (step := each.step(rivals[each.link.key]))
    ]


def _alone(judge: Judge, given: list[Link]) -> tuple[list[_Work], int]:
    """The steps of links that have no rivals, and how many of the links are published."""
    offers = _offers(judge, given)
    work: list[_Work] = [(each, step, None) for each in offers if (step := each.step(None))]
    return work, sum(each.is_published for each in offers)


class _Tally:
    """Counts steps by change and reason. The first of each is its example."""

    def __init__(self) -> None:
        self.total = 0
        self._changes: dict[tuple[str, str], dict[str, Any]] = {}

    def add(self, change: str, why: str, key: str, rival: str | None) -> None:
        if (change, why) not in self._changes:
            example = {"example": json.loads(key), "rival": rival and json.loads(rival)}
            self._changes[change, why] = {"change": change, "why": why, "links": 0, **example}
        self._changes[change, why]["links"] += 1
        self.total += 1

    def changes(self) -> list[dict[str, Any]]:
        return [self._changes[kind] for kind in sorted(self._changes)]


class _Run:
    def __init__(self, gate: Gate, judge: Judge, note: str) -> None:
        self._gate, self._judge, self._note = gate, judge, note
        self._tally = _Tally()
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
            for offers, (change, why, _), rival in work:
                self._tally.add(change, why, offers.link.key, to_json(rival) if rival else None)

    def result(self) -> dict[str, Any]:
        return {
            "changes": self._tally.changes(),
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
