"""Compares the ledger with what the database holds afterwards. Each check yields its findings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.faults.client import TABLES
from bench.faults.ledger import Ledger
from bench.faults.workload import SCORES
from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.verify import verify
from linkgate.database import Connection, records

Row = dict[str, Any]
_REFUSALS = ("block", "stage", "hold")
_BY_A_REVIEWER = {"approved", "promoted"}


@dataclass
class Aftermath:
    ledger: Ledger
    events: list[Row]  # in id order: the body's members, with id, kind and link
    audit: list[Row]
    links: dict[tuple[str, str], Row]
    queued: set[tuple[str, str]]
    verify_problems: list[str]

    @classmethod
    def read(cls, db: Connection, ledger: Ledger, signed: Sequence[Checkpoint]) -> "Aftermath":
        link = "link_table, link_key ->> 'source_id'"
        events = db.execute(f"SELECT id, kind, body, {link} FROM linkgate.lineage ORDER BY id")
        audit = "SELECT id, attempted ->> 'context' AS token FROM linkgate.confidence_audit"
        return cls(
            ledger,
            [{**body, "id": id, "kind": kind, "link": tuple(at)} for id, kind, body, *at in events],
            records(db, audit),
            {
                (table, row["source_id"]): row
                for table in TABLES
                for row in records(db, f"SELECT * FROM {table}")
            },
            set(db.execute(f"SELECT {link} FROM linkgate.review_items")),
            [str(problem) for problem in verify(db, signed).problems],
        )

    def of_kind(self, *kinds: str) -> list[Row]:
        return [event for event in self.events if event["kind"] in kinds]

    def effects(self) -> Counter[str]:
        """The tokens of stored claims, reviews and deploys."""
        claims = (e for e in self.of_kind("application") if not _by_a_reviewer(e))
        return Counter(
            [event["context"] for event in claims]
            + [event["note"] for event in self.of_kind("review")]
            + [event["reason"] for event in self.of_kind("policy")]
        )

    def refusals(self) -> Counter[str]:
        """The tokens of writers' attempts that have both an audit row and its event."""
        ids = {event["id"] for event in self.of_kind(*_REFUSALS) if not _by_a_reviewer(event)}
        return Counter(row["token"] for row in self.audit if row["id"] in ids)


def _by_a_reviewer(event: Row) -> bool:
    return bool(_BY_A_REVIEWER.intersection(event.get("stamp", ())))


def nothing_acknowledged_is_missing(after: Aftermath) -> Iterator[str]:
    ledger = after.ledger
    for token in ledger.committed - after.effects().keys():
        yield f"{token} was committed, and is not in the lineage"
    for token in ledger.refused - after.refusals().keys():
        yield f"{token} was refused, and is not in the audit"
    outcomes = {event["id"]: event["link"][1] for event in after.of_kind("outcome")}
    for id, source in ledger.outcomes.items():
        if outcomes.get(id) != source:
            yield f"event {id} was acknowledged as an outcome of {source}, and is not one"


def nothing_is_recorded_twice(after: Aftermath) -> Iterator[str]:
    for token, times in (after.effects() + after.refusals()).items():
        if times > 1:
            yield f"{token} is recorded {times} times"


def nothing_undone_is_kept(after: Aftermath) -> Iterator[str]:
    kept = after.effects().keys()
    for token in after.ledger.undone & kept:
        yield f"{token} was rolled back, and is in the lineage"
    for tokens in after.ledger.in_doubt:
        if tokens & kept and tokens - kept:
            yield f"only part of the transaction of {min(tokens)} was kept"


def no_stored_link_breaks_a_rule(after: Aftermath) -> Iterator[str]:
    """Replays each link. Its row lock orders these events, so their ids do too."""
    drops = {e["version"]: e["document"]["gate"]["score_drop"] for e in after.of_kind("policy")}
    stored: dict[tuple[str, str], Row] = {}
    held, retracted = set(), set()
    for event in after.of_kind("application", "queue", "review", "removal"):
        link, kind, action = event["link"], event["kind"], event.get("action")
        if kind == "application":
            broken = _broken_alone(event)
            if link in retracted or link in held:
                broken.append("its link was retracted or held")
            if (before := stored.get(link)) and not _by_a_reviewer(event):
                if before["score"] - event["score"] >= drops[event["stamp"][1]]:
                    broken.append("its score dropped")
                if before["tier"] == "VERIFIED" != event["tier"]:
                    broken.append("it lost VERIFIED")
            yield from (f"event {event['id']} was stored, though {why}" for why in broken)
            stored[link] = event
        elif kind == "removal":
            stored.pop(link, None)
        elif "proposal" in event:
            held.add(link)
        elif kind == "review":
            held.discard(link)
            if action == "retract":
                retracted.add(link)
            elif action == "reinstate":
                retracted.discard(link)

    for link in stored.keys() ^ after.links.keys():
        yield f"{link} is in only one of its table and the lineage"
    for link in stored.keys() & after.links.keys():
        row, event = after.links[link], stored[link]
        found = [row[name] for name in ("context", "confidence_score", "confidence_tier")]
        if found != [event["context"], event["score"], event["tier"]]:
            yield f"{link} is not as event {event['id']} left it"
        if (row["link_hold"] is not None) != (link in held):
            yield f"{link} and the lineage disagree on whether it is held"
        if row["requires_review"] != (link in after.queued):
            yield f"{link} and the queue disagree on whether it needs review"


def _broken_alone(event: Row) -> list[str]:
    signals = [signal for signal in event["evidence"] if "source" not in signal]
    earned = "VERIFIED" if event["score"] >= 80 and len(signals) >= 2 else "PROBABLE"
    rules = {
        "it is speculative": event["score"] < 50,
        "its tier was not earned": event["tier"] != earned,
        "its evidence is weak": not signals and not _by_a_reviewer(event),
    }
    return [rule for rule, is_broken in rules.items() if is_broken]


def no_factor_is_applied_twice(after: Aftermath) -> Iterator[str]:
    """Neither to one claim, nor by two workers that run the same cycle."""
    claimed: dict[tuple[str, str], int] = {}
    for event in after.of_kind("application", *_REFUSALS):
        if "stamp" not in event:
            continue
        sent, is_stored = after.ledger.sent[event["context"]].score, event["kind"] == "application"
        if sent is None and is_stored and not _by_a_reviewer(event):
            sent = claimed.get(event["link"])
        if event["claimed_score"] not in (SCORES if sent is None else [sent]):
            yield f"event {event['id']} claims {event['claimed_score']}, which nobody sent"
        if event["score"] != event["claimed_score"] * event["stamp"][3] // 10_000:
            yield f"the score of event {event['id']} is not its claim times its factor"
        if is_stored:
            claimed[event["link"]] = event["claimed_score"]

    admitted = Counter(id for event in after.of_kind("intake") for id in event["outcomes"])
    for event in after.of_kind("outcome"):
        if admitted[event["id"]] != 1:
            yield f"outcome {event['id']} entered calibration {admitted[event['id']]} times"
    windows = defaultdict(list)
    for event in after.of_kind("factor"):
        if event["cause"] == "cycle":
            windows[event["scope"], event["band"], event["window"]].append(event["id"])
    yield from (f"events {ids} are one cycle" for ids in windows.values() if len(ids) > 1)


def verify_passes(after: Aftermath) -> Iterator[str]:
    yield from after.verify_problems


def nothing_else_went_wrong(after: Aftermath) -> Iterator[str]:
    yield from after.ledger.surprises


CHECKS: list[Callable[[Aftermath], Iterator[str]]] = [
    nothing_acknowledged_is_missing,
    nothing_is_recorded_twice,
    nothing_undone_is_kept,
    no_stored_link_breaks_a_rule,
    no_factor_is_applied_twice,
    verify_passes,
    nothing_else_went_wrong,
]


def findings(after: Aftermath) -> dict[str, list[str]]:
    """By the name of each check that failed."""
    return {check.__name__: found for check in CHECKS if (found := list(check(after)))}
