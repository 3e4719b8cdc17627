"""Checks that linkgate's tables are what they seem, and that the mutable ones follow the log."""

from collections.abc import Mapping

from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scores import ScoreCheck
from linkgate.audit.checks.timeline import Guard
from linkgate.database import Connection, scalar

_TABLES = (
    *("lineage", "confidence_audit", "seals", "tree_nodes", "unsealed"),
    *("settings", "factor_heads", "guarded_tables", "retractions", "review_items"),
    *("known_false", "seats"),
)


def check_catalogue(connection: Connection, findings: Findings) -> None:
    """A view or a row-level policy could show the auditor one log and the gate another."""
    disguised = connection.execute(
        "SELECT relname FROM pg_class"
        " WHERE relnamespace = 'linkgate'::regnamespace AND relname = ANY (%s)"
        " AND (relkind <> 'r' OR relrowsecurity) ORDER BY relname",
        [list(_TABLES)],
    )
    for (name,) in disguised:
        findings.add("state", f"linkgate.{name} is not a plain table that shows all its rows")


def is_uninstalled(connection: Connection) -> bool:
    """An uninstall keeps the lineage and its policy, and frees the tables."""
    query = "SELECT to_regproc('linkgate._run') IS NULL AND count(*) = 0"
    return bool(scalar(connection, f"{query} FROM linkgate.guarded_tables"))


def check_side_tables(
    connection: Connection, scores: ScoreCheck, guards: Mapping[str, Guard], findings: Findings
) -> None:
    epochs = [epoch for (epoch,) in connection.execute("SELECT epoch FROM linkgate.settings")]
    if epochs != [scores.epoch]:
        findings.add("state", f"linkgate.settings does not hold the log's epoch, {scores.epoch}")

    heads = connection.execute("SELECT scope, band, event_id FROM linkgate.factor_heads")
    wanted_heads = {(*key, id) for key, id in scores.replay.heads.items()}
    for scope, band in sorted({head[:2] for head in set(heads) ^ wanted_heads}, key=str):
        findings.add(
            "state", f"linkgate.factor_heads differs from the log for band {band} of {scope}"
        )

    guarded = connection.execute("SELECT name, guard_event FROM linkgate.guarded_tables")
    wanted_tables = {(name, guard.event_id) for name, guard in guards.items()}
    for name in sorted({table[0] for table in set(guarded) ^ wanted_tables}, key=str):
        findings.add("state", f"linkgate.guarded_tables differs from the log for {name}")

    if is_uninstalled(connection):
        return
    in_policy = scores.replay.policy.tables.keys() if scores.replay.policy else set()
    for name in sorted(in_policy ^ {guard.name for guard in guards.values()}):
        findings.add("state", f"the policy and the log disagree on whether {name} is guarded")
