"""Exports the lineage, verifies that file, and only then empties the events that nothing needs."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

from linkgate.audit.disk import atomic_file
from linkgate.audit.export import compressed, export_lineage
from linkgate.audit.sealing import seal
from linkgate.audit.verify import Progress, no_progress, verify_file
from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.errors import BadInput, Refused

_BATCH_SQL = "SELECT linkgate._archive_batch(%s, %s, %s, %s, %s, %s)"


@dataclass(frozen=True)
class Archived:
    before: datetime
    dry_run: bool
    file: Path | None  # None where nothing was written
    events: int
    audit_rows: int
    bytes: int  # of their keys, bodies and audit rows, as stored


def archive(
    connection: Connection,
    before: datetime,
    folder: Path,
    note: str,
    dry_run: bool = False,
    patience: float = PATIENCE,
    progress: Progress = no_progress,
) -> Archived:
    """Each batch commits, so a run that is killed loses nothing, and the next one goes on."""
    before = min(before, scalar(connection, "SELECT now()"))

    def batch(last_seal: int | None, file: str | None, after: int) -> dict[str, Any]:
        values = [before, last_seal, file, note, after, file is None]
        work = partial(scalar, connection, _BATCH_SQL, values)
        return dict(with_lock_retries(connection, work, patience))

    def sweep(last_seal: int | None, file: str | None, until_first: bool = False) -> Counter[str]:
        total: Counter[str] = Counter()
        after = 0
        with progress("Freeing" if file else "Looking", None) as advance:
            while after is not None and not (until_first and total["events"]):
                done = batch(last_seal, file, after)
                after = done.pop("last_id")
                total.update(done)
                advance(done["events"])
        return total

    path, total = None, sweep(None, None, until_first=not dry_run)
    if total["events"] and not dry_run:
        last_seal = seal(connection).last_seal
        path = _write_verified(connection, folder, progress)
        total = sweep(last_seal, path.name)
        seal(connection)
    return Archived(before, dry_run, path, total["events"], total["audit_rows"], total["bytes"])


def _write_verified(connection: Connection, folder: Path, progress: Progress) -> Path:
    # A name is never used twice: the earlier file holds content that a later export lacks.
    path = folder / f"lineage-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{token_hex(4)}.jsonl.gz"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make the folder {folder}: {error.strerror}.") from None
    with atomic_file(path) as file, compressed(file) as out, progress("Exporting", None) as advance:
        export_lineage(connection, out, advance)
    result = verify_file(path, progress=progress)
    if not result.ok:
        raise Refused(
            f"The export {path} does not verify, so nothing was freed: {result.problems[0]}. "
            "Run `linkgate verify`."
        )
    return path
