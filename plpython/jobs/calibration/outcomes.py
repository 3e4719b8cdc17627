"""Pairs links' claims with what came of them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, GateError, required, sqlstate_of
from ...pg.json_text import to_json
from ...rules.calibration.outcomes import changes, pair_body, read_word
from ...rules.names import describe, nearest, quote
from ...rules.policy import Policy
from ...rules.stories import Story, Told
from ...store import layout, lineage, stories
from ...store.outcome_log import OutcomeLog
from ..review import failures, links, seating, verdicts
from ..review.links import Link
from . import cycles

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ITEM = 'Give {"key": {...}, "outcome": "success"}, and optionally "at", "matcher" or "trial".'
_TRIAL = 'Give "trial": {"matcher": a declared matcher, "claimed_score": 0 to 100}.'
_REFUSED_VALUE = ("22", "23")  # the SQLSTATE classes of a value that its type does not take

# Keys stay text, because Python would round a long decimal.
_ITEMS = """
    SELECT (item -> 'key')::text AS key,
           CASE jsonb_typeof(item) WHEN 'object' THEN (item - 'key')::text ELSE '{}' END AS rest
    FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY AS items (item, n) ORDER BY n"""


class _Said(NamedTuple):
    """All of an item but its key. Most items repeat another's."""

    word: dict[str, str]
    until: int | None  # microseconds
    matcher: str | None
    trial: dict[str, Any] | None


@dataclass(slots=True)
class _Item:
    key: str
    said: _Said
    result: dict[str, Any] = field(default_factory=dict)


class _TieAllowance:
    """Good for one batch. linkgate._ties_to_spare says why."""

    def __init__(self, db: Backend) -> None:
        self._db = db
        self._left: dict[str, int] = {}

    def spares(self, pair: dict[str, Any]) -> bool:
        if pair.keys() & {"outranked", "trial"}:
            return False
        matcher = pair.get("matcher", "")
        if matcher not in self._left:
            self._left[matcher] = self._db.scalar("SELECT linkgate._ties_to_spare($1)", matcher)
        self._left[matcher] -= 1
        return self._left[matcher] >= 0


def record_outcome(
    gate: Gate, table: str | None, key: str | None, word: str | None, at: str | None
) -> dict[str, Any]:
    db, judge = gate.db, gate.judge_of(required(table, "table"))
    read = partial(_read_said, db, judge.rules.policy)
    item = _read_item(judge, key, to_json({"outcome": word, "at": at}), read)
    _record(gate, judge, [item])
    if item.result["status"] == "no_claim":
        db.plpy.warning(
            f"no valid claim on {item.key} in {judge.layout.table.name}, "
            "so no outcome was paired with one",
            hint="Check the key, and that the claim is older than any time given.",
        )
    return item.result


def record_outcomes(
    gate: Gate, table: str | None, outcomes: str | None, note: str | None = None
) -> list[dict[str, Any]]:
    """Given a reviewer's note, it also confirms each success and retracts each failure."""
    db, judge = gate.db, gate.judge_of(required(table, "table"))
    if outcomes is None or not outcomes.startswith("["):
        raise GateError(BAD_ARGUMENT, "the outcomes are not a JSON array", _ITEM)
    results, items, read = [], [], cache(partial(_read_said, db, judge.rules.policy))
    for row in db.query(_ITEMS, outcomes):
        try:
            items.append(_read_item(judge, row["key"], row["rest"], read))
            results.append(items[-1].result)
        except GateError as error:
            if not error.sqlstate.startswith(_REFUSED_VALUE):
                raise
            results.append({"status": "invalid", "error": error.message, "hint": error.hint})
    _record(gate, judge, items, queueing=note is None)
    if note is not None:
        _decide(gate, judge, [item for item in items if not item.said.trial], note)
    if any(item.said.trial for item in items):
        cycles.calibrate(db)
    return results


def decide_outcomes(
    gate: Gate, table: str | None, outcomes: str | None, note: str | None
) -> list[dict[str, Any]]:
    return record_outcomes(gate, table, outcomes, required(note, "note"))


def _read_item(judge: Judge, key: str | None, rest: str, read: Callable[[str], _Said]) -> _Item:
    if key is None:
        _members(rest)  # which names a misspelt "key"
        raise GateError(BAD_ARGUMENT, "the key is missing", _ITEM)
    try:
        said = read(rest)
        return _Item(layout.canonical_key(judge.db, judge.layout, key), said)
    except judge.db.plpy.SPIError as error:
        if not sqlstate_of(error).startswith(_REFUSED_VALUE):
            raise
        raise GateError(BAD_ARGUMENT, str(error), "Correct the key or the time.") from None


def _members(text: str) -> dict[str, Any]:
    try:
        members: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        raise GateError(BAD_ARGUMENT, "the item has too large a value", _ITEM) from None
    if unknown := members.keys() - {"outcome", "at", "matcher", "trial"}:
        raise GateError(BAD_ARGUMENT, f"the member {quote(min(unknown))} is unknown", _ITEM)
    return members


def _read_said(db: Backend, policy: Policy, text: str) -> _Said:
    members = _members(text)
    word = _read_word(policy, members.get("outcome"))
    trial = _read_trial(policy, members.get("trial"))
    at, matcher = members.get("at"), members.get("matcher")
    if not isinstance(matcher, str | None):
        raise GateError(BAD_ARGUMENT, f"a matcher cannot be {describe(matcher)}", _ITEM)
    if at is not None and not (isinstance(at, str) and _ISO_DATE.match(at)):
        message = f"{describe(at)} is not an ISO time"
        raise GateError(BAD_ARGUMENT, message, "Write it as 2025-01-31T09:00:00Z.")
    micros = "SELECT (extract(epoch FROM $1::timestamptz) * 1e6)::int8"
    return _Said(word, db.scalar(micros, at) if at else None, matcher, trial)


def _read_word(policy: Policy, given: object) -> dict[str, str]:
    text = json.dumps(given) if isinstance(given, bool | int | float) else given
    word = read_word(policy, text) if isinstance(text, str) else None
    if word is not None:
        return word
    known = [each for words in policy.document["outcomes"].values() for each in words]
    guess = nearest(text, known) if isinstance(text, str) else None
    hint = f"Use one of {', '.join(known)}, or add the word under [outcomes] in the policy."
    raise GateError(
        BAD_ARGUMENT,
        "the outcome is missing" if given is None else f"{describe(given)} is not an outcome",
        f"Did you mean {quote(guess)}? {hint}" if guess else hint,
    )


def _read_trial(policy: Policy, trial: object) -> dict[str, Any] | None:
    if trial is None:
        return None
    if not isinstance(trial, dict) or trial.keys() - {"matcher", "context", "claimed_score"}:
        problem = "a trial is an object of matcher, claimed_score and an optional context"
    elif not isinstance(name := trial.get("matcher"), str) or name not in policy.matchers:
        problem = f"the policy does not declare the matcher {describe(name)}"
    elif type(score := trial.get("claimed_score")) is not int or not 0 <= score <= 100:
        problem = f"a claimed_score cannot be {describe(score)}"
    elif not isinstance(trial.get("context"), str | None):
        problem = f"a context cannot be {describe(trial['context'])}"
    else:
        return {**trial, "trial": True}
    raise GateError(BAD_ARGUMENT, problem, _TRIAL)


def _locked_stories(judge: Judge, items: Sequence[_Item]) -> dict[str, Story]:
    """An item whose link has moved, as on a sheet from before a rekey, gets the new key."""
    keys = [item.key for item in items]
    stories.lock(judge.db, judge.name, keys)
    told = stories.read(judge.db, judge.name, keys)
    moved = {key: to for key, story in told.items() if (to := story.moved_to)}
    for item in items:
        if item.key in moved:
            item.key = judge.layout.key_text(moved[item.key])
    return _locked_stories(judge, items) if moved else told


def _record(gate: Gate, judge: Judge, items: Sequence[_Item], queueing: bool = True) -> None:
    db, policy, told = gate.db, judge.rules.policy, _locked_stories(judge, items)
    # A link that has had no outcome, and gets no failure, cannot be known false or become so.
    may_be_false = {key for key, story in told.items() if story.falsity.has_outcome}
    log = OutcomeLog(db, policy, judge.name, len(items))
    findings: dict[str, dict[str, str]] = {}
    ties = _TieAllowance(db)
    claims = [_claims(told[item.key], item.said) for item in items]
    # Items that do and do not name a claim's matcher would correct each other at every sending.
    last = {
        (item.key, claim.get("matcher")): item.said.matcher
        for item, own in zip(items, claims, strict=True)
        for claim in own
    }
    for item, own in zip(items, claims, strict=True):
        key, (word, _, matcher, _) = item.key, item.said
        story, outcome, events, status = told[key], word["outcome"], [], "unchanged"
        for claim in own:
            previous = story.pairs.get(claim.get("matcher"))
            if last[key, claim.get("matcher")] == matcher and changes(policy, previous, outcome):
                body = pair_body(previous, claim) | word
                if not previous and story.has_tied and ties.spares(body):
                    body["tied"] = True
                events.append(log.add(key, body))
                story.add(Told(events[-1], 0, "outcome", body, None))
                status = "corrected" if previous or status == "corrected" else "recorded"
        item.result.update(status=status if own else "no_claim", outcome=outcome, events=events)
        if outcome == "failure":
            may_be_false.add(key)
        if matcher is None or (own and outcome != "indeterminate"):
            findings[key] = word
    log.flush()
    told = {key: story for key, story in told.items() if key in may_be_false}

    # What was last said of a link counts, even where it made no new pair.
    news = {
        key: word
        for key, word in findings.items()
        if key in told
        and (word["outcome"] == "failure") != (told[key].falsity.outcome(policy) == "failure")
    }
    who = gate.writer.who
    found = [("finding", key, to_json(word | who)) for key, word in news.items()]
    for id, (key, word) in zip(
        lineage.append_many(db, judge.name, found), news.items(), strict=True
    ):
        told[key].add(Told(id, 0, "finding", word, None))
    if judge.layout.table.symmetric:  # so that the gate looks into the reverse of each
        seating.standing_rivals(
            judge, (Link(key, None, told[key]) for key in news), take_seats=True
        )
    failures.refresh(gate, judge, told, "Its outcome was corrected", queueing)


def _claims(story: Story, said: _Said) -> list[dict[str, Any]]:
    """Each matcher's latest valid claim, or its claim at the item's time."""
    if said.trial:
        return [said.trial]
    if said.until is not None:
        story, events = Story(), story.events
        for event in events:
            if event.micros <= said.until or "moved" in event.body:  # a copy has the rekey's time
                story.add(event)
    outranked = {"outranked": True} if story.is_outranked else {}
    return [
        {**claim.body, "claim": claim.id, **outranked}
        for claim in sorted(story.claims.values())
        if said.matcher in (None, claim.body.get("matcher"))
    ]


def _decide(gate: Gate, judge: Judge, items: Sequence[_Item], note: str) -> None:
    """The last word on each link counts. Retractions come first, as they free seats."""
    last = {i.key: i for i in items if i.result["status"] != "no_claim" or i.said.matcher is None}
    found = links.read(judge, last, lock=True)
    known = [link for link in found.values() if link.row or link.story.claims]
    true, false = (
        [link for link in known if last[link.key].said.word["outcome"] == outcome]
        for outcome in ("success", "failure")
    )
    for link in false:
        last[link.key].result["decision"] = "unchanged" if link.story.retracted else "retracted"
    verdicts.retract_all(gate, judge, [link for link in false if not link.story.retracted], note)
    verdicts.reinstate_all(gate, judge, [link for link in true if link.story.retracted], note)
    true = list(links.read(judge, (link.key for link in true)).values())
    for key, done in verdicts.confirm_all(gate, judge, true, note).items():
        if isinstance(done, GateError):
            last[key].result.update(decision="refused", error=done.message, hint=done.hint)
        else:
            last[key].result["decision"] = "confirmed" if done["link"] == "stored" else "unchanged"
