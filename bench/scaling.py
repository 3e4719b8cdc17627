"""What ten times the data costs, the lineage's size on disk, and a backend's memory.

python -m bench.scaling [--links N] [--statement N]
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

import click
import psutil
from psycopg.types.json import Jsonb

from bench.contenders import (
    INSERT,
    LINKGATE,
    SETTINGS,
    copy_into,
    copy_text,
    database,
    fill_claims_table,
)
from linkgate.audit.sealing import seal
from linkgate.calibration.factors import calibrate
from linkgate.cli.output import print_table
from linkgate.database import Connection, connect, scalar
from linkgate.server import DEFAULT_VERSION, Server, temporary_server

TABLE = "db2.entity_links"
COST_GOAL, BYTES_GOAL = 1.3, 500
MATCHERS = 10
TURNS, ROWS_IN_A_TURN = 25, 500
_BATCH = 50_000
_RECORD = f"""
    SELECT linkgate.record_outcomes('{TABLE}', jsonb_agg(jsonb_build_object(
        'key', jsonb_build_object('source_id', source_id, 'target_id', target_id),
        'outcome', 'success')))
    FROM ({{}}) AS link"""


def _seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


class Site:
    """A database of some size, and the cost of one more write, seal and cycle in it."""

    def __init__(
        self, db: Connection, links: int, events: int, outcomes: int, matchers: int
    ) -> None:
        self.db, self.links = db, links
        self.costs: dict[str, list[float]] = {"write": [], "seal": [], "cycle": []}
        policy = scalar(db, "SELECT document FROM linkgate.policies")
        policy["matchers"] = {f"m{n}": {} for n in range(matchers)}
        db.execute("SELECT linkgate.deploy_policy(%s, 'bench', true)", [Jsonb(policy)])
        for first in range(0, links, _BATCH):
            copy_into(db, TABLE, copy_text(min(_BATCH, links - first), first, seed=first))
        for turn in range(events // links - 1):
            db.execute(f"UPDATE {TABLE} SET context = %s", [str(turn)])
        for first in range(0, outcomes, 1000):
            among = f"SELECT * FROM {TABLE} WHERE id > {first} ORDER BY id LIMIT 1000"
            db.execute(_RECORD.format(among))
        calibrate(db)
        seal(db)
        db.execute("VACUUM ANALYZE")

    def take_turn(self) -> None:
        db, text = self.db, copy_text(ROWS_IN_A_TURN, self.links, seed=len(self.costs["write"]))
        self.links += ROWS_IN_A_TURN
        self.costs["write"].append(_seconds(lambda: copy_into(db, TABLE, text)))
        self.costs["seal"].append(_seconds(lambda: seal(db)))
        newest = f"SELECT * FROM {TABLE} ORDER BY id DESC LIMIT {ROWS_IN_A_TURN}"
        one_band = "matcher = 'm0' AND claimed_score BETWEEN 80 AND 89"
        db.execute(_RECORD.format(f"SELECT * FROM ({newest}) AS link WHERE {one_band} LIMIT 10"))
        start = time.perf_counter()
        if not calibrate(db).cycles:
            raise RuntimeError("no cycle ran")
        self.costs["cycle"].append(time.perf_counter() - start)


def growth(server: Server, links: int) -> None:
    sizes = {"links": links, "events": links, "outcomes": links // 10, "matchers": MATCHERS}
    variants = {"as it is": sizes} | {
        f"10x {name}": sizes | {name: 10 * size} for name, size in sizes.items()
    }
    variants["10x links"]["events"] *= 10
    with ExitStack() as stack:
        sites = {
            name: Site(
                stack.enter_context(connect(stack.enter_context(database(server, LINKGATE)))),
                **size,
            )
            for name, size in variants.items()
        }
        for _ in range(TURNS):
            for site in sites.values():
                site.take_turn()
    base = {task: median(costs) for task, costs in sites.pop("as it is").costs.items()}
    rows = [
        [
            ", ".join(f"{size:,} {name}" for name, size in sizes.items()),
            *(f"{1000 * cost:.1f} ms" for cost in base.values()),
        ]
    ]
    rows += [
        [name, *(f"{median(site.costs[task]) / base[task]:.2f}" for task in base)]
        for name, site in sites.items()
    ]
    print_table([f"Cost (goal: within {COST_GOAL}x)", *base], rows)


def one_statement(server: Server, rows: int, blocked: float) -> list[str]:
    """The backend's peak private memory, and the bytes that each decision leaves."""
    with database(server, LINKGATE) as dsn, ThreadPoolExecutor(1) as pool:
        with connect(dsn) as db:
            fill_claims_table(db, copy_text(rows, blocked=blocked))
        with connect(dsn) as db:
            backend, peak = psutil.Process(db.info.backend_pid), 0
            writing = pool.submit(db.execute, INSERT)
            while not writing.done():
                memory = backend.memory_info()
                peak = max(peak, memory.rss - memory.shared)
                time.sleep(0.02)
            writing.result()
            seal(db)
            db.execute("VACUUM")
            evidence = scalar(db, "SELECT sum(octet_length(evidence::text)) FROM claims")
            size = "SELECT sum(pg_total_relation_size(each)) FROM unnest(%s::regclass[]) AS each"
            lineage = ["linkgate.lineage", "linkgate.seals", "linkgate.tree_nodes"]
            return [
                f"{rows:,} rows, {blocked:.0%} blocked",
                f"{peak / 1e6:.0f} MB",
                f"{(scalar(db, size, [lineage]) - evidence) / rows:.0f}",
                f"{scalar(db, size, [['linkgate.confidence_audit']]) / rows:.0f}",
                f"{evidence / rows:.0f}",
            ]


@click.command(help=__doc__)
@click.option("--links", default=50_000, show_default=True, help="Links before the tenfold growth.")
@click.option("--statement", default=1_000_000, show_default=True, help="Rows in the long one.")
def main(links: int, statement: int) -> None:
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        growth(server, links)
        rows = [
            one_statement(server, size, blocked)
            for blocked in (0, 0.7)
            for size in (statement // 5, statement)
        ]
    lineage = f"lineage bytes beyond evidence (goal {BYTES_GOAL})"
    click.echo()
    print_table(["One statement", "backend memory", lineage, "audit", "evidence"], rows)


if __name__ == "__main__":
    main()
