"""Measures the space that `linkgate archive` wins after labels and review, and what it takes.

python -m bench.archive OUTCOMES.csv CLAIMS.jsonl... [--nights N]

Each night loads every file, labels 200 sampled claims, reconciles, and approves the open items.
"""

import json
import tempfile
import time
from csv import DictReader
from datetime import UTC, datetime
from pathlib import Path

import click
from click.testing import CliRunner
from psycopg.types.json import Jsonb

from linkgate.cli import main as linkgate
from linkgate.database import Connection, connect, scalar
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server

TABLE = "db2.entity_links"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def run(dsn: str, *words: object) -> float:
    started = time.perf_counter()
    result = CliRunner().invoke(linkgate, ["--dsn", dsn, *map(str, words)], catch_exceptions=False)
    if result.exit_code:
        raise click.ClickException(result.output)
    return time.perf_counter() - started


def declare(db: Connection, claims: tuple[Path, ...]) -> None:
    document = scalar(db, "SELECT document FROM linkgate.policies")
    lines = (line for path in claims for line in path.read_text("utf-8").splitlines())
    document["matchers"] = {json.loads(line)["matcher"]: {} for line in lines}
    db.execute("SELECT linkgate.deploy_policy(%s, 'bench', true)", [Jsonb(document)])


def night(db: Connection, dsn: str, claims: tuple[Path, ...], truth: Path, seed: int) -> None:
    with truth.open(encoding="utf-8", newline="") as file:
        words = {(row["source_id"], row["target_id"]): row["outcome"] for row in DictReader(file)}
    for path in claims:
        run(dsn, "load", path, "--table", TABLE)
    drawn = db.execute("SELECT link_key FROM linkgate.spot_check(%s, 200, %s)", [TABLE, str(seed)])
    labels = [
        {"key": key, "outcome": words[key["source_id"], key["target_id"]]} for (key,) in drawn
    ]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(labels)])
    run(dsn, "reconcile", "--table", TABLE, "--apply", "-m", "Labels")
    db.execute("SELECT linkgate.approve(id, 'Reviewed') FROM linkgate.review_queue")
    run(dsn, "seal")


def size(db: Connection) -> int:
    db.execute("VACUUM FULL linkgate.lineage, linkgate.confidence_audit")
    sizes = "pg_total_relation_size('linkgate.lineage'), pg_total_relation_size(%s)"
    return sum(db.execute(f"SELECT {sizes}", ["linkgate.confidence_audit"]).fetchone() or ())


@click.command(help=__doc__)
@click.argument("outcomes", type=FILE)
@click.argument("claims", type=FILE, nargs=-1, required=True)
@click.option("--nights", default=1, show_default=True)
def main(outcomes: Path, claims: tuple[Path, ...], nights: int) -> None:
    with temporary_server() as server, tempfile.TemporaryDirectory() as folder:
        dsn = server.dsn()
        with connect(dsn) as db:
            install(db, starter=True)
            declare(db, claims)
            for seed in range(nights):
                night(db, dsn, claims, outcomes, seed)
            links = scalar(db, "SELECT count(DISTINCT link_key) FROM linkgate.lineage")
            before = size(db)
            seconds = run(dsn, "archive", "--before", datetime.now(UTC).isoformat(), "-o", folder)
            after, file = size(db), sum(path.stat().st_size for path in Path(folder).iterdir())
            run(dsn, "verify")
            run(dsn, "verify", *(["--archive", folder] if file else []))
            count = "SELECT count(*), count(*) FILTER (WHERE kind = 'archived')"
            ((events, freed),) = db.execute(f"{count} FROM linkgate.lineage")
            record = scalar(db, f"SELECT min(source_id) FROM {TABLE}")
            erasing = run(
                dsn, "erase", "--table", TABLE, "--record", record, "-m", "bench", "--yes"
            )
    click.echo(f"{links:,} links; {freed:,} of {events:,} events freed in {seconds:.1f} s")
    click.echo(
        f"{before / links:,.0f} bytes a link before and {after / links:,.0f} after, "
        f"{1 - after / before:.0%} less; the file has {file / links:,.0f}"
    )
    click.echo(f"Erasing one record then takes {erasing:.1f} s")


if __name__ == "__main__":
    main()
