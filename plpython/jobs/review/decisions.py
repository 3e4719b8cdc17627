"""A reviewer's decisions on one link."""

import json
from typing import Any

from ...gate import records
from ...gate.gate import Gate
from ...gate.rows import Decision
from ...gate.statement import Errand, Statement
from ...pg.backend import Backend, Row
from ...pg.errors import CANNOT_REVIEW, GateError, required
from ...pg.json_text import to_json, was_truncated
from ...rules.claims import CLAIMED_FIELDS, Claim
from ...rules.lineage.events import audit_digest
from ...rules.verdict import BLOCK, PASS, vouched_for
from ...store import fences, lineage, review_items, stored_links
from ...store.layout import canonical_key, name_of
from ...store.retractions import is_retracted
from . import failures

_SEND_AGAIN = "Reject it, and have the matcher send the link again."


class _Link:
    """One link under review."""

    def __init__(self, gate: Gate, table: str, key: str | None, note: str | None) -> None:
        self.gate = gate
        self.db = db = gate.db
        self.note = required(note, "note")
        self.judge = gate.refresh().judge(table)
        self.layout = self.judge.layout
        self.table = table
        self.key = canonical_key(db, self.layout, key)
        self.row = stored_links.lock(db, self.layout, self.key)
        self.judge = gate.refresh().judge(table)  # the wait for that lock may have been long

    def log(self, action: str, **members: Any) -> int:
        body = {"action": action, "note": self.note, **members}
        return lineage.append(self.db, "review", body, self.table, self.key)

    def result(self, action: str, outcome: str, decision: Decision | None = None) -> dict[str, Any]:
        result = {
            "action": action,
            "link": outcome,
            "table": self.table,
            "key": json.loads(self.key),
        }
        if decision:
            result |= {"score": decision.verdict.score, "tier": decision.verdict.tier}
        return result

    def stays(self, action: str, outcome: str, decision: Decision | None = None) -> dict[str, Any]:
        """The result for a link that is stored. A decision on something else settles no failure."""
        result = self.result(action, outcome, decision)
        queued = failures.flag(self.db, self.judge.rules.policy, self.layout, self.key)
        return result | {"queued_again": True} if queued else result

    def appraise(self, values: Row, claim: Claim) -> Decision:
        """Under today's policy and factor, with no age check and no history."""
        row = {**values, self.judge.column["requires_review"]: False}
        decision = self.judge.appraise(row, claim)
        verdict = vouched_for(decision.verdict)
        if verdict.action == BLOCK:
            raise GateError(
                CANNOT_REVIEW,
                f"this claim cannot be stored: {verdict.reason}",
                "Send a valid claim for the link, or reject or retract it.",
                "\n".join(verdict.errors),
            )
        return decision._replace(verdict=verdict)

    def store(self, purpose: str, decision: Decision, values: Row) -> None:
        _, claim, verdict, *_ = decision
        stored = claim._replace(score=verdict.score, tier=verdict.tier)
        values = values | {
            self.judge.column[f]: v for f, v in zip(CLAIMED_FIELDS, stored, strict=True)
        }
        self._write(values, self.judge.rows.vouched(self.row, claim, verdict, purpose))

    def clear(self) -> None:
        assert self.row
        changes = self.judge.rows.unchanged(self.row, requires_review=False, link_hold=None)
        self._write({self.judge.column["requires_review"]: False}, changes)

    def remove(self, cause: str) -> None:
        with self.gate.running(self.table, Errand(removals={self.key: cause})):
            stored_links.delete(self.db, self.layout, self.key)

    def _write(self, values: Row, changes: Row) -> None:
        """The gate answers this link's row with `changes`, once."""
        tickets = {self.key: changes}

        def decide(statement: Statement, old: Row | None, row: Row) -> Row | None:
            key = to_json(self.layout.key_of(self.db, row))
            return tickets.pop(key, None) or statement.judge(old, row)

        write = stored_links.update if self.row else stored_links.insert
        with self.gate.running(self.table, Errand(decide)):
            write(self.db, self.layout, self.key, values)


def _open_item(
    gate: Gate, id: str | None, note: str | None, seen: str | None
) -> tuple[_Link, Row, lineage.Event]:
    """Locks the link and closes its item. Returns the row too, and the item's latest event."""
    db, select = gate.db, "SELECT * FROM linkgate.review_items WHERE id = $1::int8"
    for item in db.query(select, id):
        link = _Link(gate, item["link_table"], item["link_key"], note)
        for locked in db.query(select, id):  # another reviewer may have had the lock first
            event = locked["latest_event"]
            if seen is not None and int(seen) != event:
                raise GateError(
                    CANNOT_REVIEW,
                    f"review item {id} has a newer proposal",
                    "Look at it again before you decide.",
                )
            if link.row is None:
                raise lineage.corrupt(f"the link of review item {id} is not stored")
            review_items.close(db, link.table, link.key)
            return link, link.row, lineage.read(db, [event])[event]
    raise GateError(
        CANNOT_REVIEW,
        f"review item {id} is not open",
        "It may have been decided already. `linkgate review list` shows the open ones.",
    )


def _claim_in(db: Backend, event: lineage.Event, *path: str) -> Claim:
    body = event.body[path[0]] if path else event.body
    evidence = db.scalar(
        "SELECT (body #> $2)::text FROM linkgate.lineage WHERE id = $1",
        event.id,
        [*path, "evidence"],
    )
    names = (body.get("matcher"), body.get("context"))
    tier = body.get("claimed_tier", body["tier"])
    return Claim(body["claimed_score"], tier, evidence, body["method"], *names)


def approve(gate: Gate, id: str | None, note: str | None, seen: str | None) -> dict[str, Any]:
    link, row, event = _open_item(gate, id, note, seen)
    db, judge, proposal = gate.db, link.judge, event.body.get("proposal")
    link.log("approve", item=int(id or 0), proposal_event=event.id)
    if proposal:
        columns = proposal["columns"]
        before = {name: change["from"] for name, change in columns.items()}
        changed = stored_links.differing(db, link.layout, link.key, before) if before else []
        # Adoption gives a held row its first version and leaves its claim alone.
        if changed or (row[judge.column["link_version"]] or 1) != (event.body["version"] or 1):
            raise GateError(
                CANNOT_REVIEW,
                f"the link of review item {id} has changed since the proposal",
                _SEND_AGAIN,
                f"Changed: {', '.join(changed) or 'its claim'}.",
            )
        claim = _claim_in(db, event, "proposal")
        values = {name: change["to"] for name, change in columns.items()}
        values[judge.column["last_reviewed"]] = proposal["last_reviewed"]
    elif row[judge.column["link_legacy"]]:
        claim, values = judge.rows.claimed(row), {}
    else:
        link.clear()
        return link.stays("approve", "kept")

    decision = link.appraise(row | values, claim)
    if decision.verdict.action == PASS:
        link.store("approved", decision, values)
        return link.stays("approve", "stored", decision)
    link.remove("db1")
    attempt = records.attempt(judge, gate.writer, decision, "approved")
    gate.audit.add_transactional(attempt)
    return link.result("approve", "moved to DB1", decision)


def reject(gate: Gate, id: str | None, note: str | None, seen: str | None) -> dict[str, Any]:
    link, _, event = _open_item(gate, id, note, seen)
    link.log("reject", item=int(id or 0), proposal_event=event.id)
    link.clear()
    return link.stays("reject", "kept")


def retract(gate: Gate, table: str | None, key: str | None, note: str | None) -> dict[str, Any]:
    link = _Link(gate, name_of(gate.db, table), key, note)
    if link.row is None:
        raise GateError(
            CANNOT_REVIEW,
            f"{link.table} has no link {link.key}",
            "Check the key. Only a stored link can be retracted.",
        )
    return _retract(link, review_items.close(gate.db, link.table, link.key))


def retract_item(gate: Gate, id: str | None, note: str | None, seen: str | None) -> dict[str, Any]:
    return _retract(_open_item(gate, id, note, seen)[0], int(id or 0))


def _retract(link: _Link, item: int | None) -> dict[str, Any]:
    db, event = link.db, link.log("retract", item=item)
    db.query(
        "INSERT INTO linkgate.retractions VALUES ($1, $2::jsonb, $3)"
        " ON CONFLICT (link_table, link_key) DO UPDATE SET event_id = $3",
        link.table,
        link.key,
        event,
    )
    fences.put_up(db, link.table, link.key)
    link.remove("retract")
    return link.result("retract", "retracted")


def reinstate(gate: Gate, table: str | None, key: str | None, note: str | None) -> dict[str, Any]:
    link = _Link(gate, name_of(gate.db, table), key, note)
    db = gate.db
    if not db.query(
        "DELETE FROM linkgate.retractions WHERE link_table = $1 AND link_key = $2::jsonb"
        " RETURNING 1",
        link.table,
        link.key,
    ):
        raise GateError(
            CANNOT_REVIEW, f"link {link.key} of {link.table} is not retracted", "Check the key."
        )
    fences.take_down(db, link.table, link.key)
    link.log("reinstate")
    return link.result("reinstate", "open to claims")


def promote(gate: Gate, table: str | None, key: str | None, note: str | None) -> dict[str, Any]:
    link = _Link(gate, name_of(gate.db, table), key, note)
    db = gate.db
    staged = db.query(
        "SELECT event_id, report::text, attempted::text FROM linkgate.db1_links"
        " JOIN linkgate.confidence_audit AS audit ON id = event_id"
        " WHERE db1_links.link_table = $1 AND link_key = $2::jsonb",
        link.table,
        link.key,
    )
    if not staged or link.row or is_retracted(db, link.table, link.key):
        raise GateError(
            CANNOT_REVIEW,
            f"link {link.key} of {link.table} is not waiting in DB1",
            "linkgate.db1_links lists those that are. A stored or retracted link is not promoted.",
        )
    id, report, attempted = staged[0].values()
    event = lineage.read(db, [id])[id]
    if event.body["audit"] != audit_digest(report, attempted):
        raise lineage.corrupt(f"audit row {id} does not match its event")
    values = json.loads(
        db.scalar("SELECT $1::jsonb - $2", attempted, link.judge.column["evidence"])
    )
    if any(map(was_truncated, values.values())):
        raise GateError(CANNOT_REVIEW, "the claim's row was too large to keep whole", _SEND_AGAIN)
    decision = link.appraise(values, _claim_in(db, event))
    if decision.verdict.action != PASS:
        raise GateError(
            CANNOT_REVIEW,
            f"the claim scores {decision.verdict.score}, which is speculative",
            "A reviewer can overrule weak evidence, not a low score. Record its outcome instead.",
        )
    link.log("promote", proposal_event=id)
    columns = link.layout.columns
    link.store(
        "promoted",
        decision,
        {name: v for name, v in values.items() if name in columns and not columns[name].generated},
    )
    return link.stays("promote", "stored", decision)
