"""Pairs links' claims with what came of them."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...gate.gate import Gate
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError, required, sqlstate_of
from ...rules.calibration.outcomes import changes, pair_body, read_word
from ...rules.names import describe, nearest, quote
from ...rules.policy import Policy
from ...store import layout, lineage
from ...store.outcome_log import OutcomeLog
from ..review import failures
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
# Each matcher's latest claim. Two kinds of event are passed over: a hold that was rolled back, and
# so has no proposal, and a version logged late, after the one that a table's own trigger stored.
_CLAIMS = """
    SELECT n, claim.id
    FROM unnest($2::jsonb[], $3::timestamptz[]) WITH ORDINALITY AS wanted (key, until, n),
    LATERAL (
        SELECT max(id) AS id
        FROM (
            SELECT id, kind, matcher,
                   version < max(version) OVER life AS late,
                   bool_or(kind = 'queue') OVER same_claim AS proposed
            FROM (
                SELECT id, kind, b.*,
                       count(*) FILTER (WHERE kind = 'removal') OVER (ORDER BY id) AS removals
                FROM (SELECT * FROM linkgate.lineage WHERE link_key = wanted.key OFFSET 0) AS event,
                     json_to_record(CASE kind WHEN 'queue' THEN body -> 'proposal' ELSE body END)
                     AS b (matcher text, context text, claimed_score int, stamp text[],
                           version int8)
                WHERE link_table = $1 AND at <= coalesce(wanted.until, 'infinity')
                  AND kind IN ('application', 'hold', 'stage', 'block', 'queue', 'removal')
            ) AS event
            WHERE NOT stamp && '{approved,promoted,rescored}'
            WINDOW life AS (PARTITION BY removals, stamp[1], matcher ORDER BY id),
                   same_claim AS (PARTITION BY matcher, context, claimed_score ORDER BY id)
        ) AS event
        WHERE late IS NOT TRUE AND kind <> 'queue' AND (kind <> 'hold' OR proposed)
        GROUP BY matcher
    ) AS claim
    ORDER BY n, claim.id"""


@dataclass
class _Item:
    key: str
    word: dict[str, str]
    at: str | None
    matcher: str | None
    trial: dict[str, Any] | None
    result: dict[str, Any] = field(default_factory=dict)


def record_outcome(
    gate: Gate, table: str | None, key: str | None, word: str | None, at: str | None
) -> dict[str, Any]:
    db, judge = gate.db, gate.judge_of(required(table, "table"))
    policy, guarded = judge.rules.policy, judge.layout
    item = _read(db, policy, guarded, key, {"outcome": word, "at": at})
    _record(db, policy, guarded, [item])
    if item.result["status"] == "no_claim":
        db.plpy.warning(
            f"no valid claim on {item.key} in {guarded.name}, so no outcome was recorded",
            hint="Check the key, and that the claim is older than any time given.",
        )
    return item.result


def record_outcomes(gate: Gate, table: str | None, outcomes: str | None) -> list[dict[str, Any]]:
    db, judge = gate.db, gate.judge_of(required(table, "table"))
    policy, guarded = judge.rules.policy, judge.layout
    if outcomes is None or not outcomes.startswith("["):
        raise GateError(BAD_ARGUMENT, "the outcomes are not a JSON array", _ITEM)
    results, items = [], []
    for row in db.query(_ITEMS, outcomes):
        try:
            items.append(_read(db, policy, guarded, row["key"], _members(row)))
            results.append(items[-1].result)
        except GateError as error:
            if not error.sqlstate.startswith(_REFUSED_VALUE):
                raise
            results.append({"status": "invalid", "error": error.message, "hint": error.hint})
    _record(db, policy, guarded, items)
    if any(item.trial for item in items):
        cycles.calibrate(db)
    return results


def _members(row: Row) -> dict[str, Any]:
    try:
        members: dict[str, Any] = json.loads(row["rest"])
    except (ValueError, RecursionError):
        raise GateError(BAD_ARGUMENT, "the item has too large a value", _ITEM) from None
    if unknown := members.keys() - {"outcome", "at", "matcher", "trial"}:
        raise GateError(BAD_ARGUMENT, f"the member {quote(min(unknown))} is unknown", _ITEM)
    return members


def _read(
    db: Backend, policy: Policy, guarded: layout.Layout, key: str | None, members: dict[str, Any]
) -> _Item:
    if key is None:
        raise GateError(BAD_ARGUMENT, "the key is missing", _ITEM)
    word = _read_word(policy, members.get("outcome"))
    trial = _read_trial(policy, members.get("trial"))
    at, matcher = members.get("at"), members.get("matcher")
    if not isinstance(matcher, str | None):
        raise GateError(BAD_ARGUMENT, f"a matcher cannot be {describe(matcher)}", _ITEM)
    if at is not None and not (isinstance(at, str) and _ISO_DATE.match(at)):
        message = f"{describe(at)} is not an ISO time"
        raise GateError(BAD_ARGUMENT, message, "Write it as 2025-01-31T09:00:00Z.")
    try:
        if at is not None:
            db.query("SELECT $1::timestamptz", at)
        return _Item(layout.canonical_key(db, guarded, key), word, at, matcher, trial)
    except db.plpy.SPIError as error:
        if not sqlstate_of(error).startswith(_REFUSED_VALUE):
            raise
        raise GateError(BAD_ARGUMENT, str(error), "Correct the key or the time.") from None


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


def _record(db: Backend, policy: Policy, guarded: layout.Layout, items: Sequence[_Item]) -> None:
    keys = [item.key for item in items]
    # In one order, so that two batches cannot deadlock. The update makes an old snapshot fail.
    db.query(
        "INSERT INTO linkgate.outcome_locks"
        " SELECT DISTINCT sha256(convert_to($1 || key, 'UTF8')) FROM unnest($2) AS key ORDER BY 1"
        " ON CONFLICT (link) DO UPDATE SET link = EXCLUDED.link",
        guarded.name,
        keys,
    )
    log = OutcomeLog(db, policy, guarded.name, keys)
    claims = _claims(db, guarded.name, items)
    failed: dict[str, bool] = {}  # by key, whether no claim was there to pair
    for n, item in enumerate(items):
        outcome, events, status = item.word["outcome"], [], "unchanged"
        own = [item.trial] if item.trial else claims[n]
        for claim in own:
            previous = log.latest(item.key, claim.get("matcher"))
            if changes(policy, previous, outcome):
                events.append(log.add(item.key, {**pair_body(previous, claim), **item.word}))
                status = "corrected" if previous or status == "corrected" else "recorded"
        item.result.update(status=status if own else "no_claim", outcome=outcome, events=events)
        if outcome == "failure" and (own or item.matcher is None):
            failed[item.key] = not own
    log.flush()
    for key, unpaired in sorted(failed.items()):
        failures.flag(db, policy, guarded, key, unpaired)


def _claims(db: Backend, table: str, items: Sequence[_Item]) -> dict[int, list[dict[str, Any]]]:
    """Each matcher's latest valid claim, by the item's position."""
    rows = db.query(
        _CLAIMS,
        table,
        [item.key for item in items],
        [item.at for item in items],
        types=["text", "text[]", "text[]"],
    )
    events = lineage.read(db, [row["id"] for row in rows])
    claims = defaultdict(list)
    for row in rows:
        n, body = row["n"] - 1, events[row["id"]].body
        if items[n].matcher in (None, body.get("matcher")):
            claims[n].append({**body, "claim": row["id"]})
    return claims
