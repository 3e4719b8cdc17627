"""Shows that `linkgate load` runs in flat memory, and what it costs beside a plain COPY.

python -m bench.load [--rows N]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import click

from linkgate.database import connect, scalar
from linkgate.files import SafeCsvWriter
from linkgate.lifecycle.install import install
from linkgate.plpython.rules.claims import tier_of
from linkgate.server import temporary_server

GOAL_MB = 200
COLUMNS = [
    *("source_id", "target_id", "confidence_score", "confidence_tier", "evidence"),
    *("match_method", "last_reviewed", "requires_review"),
]


def write_claims(path: Path, rows: int) -> None:
    """Synthetic claims, of which a tenth are speculative."""
    chance, now = random.Random(0), datetime.now(UTC)
    with path.open("w", newline="") as out:
        writer = SafeCsvWriter(out, COLUMNS)
        for n in range(rows):
            score = chance.randrange(50) if n % 10 == 0 else chance.randrange(50, 101)
            evidence = [
                {"signal_name": name, "weight": round(chance.uniform(0.1, 1), 3)}
                for name in ("full_name", "birth_year")
            ]
            key = (f"{path.stem}:{n}", f"b:{n}")
            writer.write([*key, score, tier_of(score), evidence, "fuzzy", now, False])


def load(dsn: str, path: Path, rows: int, *options: str) -> tuple[float, float]:
    """The command's rows a second, and its peak resident megabytes."""
    command = [sys.executable, "-m", "linkgate", "load", str(path), "--table", "db2.entity_links"]
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, "--dsn", dsn, "--json", *options], stdout=subprocess.PIPE
    ) as run:
        assert run.stdout
        summary = json.load(run.stdout)
        usage = os.wait4(run.pid, 0)[2]
    assert summary["results"][0] == {"status": "passed", "reason": None, "rows": rows * 9 // 10}
    bytes_in_a_unit = 1 if sys.platform == "darwin" else 1024
    return rows / (time.perf_counter() - started), usage.ru_maxrss * bytes_in_a_unit / 1e6


def copy(dsn: str, path: Path, rows: int) -> float:
    """Rows a second straight into a guarded table, with no upsert and no reports."""
    started = time.perf_counter()
    statement = f"COPY db2.identity_matches ({', '.join(COLUMNS)}) FROM STDIN (FORMAT csv, HEADER)"
    with connect(dsn) as connection, connection.cursor().copy(statement) as stream:
        stream.write(path.read_bytes())
    return rows / (time.perf_counter() - started)


@click.command()
@click.option("--rows", type=click.IntRange(1000), default=1_000_000, show_default=True)
def main(rows: int) -> None:
    rows = rows // 1000 * 1000
    small_rows = rows // 20
    with tempfile.TemporaryDirectory() as directory, temporary_server() as server:
        dsn = server.dsn()
        small, large, rejects = (Path(directory, f"{n}.csv") for n in ("small", "large", "rejects"))
        write_claims(small, small_rows)
        write_claims(large, rows)
        with connect(dsn) as connection:
            install(connection, starter=True)
            results = {
                f"{small_rows:,} rows, --dry-run": load(dsn, small, small_rows, "--dry-run"),
                f"{small_rows:,} rows": load(dsn, small, small_rows),
                f"{rows:,} rows, --rejects": load(dsn, large, rows, "--rejects", str(rejects)),
            }
            stored = scalar(connection, "SELECT count(*) FROM db2.entity_links")
        assert stored == (small_rows + rows) * 9 // 10
        plain = copy(dsn, small, small_rows)
    for name, (speed, megabytes) in results.items():
        click.echo(f"{name}: {megabytes:.0f} MB, {speed:,.0f} rows/s, {speed / plain:.2f} of COPY")
    if max(megabytes for _, megabytes in results.values()) > GOAL_MB:
        raise click.ClickException(f"The goal is {GOAL_MB} MB.")


if __name__ == "__main__":
    main()
