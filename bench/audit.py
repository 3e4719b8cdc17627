"""Sealing and verification against the bulk write rate of the same run, and verify's memory.

python -m bench.audit [--small N] [--large N]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click
import psutil

from bench.contenders import COLUMNS, LINKGATE, SETTINGS, copy_text, database, fill_claims_table
from linkgate.audit.sealing import seal
from linkgate.audit.verify import Verification, verify, verify_file
from linkgate.database import Connection, connect, scalar
from linkgate.server import DEFAULT_VERSION, Server, temporary_server

T = TypeVar("T")

SEALING_GOAL, VERIFYING_GOAL = 8, 2
_BATCH = 100_000


@dataclass(frozen=True)
class AuditFigures:
    """Rates are per second, and memory is a process's peak in megabytes."""

    decisions: int
    write_rate: float
    sealing_rate: float
    seal_bytes_per_event: float
    export_verification_rate: float
    database_verification_rate: float
    export_memory: float
    export_verification_memory: float
    database_verification_memory: float


def _timed(task: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return task(), time.perf_counter() - start


def write_rate(connection: Connection, decisions: int) -> float:
    """Stores that many synthetic claims by INSERT ... SELECT."""
    seconds = 0.0
    insert = f"INSERT INTO db2.entity_links ({COLUMNS}) SELECT {COLUMNS} FROM claims"
    for first in range(0, decisions, _BATCH):
        fill_claims_table(connection, copy_text(min(_BATCH, decisions - first), first, seed=first))
        seconds += _timed(lambda: connection.execute(insert))[1]
    return decisions / seconds


def sealing_rate(connection: Connection) -> float:
    """Events a second, over whatever waits to be sealed."""
    sealed, seconds = _timed(lambda: seal(connection))
    return sealed.events / seconds


def verification_rate(run: Callable[[], Verification]) -> float:
    result, seconds = _timed(run)
    if not result.ok:
        raise RuntimeError(f"verification failed: {result.problems[0]}")
    return result.decisions / seconds


def peak_megabytes(*arguments: str) -> float:
    """The resident memory of a linkgate command, sampled. A child's rusage counts its parent's."""
    command = [sys.executable, "-m", "linkgate", *arguments]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"linkgate {arguments[0]} failed")
    return peak / 1e6


def measure(server: Server, decisions: int) -> AuditFigures:
    with (
        database(server, LINKGATE) as dsn,
        connect(dsn) as connection,
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder) / "lineage.jsonl"
        writes = write_rate(connection, decisions)
        sealing = sealing_rate(connection)
        seal_bytes = scalar(
            connection,
            "SELECT pg_total_relation_size('linkgate.seals')"
            " + pg_total_relation_size('linkgate.tree_nodes')",
        )
        export_memory = peak_megabytes("export", "--dsn", dsn, str(path))
        return AuditFigures(
            decisions=decisions,
            write_rate=writes,
            sealing_rate=sealing,
            seal_bytes_per_event=seal_bytes / decisions,
            export_verification_rate=verification_rate(lambda: verify_file(path)),
            database_verification_rate=verification_rate(lambda: verify(connection)),
            export_memory=export_memory,
            export_verification_memory=peak_megabytes("verify", "--file", str(path)),
            database_verification_memory=peak_megabytes("verify", "--dsn", dsn),
        )


def report(figures: AuditFigures) -> list[str]:
    def against_writes(rate: float) -> str:
        return f"{rate:,.0f}/s, {rate / figures.write_rate:.1f}x the writes"

    return [
        f"{figures.decisions:,} decisions, written at {figures.write_rate:,.0f}/s",
        f"  sealing: {against_writes(figures.sealing_rate)} (goal {SEALING_GOAL}x),"
        f" {figures.seal_bytes_per_event:.1f} bytes an event",
        f"  verifying an export: {against_writes(figures.export_verification_rate)}"
        f" (goal {VERIFYING_GOAL}x), peak {figures.export_verification_memory:.0f} MB",
        f"  verifying the database: {against_writes(figures.database_verification_rate)},"
        f" peak {figures.database_verification_memory:.0f} MB",
        f"  exporting: peak {figures.export_memory:.0f} MB",
    ]


@click.command(help=__doc__)
@click.option("--small", default=50_000, show_default=True, help="Decisions in the first log.")
@click.option("--large", default=500_000, show_default=True, help="Decisions in the second.")
def main(small: int, large: int) -> None:
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        for decisions in (small, large):
            click.echo("\n".join(report(measure(server, decisions))))


if __name__ == "__main__":
    main()
