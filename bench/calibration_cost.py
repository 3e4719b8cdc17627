"""Shows that calibration's cost does not grow with history or with idle matchers.

python -m bench.calibration_cost [--history N] [--matchers N]
"""

import time
from collections.abc import Callable, Iterable
from itertools import cycle
from statistics import median
from typing import Any

import click
from psycopg.types.json import Jsonb

from linkgate.calibration.factors import calibrate
from linkgate.database import Connection, connect, scalar
from linkgate.lifecycle.install import install
from linkgate.server import DEFAULT_VERSION, temporary_server

TABLE = "db2.entity_links"
REPEATS = 16  # even, so that the words and mappings end as they began
GOAL = 2
CLAIM = f"""
    INSERT INTO {TABLE} (source_id, target_id, matcher, confidence_score, confidence_tier,
                         evidence, match_method, last_reviewed, requires_review)
    SELECT n, n, 'busy', 80, 'PROBABLE', '[{{"signal_name": "name", "weight": 1}}]', 'fuzzy',
           now(), false
    FROM generate_series(%s::int, %s::int) AS n"""


class Site:
    def __init__(self, connection: Connection) -> None:
        install(connection, starter=True)
        self.connection = connection
        self.links = 0
        self._words = cycle(["partial", "yes"])
        self._mappings = cycle([{"partial": ["partial", "yes"], "success": ["success"]}, {}])
        self.policy = scalar(connection, "SELECT document FROM linkgate.policies")
        self.deploy(matchers={"busy": {}})

    def deploy(self, **sections: Any) -> None:
        self.policy.update(sections)
        query = "SELECT linkgate.deploy_policy(%s, 'bench', true)"
        self.connection.execute(query, [Jsonb(self.policy)])

    def record(self, links: Iterable[int], word: str) -> None:
        items = [
            {"key": {"source_id": str(n), "target_id": str(n)}, "outcome": word} for n in links
        ]
        self.connection.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(items)])

    def grow(self, count: int) -> None:
        first, self.links = self.links, self.links + count
        self.connection.execute(CLAIM, [first, self.links - 1])
        for start in range(first, self.links, 1000):
            self.record(range(start, min(start + 1000, self.links)), "yes")

    def cycle(self) -> float:
        self.grow(5)
        return self._calibration()

    def correction(self) -> float:
        self.record([self.links - 1], next(self._words))
        return self._calibration()

    def remapping(self) -> float:
        return seconds(lambda: self.deploy(outcomes=next(self._mappings)))

    def _calibration(self) -> float:
        start = time.perf_counter()
        if not calibrate(self.connection).cycles:
            raise click.ClickException("No cycle ran, so there is nothing to time.")
        return time.perf_counter() - start


def seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def median_of_repeats(task: Callable[[], float]) -> float:
    return median(task() for _ in range(REPEATS))


@click.command(help=__doc__)
@click.option("--history", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--matchers", type=click.IntRange(1), default=1000, show_default=True)
def main(history: int, matchers: int) -> None:
    with temporary_server(DEFAULT_VERSION, {}) as server, connect(server.dsn()) as connection:
        site = Site(connection)
        tasks = {"cycle": site.cycle, "correction": site.correction, "mapping": site.remapping}
        site.grow(500)
        calibrate(connection)
        small = {name: median_of_repeats(task) for name, task in tasks.items()}
        claiming = seconds(lambda: site.grow(history))
        admitting = seconds(lambda: calibrate(connection))
        click.echo(
            f"{history:,} pairs: {claiming:.1f} s to claim and record, {admitting:.1f} s to admit"
        )
        ratios = {
            f"{name}, long history": median_of_repeats(tasks[name]) / small[name] for name in tasks
        }
        site.deploy(matchers={"busy": {}, **{f"idle {n}": {} for n in range(matchers)}})
        ratios["cycle, idle matchers"] = median_of_repeats(site.cycle) / small["cycle"]
    click.echo(", ".join(f"{name} {1000 * each:.0f} ms" for name, each in small.items()))
    for name, ratio in ratios.items():
        click.echo(f"{name}: {ratio:.2f} times the cost (goal: under {GOAL})")
    raise SystemExit(max(ratios.values()) >= GOAL)


if __name__ == "__main__":
    main()
