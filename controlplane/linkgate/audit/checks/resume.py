"""What is left to read when an earlier run has verified up to a checkpoint."""

from dataclasses import dataclass, field

from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks.bodies import LINK_KINDS
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.tree import Start
from linkgate.audit.snapshot import stored_tree
from linkgate.database import Connection, scalar
from linkgate.errors import Refused
from linkgate.plpython.rules.lineage.merkle import Frontier
from linkgate.plpython.rules.lineage.remnants import ARCHIVED

_NEW_SAMPLE_SQL = "SELECT EXISTS (SELECT FROM linkgate.lineage WHERE kind = 'sample' AND id >= %s)"


@dataclass(frozen=True)
class Extent:
    """The defaults take in everything."""

    start: Start = field(default_factory=Start)
    size: int = 0
    first_id: int = 0  # no event before it is new
    events: str = "true"  # a condition on `id`

    def links(self, key: str) -> str:
        """A condition on the SQL of a link's key."""
        return _touched(key, self.first_id) if self.size else "true"


def _touched(key: str, first_id: int) -> str:
    return f"{key} IN (SELECT link_key FROM linkgate.lineage WHERE id >= {first_id})"


def extent_since(connection: Connection, since: Checkpoint, findings: Findings) -> Extent:
    """Newer events, the whole history of the links that they touch, and all of calibration.

    Where the stored tree does not lead to the checkpoint, everything: that finds out why.
    """
    seal = connection.execute(
        "SELECT number, encode(hash, 'hex') FROM linkgate.seals WHERE tree_size = %s", [since.size]
    ).fetchone()
    frontier = _frontier(connection, since)
    if seal is None or frontier is None:
        return Extent()
    ((last_old, first_new),) = connection.execute(
        """
        SELECT max(upper(event_ids) - 1) FILTER (WHERE tree_size <= %(size)s),
               least(min(lower(event_ids)) FILTER (WHERE tree_size > %(size)s),
                     (SELECT min(id) FROM linkgate.unsealed, unnest(ids) AS id))
        FROM linkgate.seals""",
        {"size": since.size},
    )
    last_old = int(last_old or 0)
    first_id = last_old + 1 if first_new is None else min(last_old + 1, int(first_new))
    if scalar(connection, _NEW_SAMPLE_SQL, [first_id]):
        findings.notes.append("A certificate was drawn since that checkpoint, so all was read.")
        return Extent()
    link_kinds = ", ".join(f"'{kind}'" for kind in sorted(LINK_KINDS))
    events = f"""id IN (
        SELECT id FROM linkgate.lineage WHERE id >= {first_id}
        UNION SELECT id FROM linkgate.confidence_audit WHERE id >= {first_id}
        UNION SELECT id FROM linkgate.lineage WHERE {_touched("link_key", first_id)}
        UNION SELECT id FROM linkgate.lineage
              WHERE kind <> 'application' AND kind NOT IN ('{ARCHIVED}', {link_kinds}))"""
    findings.notes.append(
        f"The first {since.size:,} events, and links that no later event touches, were taken as "
        "verified. Only a full run finds a later edit of those."
    )
    return Extent(Start(frontier, seal[0], seal[1], last_old), since.size, first_id, events)


def _frontier(connection: Connection, checkpoint: Checkpoint) -> Frontier | None:
    try:
        with stored_tree(connection, checkpoint.size) as subtrees:
            frontier = Frontier.of(checkpoint.size, subtrees)
    except Refused:
        return None
    return frontier if frontier.root() == checkpoint.root else None
