"""Guards and adopts a large table while a writer keeps going, and kills the adoption twice.

python -m bench.adopt [--rows N]
"""

import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import click

from linkgate.audit.verify import verify
from linkgate.database import Connection, connect, scalar
from linkgate.lifecycle.install import install
from linkgate.plpython.rules.policy import parse
from linkgate.policy.deploy import deploy
from linkgate.server import temporary_server

GOAL_SECONDS = 1.0
TABLE = "public.matches"
EVIDENCE = '[{"signal_name": "name", "weight": 0.7}, {"signal_name": "born", "weight": 0.3}]'

# Synthetic rows. One in fifty has no evidence, and so becomes legacy.
_CREATE = f"""
    CREATE TABLE {TABLE} AS
    SELECT 'a:' || n AS source_id, 'b:' || n AS target_id, 80 + n % 21 AS confidence_score,
           'VERIFIED' AS confidence_tier,
           CASE n % 50 WHEN 0 THEN '[]' ELSE '{EVIDENCE}' END::jsonb AS evidence,
           'fuzzy' AS match_method, timestamptz '2020-01-01Z' AS last_reviewed,
           false AS requires_review, md5(n::text) AS note
    FROM generate_series(1, {{rows}}) AS n;
    ALTER TABLE {TABLE} ADD PRIMARY KEY (source_id, target_id);
    ANALYZE {TABLE}
"""
_UPSERT = f"""
    INSERT INTO {TABLE} VALUES (%s, %s, 100, 'VERIFIED', '{EVIDENCE}', 'exact', now(), false)
    ON CONFLICT (source_id, target_id) DO UPDATE
    SET confidence_score = EXCLUDED.confidence_score, confidence_tier = EXCLUDED.confidence_tier,
        evidence = EXCLUDED.evidence, last_reviewed = EXCLUDED.last_reviewed
"""
_BLOCKING_LOCKS = f"""
    SELECT count(*) FROM pg_locks WHERE relation = '{TABLE}'::regclass AND granted
      AND locktype = 'relation'
      AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
"""
_INTACT = f"SELECT count(*) FROM {TABLE} WHERE note = md5(substr(source_id, 3))"


def write(dsn: str, rows: int, stop: Event) -> tuple[list[float], set[int]]:
    """Upserts old and new links. Gives each one's seconds, and the links that it wrote."""
    chance, seconds, links = random.Random(0), [], set()
    with connect(dsn) as connection:
        while not stop.wait(0.005):
            n = chance.randint(1, 2 * rows)
            started = time.perf_counter()
            connection.execute(_UPSERT, [f"a:{n}", f"b:{n}"])
            seconds.append(time.perf_counter() - started)
            links.add(n)
    return seconds, links


def watch_locks(dsn: str, stop: Event) -> int:
    """How many samples found a table lock that stops writers."""
    found = 0
    with connect(dsn) as connection:
        while not stop.wait(0.05):
            found += bool(scalar(connection, _BLOCKING_LOCKS))
    return found


def adopt_until(db: Connection, dsn: str, events: int) -> None:
    """Kills the command once the lineage has that many events."""
    command = [sys.executable, "-m", "linkgate", "adopt", TABLE, "--dsn", dsn]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if scalar(db, "SELECT max(id) FROM linkgate.lineage") >= events:
                process.kill()
                return
            time.sleep(0.05)
    if process.returncode:
        raise click.ClickException("linkgate adopt failed.")


def plain_update(connection: Connection, rows: int) -> float:
    """Rows a second for one UPDATE of an unguarded copy."""
    connection.execute(_CREATE.replace("{rows}", str(rows)).replace(TABLE, "public.copy").encode())
    started = time.perf_counter()
    connection.execute("UPDATE public.copy SET confidence_score = confidence_score")
    return rows / (time.perf_counter() - started)


@click.command()
@click.option("--rows", type=click.IntRange(20_000), default=1_000_000, show_default=True)
def main(rows: int) -> None:
    stop = Event()
    with temporary_server() as server, connect(dsn := server.dsn()) as db:
        install(db)
        db.execute(_CREATE.replace("{rows}", str(rows)).encode())
        baseline = plain_update(db, rows // 10)
        deploy(db, parse({}), "Start")
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(write, dsn, rows, stop)
            try:
                time.sleep(1)
                started = time.perf_counter()
                deploy(db, parse({"tables": {TABLE: {"key": ["source_id", "target_id"]}}}), "Guard")
                guarding = time.perf_counter() - started
                watching = pool.submit(watch_locks, dsn, stop)
                started = time.perf_counter()
                for events in (rows // 3, 2 * rows // 3, 2**62):
                    adopt_until(db, dsn, events)
                adopting = time.perf_counter() - started
            finally:
                stop.set()
        seconds, written = writing.result()
        expected = rows + sum(n > rows for n in written)
        lost = max(
            rows - scalar(db, _INTACT), expected - scalar(db, f"SELECT count(*) FROM {TABLE}")
        )
        verified = verify(db)

    speed = rows / adopting
    click.echo(f"Guarding, the only exclusive lock: {guarding:.2f} s for the whole deploy")
    click.echo(f"Adopting {rows:,} rows, killed twice: {adopting:.0f} s, {speed:,.0f} rows/s")
    click.echo(f"  {speed / baseline:.2f} of the speed of a plain UPDATE")
    click.echo(f"  samples with an exclusive table lock: {watching.result()}")
    click.echo(
        f"Writer: {len(seconds):,} upserts, none failed; median "
        f"{1000 * statistics.median(seconds):.1f} ms, longest {1000 * max(seconds):.0f} ms"
    )
    click.echo(
        f"Rows lost: {lost}. Not adopted: {verified.unadopted}. "
        f"Problems that verify found in {verified.links:,} links: {verified.problem_count}"
    )
    if lost or verified.unadopted or not verified.ok:
        raise click.ClickException("The adoption was not whole.")
    if max(guarding, *seconds) > GOAL_SECONDS or watching.result():
        raise click.ClickException(f"The goal is no lock held for over {GOAL_SECONDS:g} s.")


if __name__ == "__main__":
    main()
