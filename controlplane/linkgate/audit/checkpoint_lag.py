"""Adds to a status how far a folder of checkpoints has fallen behind the lineage."""

from pathlib import Path

from linkgate.audit.checkpoints import CHECKPOINT_INTERVAL, read_checkpoint
from linkgate.database import Connection, scalar
from linkgate.errors import BadInput, Refused
from linkgate.lifecycle.status import Status, age_sql

MAX_LAG = 2 * CHECKPOINT_INTERVAL
_UNSIGNED = f"""
    SELECT coalesce(max(tree_size) - %(signed)s, 0), {age_sql("min(sealed_at)")}
    FROM linkgate.seals WHERE tree_size > %(signed)s"""


def add_checkpoint_lag(
    found: Status, connection: Connection, folder: Path, max_lag: float = MAX_LAG
) -> None:
    """The folder is asked, not the database: a signer may be read-only, and a file may be lost."""
    if any(each.object.startswith("TABLE linkgate.seals") for each in found.drift):
        return
    try:
        signed = _signed_size(connection, folder)
    except (BadInput, Refused) as error:
        signed = 0
        found.warnings.append(f"No event counts as signed. {error}")
    [(events, lag)] = connection.execute(_UNSIGNED, {"signed": signed})
    found.unsigned_events = events + (found.unsealed_events or 0)
    found.checkpoint_lag_seconds = lag = max(lag, found.seal_lag_seconds or 0)
    if lag > max_lag:
        found.warnings.append(
            f"Checkpoints have stopped: events have waited {lag:,.0f} s for one, and until then "
            "can be rewritten unseen. Look in the worker's log, or run `linkgate checkpoint`."
        )


def _signed_size(connection: Connection, folder: Path) -> int:
    latest = read_checkpoint(folder, key=None)
    sealed = "SELECT true FROM linkgate.seals WHERE tree_size = %s AND root = %s"
    if latest.size and not scalar(connection, sealed, [latest.size, latest.root]):
        raise Refused(
            f"No seal here matches the latest checkpoint in {folder}. It is another database's, "
            "this is a standby that lags, or the log was changed: run `linkgate verify`."
        )
    return latest.size
