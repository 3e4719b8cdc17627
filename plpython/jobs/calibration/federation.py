"""Cuts this database's pairs into bundles, and takes in other sites'."""

from collections.abc import Sequence
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, BUNDLE_REFUSED, GateError, required
from ...pg.json_text import to_json
from ...rules.calibration import bundles
from ...rules.calibration.outcomes import Recorded, link_digest
from ...rules.calibration.pairs import is_of_a_winner
from ...rules.names import quote
from ...rules.policy.values import MAX_NAME_LENGTH
from ...store import lineage, policies
from ...store.outcome_log import OutcomeLog, imported
from . import cycles


def _indexed(
    db: Backend, direction: str, site: str, sequence: int | None = None
) -> lineage.Event | None:
    """The site's bundle of that number, or else its last."""
    id = db.scalar(
        "SELECT event_id FROM linkgate.bundle_index"
        " WHERE direction = $1 AND site = $2 AND sequence <= $3 ORDER BY sequence DESC LIMIT 1",
        direction,
        site,
        2**63 - 1 if sequence is None else sequence,
    )
    event = None if id is None else lineage.read(db, [id])[id]
    return event if event and sequence in (None, event.body["sequence"]) else None


def _position(event: lineage.Event | None) -> bundles.Position:
    if event is None:
        return bundles.Position()
    return bundles.Position(event.body["sequence"], event.body["digest"])


def _append(db: Backend, direction: str, payload: dict[str, Any], **members: Any) -> int:
    site, sequence = payload["site"], payload["sequence"]
    body = {"direction": direction, "site": site, "sequence": sequence}
    id = lineage.append(db, "bundle", {**body, "digest": bundles.digest_of(payload), **members})
    db.query(
        "INSERT INTO linkgate.bundle_index VALUES ($1, $2, $3, $4)", direction, site, sequence, id
    )
    return id


def _payload(
    db: Backend, site: str, previous: bundles.Position, outcomes: Sequence[int]
) -> dict[str, Any]:
    events = lineage.read(db, outcomes)
    # A link is known abroad by the key of its first outcome, wherever a rekey has moved it since.
    first = {id: events[id].body.get("corrects", id) for id in outcomes}
    events |= lineage.read(db, list(set(first.values()) - events.keys()))
    return {
        "format": bundles.FORMAT,
        "site": site,
        "sequence": previous.sequence + 1,
        "previous": previous.digest,
        "pairs": [_exported(events[id], events[first[id]]) for id in outcomes],
    }


def _exported(event: lineage.Event, first: lineage.Event) -> dict[str, Any]:
    body = event.body
    # No policy can declare a name that a bundle cannot carry, so nothing is lost with it.
    names = {n: body[n] if bundles.is_name(body.get(n)) else None for n in ("matcher", "context")}
    # An erased outcome keeps the digest under which a bundle has carried it.
    link = first.body.get("link") or link_digest(first.table, first.key, first.body.get("matcher"))
    outcome = body["outcome"] if is_of_a_winner(body) else "indeterminate"  # it does not count
    return {"link": link, **names, "claimed_score": body["claimed_score"], "outcome": outcome}


def cut_bundle(db: Backend, site: str | None) -> int | None:
    """Number the next bundle of pairs that no bundle holds. None if there are none."""
    site = required(site, "site name")
    if not bundles.is_name(site):
        hint = f"Use at most {MAX_NAME_LENGTH} characters."
        raise GateError(BAD_ARGUMENT, "the site name is too long", hint)
    policies.lock(db)
    if _indexed(db, "import", site):
        message = f"this database imports from {quote(site)}"
        raise GateError(BAD_ARGUMENT, message, "Export under this site's own name.")
    cycles.calibrate(db)  # ids commit out of order, but intakes do not
    last = _indexed(db, "export", site)
    through = last.body["through"] if last else 0
    outcomes: list[int] = []
    while intake := db.scalar(
        "SELECT min(id) FROM linkgate.lineage WHERE kind = 'intake' AND id > $1", through
    ):
        local = db.scalar(
            "SELECT ARRAY(SELECT id FROM linkgate.lineage"
            " WHERE id = ANY ($1) AND link_table IS NOT NULL ORDER BY id)",
            lineage.read(db, [intake])[intake].body["outcomes"],
        )
        if len(outcomes) + len(local) > bundles.MAX_PAIRS:
            break
        outcomes += local
        through = intake
    if not outcomes:
        return None
    payload = _payload(db, site, _position(last), outcomes)
    _append(db, "export", payload, through=through, outcomes=outcomes)
    return int(payload["sequence"])


def bundle_payload(db: Backend, site: str | None, sequence: str | None) -> dict[str, Any]:
    site, number = required(site, "site name"), int(required(sequence, "sequence"))
    event = _indexed(db, "export", site, number)
    if event is None:
        message = f"{quote(site)} has exported no bundle {number}"
        raise GateError(BAD_ARGUMENT, message, "linkgate.bundles lists those that it has.")
    previous = _position(_indexed(db, "export", site, number - 1))
    payload = _payload(db, site, previous, event.body["outcomes"])
    if bundles.digest_of(payload) != event.body["digest"]:
        raise lineage.corrupt(f"the outcomes of bundle event {event.id} have changed")
    return payload


def import_bundle(db: Backend, text: str | None) -> dict[str, Any]:
    try:
        bundle = bundles.read(text or "")
        site = bundle.site
        policies.lock(db)
        policy = policies.current(db).policy
        is_own = _indexed(db, "export", site) is not None
        bundles.check(policy, bundle, _position(_indexed(db, "import", site)), is_own)
    except bundles.BundleError as error:
        raise GateError(BUNDLE_REFUSED, str(error), error.hint, f"reason: {error.reason}") from None
    signed = {"payload": bundle.payload, "signature": bundle.signature}
    id = _append(db, "import", bundle.payload, signed=signed)
    pairs = bundle.payload["pairs"]
    keys = [to_json(bundles.imported_key(site, pair)) for pair in pairs]
    log, latest = OutcomeLog(db, policy, None, len(keys)), imported(db, keys)
    for key, pair in zip(keys, pairs, strict=True):
        body = bundles.imported_body(policy, latest.get((key, pair["matcher"])), pair, site, id)
        if body is not None:
            latest[key, pair["matcher"]] = Recorded(log.add(key, body), body)
    position = bundle.position._asdict()
    return {"site": site, **position, "pairs": len(pairs), "recorded": log.flush(), "event_id": id}
