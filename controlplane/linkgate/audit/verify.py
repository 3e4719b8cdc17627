"""Checks a database, or an export of one, without trusting whoever runs the server."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from psycopg import errors

from linkgate.audit import tables
from linkgate.audit.archives import Archives
from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks import state, stored
from linkgate.audit.checks.log import LogCheck, Progress
from linkgate.audit.checks.problems import Findings, Problem
from linkgate.audit.checks.resume import Extent, extent_since
from linkgate.audit.checks.scratch import Scratch
from linkgate.audit.export_file import read_records
from linkgate.audit.snapshot import sealed_tree, set_local, snapshot
from linkgate.database import Connection, scalar
from linkgate.errors import BadInput
from linkgate.plpython.rules.certificates.results import Certificate
from linkgate.plpython.rules.link_keys import PINNED_SETTINGS

__all__ = ["Problem", "Progress", "Verification", "verify", "verify_file"]

STANDBY_PATIENCE = 10.0
_SNAPSHOTS = 3


@dataclass(frozen=True)
class Verification:
    problems: list[Problem]  # the earliest, of problem_count
    problem_count: int
    notes: list[str]  # what could not be checked
    events: int
    decisions: int
    scores: int
    factors: int
    audit_rows: int
    seals: int
    unsealed: int
    tree_size: int
    root: str
    checkpoints: int
    links: int
    unadopted: int
    certificates: list[Certificate] = field(default_factory=list)  # each drawn again
    erasures: int = 0
    erased: int = 0  # events of erased links
    redacted: int = 0  # other links' events that an erased id was taken out of
    archived: int = 0
    restored: int = 0  # those of the archived events that were checked in the files given

    @property
    def ok(self) -> bool:
        return not self.problem_count


def no_progress(label: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


def verify(
    connection: Connection,
    checkpoints: Sequence[Checkpoint] = (),
    since: Checkpoint | None = None,
    progress: Progress = no_progress,
    archives: Sequence[Path] = (),
) -> Verification:
    """Check everything in one snapshot, with linkgate_auditor's rights.

    Read the checkpoints with their public key. `since` is one up to which an earlier run verified.
    `archives` are files or folders that hold what was archived.
    """
    signed = [*checkpoints, *([since] if since else [])]
    _await_standby(connection, max((each.size for each in signed), default=0))
    for _ in range(_SNAPSHOTS - 1):
        with suppress(stored.TableChanged):
            return _verify_snapshot(connection, signed, since, progress, archives, last_try=False)
    return _verify_snapshot(connection, signed, since, progress, archives, last_try=True)


def verify_file(
    path: Path,
    checkpoints: Sequence[Checkpoint] = (),
    progress: Progress = no_progress,
    archives: Sequence[Path] = (),
) -> Verification:
    """Check an export. It holds no stored links, so they are not compared."""
    with _scratch() as scratch:
        kept = Archives(archives) if archives else None
        log = LogCheck(scratch, Findings(), Extent(), kept, has_tables=False)
        with progress("Events", None) as advance:
            log.read(read_records(path), advance)
        log.finish(checkpoints, progress)
        return _result(log, len(checkpoints))


def _verify_snapshot(
    connection: Connection,
    checkpoints: Sequence[Checkpoint],
    since: Checkpoint | None,
    progress: Progress,
    archives: Sequence[Path],
    last_try: bool,
) -> Verification:
    with snapshot(connection), _scratch() as scratch:
        set_local(connection, PINNED_SETTINGS)
        findings = Findings()
        state.check_catalogue(connection, findings)
        extent = extent_since(connection, since, findings) if since else Extent()
        kept = Archives(archives) if archives else None
        log = LogCheck(scratch, findings, extent, kept, has_tables=True)
        assert log.rows
        try:
            with connection.transaction():
                with progress("Stored links", None) as advance:
                    stored.read_links(connection, log.rows, extent, findings, advance, last_try)
                with (
                    progress("Events", None if since else _estimate(connection)) as advance,
                    tables.records(connection, extent.size, extent.events) as records,
                ):
                    log.read(records, advance)
        except (errors.CharacterNotInRepertoire, errors.UntranslatableCharacter):
            message = f"the log holds text that is not Unicode, after event {log.last_id}"
            findings.add("hash", message)
        else:
            log.finish(checkpoints, progress)
            state.check_side_tables(connection, log.scores, log.timeline.guards, findings)
        return _result(log, len(checkpoints))


def _result(log: LogCheck, checkpoints: int) -> Verification:
    return Verification(
        problems=log.findings.first(),
        problem_count=log.findings.count,
        notes=log.findings.notes,
        events=log.events,
        decisions=log.decisions,
        scores=log.scores.scores,
        factors=log.scores.factors,
        audit_rows=log.audit_rows,
        seals=log.tree.seals,
        unsealed=log.tree.unsealed,
        tree_size=log.tree.size,
        root=log.root.hex(),
        checkpoints=checkpoints,
        links=log.rows.rows if log.rows else 0,
        unadopted=log.rows.unadopted.total() if log.rows else 0,
        certificates=log.certificates.results,
        erasures=log.remnants.erasures,
        erased=log.remnants.erased,
        redacted=log.remnants.redacted,
        archived=log.remnants.archived,
        restored=log.remnants.restored,
    )


def _estimate(connection: Connection) -> int | None:
    query = "SELECT reltuples::int8 FROM pg_class WHERE oid = 'linkgate.lineage'::regclass"
    return max(scalar(connection, query), sealed_tree(connection)[0] or 0) or None


def _await_standby(connection: Connection, size: int) -> None:
    """A checkpoint may be newer than what a standby has replayed."""
    deadline = time.monotonic() + STANDBY_PATIENCE
    while size and time.monotonic() < deadline:
        with snapshot(connection):
            in_recovery = scalar(connection, "SELECT pg_is_in_recovery()")
            if not in_recovery or sealed_tree(connection)[0] >= size:
                return
        time.sleep(0.1)


@contextmanager
def _scratch() -> Iterator[Scratch]:
    try:
        with closing(Scratch()) as scratch:
            yield scratch
    except (sqlite3.OperationalError, OSError) as error:
        raise BadInput(
            f"Cannot use temporary files: {error}. Set TMPDIR to a folder with more room."
        ) from error
