"""How the cost of entities grows from a table to one ten times its size, for three shapes.

The links are synthetic, and are written with the gate off, since only reading is measured.
"""

import click
import psutil
from psycopg.types.json import Jsonb

from linkgate.cli.output import print_table
from linkgate.database import Connection, connect, scalar
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server

_TABLE = "db2.entity_links"
_SETTINGS = {"key": ["source_id", "target_id"], "cardinality": "one_to_one", "dataset": "prefix"}
# The two ids of link n. The chain's are in no order, and the star's hub is its highest record.
_SHAPES = {
    "pairs": "'a:' || n, 'b:' || n",
    "one chain": "'a:' || hashint8extended(n / 2, 0), 'b:' || hashint8extended((n + 1) / 2, 0)",
    "one star": "'z:0', 'b:' || n",
}
_VIEW = f"SELECT count(*) FROM {_TABLE}_entities"
_LOOKUPS = (
    f"SELECT count(*) FROM generate_series(1, 1000) n, linkgate.entity('{_TABLE}', 'b:' || n)"
)


def _fill(db: Connection, ids: str, links: int) -> None:
    db.execute(
        f"TRUNCATE {_TABLE};"
        f" INSERT INTO {_TABLE} (source_id, target_id, link_legacy)"
        f" SELECT {ids}, false FROM generate_series(1, {links}) AS n; ANALYZE {_TABLE}".encode()
    )


def _cpu_seconds(db: Connection, query: str) -> float:
    backend = psutil.Process(db.info.backend_pid)
    before = sum(backend.cpu_times()[:2])
    scalar(db, query)
    return float(sum(backend.cpu_times()[:2]) - before)


@click.command(help=__doc__)
@click.option("--links", type=click.IntRange(100_000), default=1_000_000, show_default=True)
def main(links: int) -> None:
    rows = []
    with temporary_server(settings={"fsync": "off"}) as server, connect(server.dsn()) as db:
        install(db, starter=True)
        policy = Jsonb({"tables": {_TABLE: _SETTINGS}})
        db.execute("SELECT linkgate.deploy_policy(%s, 'bench', true)", [policy])
        db.execute(
            "ALTER EVENT TRIGGER linkgate_guard_end DISABLE;"
            f" ALTER TABLE {_TABLE} DISABLE TRIGGER USER; SET max_parallel_workers_per_gather = 0"
        )
        for shape, ids in _SHAPES.items():
            queries = {"the view": _VIEW} | (
                {"1,000 lookups": _LOOKUPS} if shape == "pairs" else {}
            )
            costs = []
            for size in (links // 10, links):
                _fill(db, ids, size)
                costs.append([_cpu_seconds(db, query) for query in queries.values()])
            for name, small, large in zip(queries, *costs, strict=True):
                rows.append([f"{name}, {shape}", f"{large:.1f}", f"{large / small:.1f}"])
    print_table(["read", f"CPU seconds at {links:,} links", "times that at a tenth"], rows)


if __name__ == "__main__":
    main()
