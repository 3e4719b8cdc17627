"""Draws a certificate's sample in two transactions, so that nobody can look first and roll back.

The first fixes the set, the size and the hash of a secret. Only the second shows the secret, and
by then every part of the seed is on record.
"""

from secrets import token_hex

from ...gate.gate import Gate
from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, GateError, required
from ...rules.certificates.draws import LOT_SQL, Request, commitment, usual_assumption
from ...store import draws, lineage
from .. import sealing

_SAMPLE_SQL = f"""
    SELECT event_id, count(*) OVER () AS links
    FROM linkgate._published($2, seal => $3, tier => $4) AS event_id ORDER BY {LOT_SQL} LIMIT $5"""


def open_draw(
    gate: Gate,
    table: str | None,
    size: str | None,
    tier: str | None,
    nonce: str | None,
    confidence: str | None,
    target: str | None,
    assume: str | None,
) -> int:
    db, name = gate.db, gate.judge_of(required(table, "table")).layout.name
    wanted, assumed = (None if each is None else float(each) for each in (target, assume))
    if wanted is not None and assumed is None:
        assumed = usual_assumption(wanted)
    sampled = None if size is None else int(size)
    request = Request(sampled, tier, nonce, float(confidence or 0), wanted, assumed)
    if problem := request.problem():
        raise GateError(BAD_ARGUMENT, problem, "Nothing was drawn.")
    if not db.scalar("SELECT current_setting('transaction_isolation') ^@ 'read '"):
        message = "an old snapshot could leave out links that are published now"
        raise GateError(BAD_ARGUMENT, message, "Draw at the isolation level READ COMMITTED.")
    # With no other sealer at work, the tree then holds exactly what one snapshot saw committed.
    db.lock("seals")
    head, secret = sealing.seal(db), token_hex(32)
    body = {member: value for member, value in request._asdict().items() if value is not None}
    body |= {"seal": head["last_seal"], "tree_size": head["tree_size"], "root": head["root"]}
    id = lineage.append(db, "draw", body | {"commitment": commitment(secret)}, name)
    db.query("INSERT INTO linkgate.draw_secrets (draw, secret) VALUES ($1, $2)", id, secret)
    return id


def take_sample(db: Backend, id: str | None) -> int:
    # A second caller waits here, and then finds the first one's sample.
    secrets = db.query(
        "DELETE FROM linkgate.draw_secrets WHERE draw = $1::int8"
        " RETURNING secret, opened_in::text = pg_current_xact_id()::text AS uncommitted",
        id,
    )
    draw, table, _, _, sample = draws.read(db, id)
    if sample:
        return len(sample.event_ids)
    if secrets and secrets[0]["uncommitted"]:
        hint = "Commit it, and take its sample in another transaction."
        raise GateError(BAD_ARGUMENT, f"the draw of certificate {id} is not committed", hint)
    if not secrets or commitment(secret := secrets[0]["secret"]) != draw.body["commitment"]:
        raise lineage.corrupt(f"the secret of certificate {id} is lost or changed")
    request = draw.request
    lowest = db.query_once(
        _SAMPLE_SQL, draw.seed(secret), table, draw.body["seal"], request.tier, request.largest_size
    )
    links = lowest[0]["links"] if lowest else 0
    ids = [row["event_id"] for row in lowest[: request.size_for(links)]]
    body = {"draw": draw.id, "secret": secret, "links": links, "sample": ids}
    lineage.append(db, "sample", body, table)
    return len(ids)
