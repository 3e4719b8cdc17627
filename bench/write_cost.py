"""The writing backend's CPU time for a row, precisely enough to tune by. Linux only.

The contenders run at once on one core, so a machine whose speed drifts slows them all alike.

python -m bench.write_cost [--python VERSION]... [--rows N] [--rounds N]
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median

import click
import psutil

from bench.contenders import (
    BASELINE,
    LINKGATE,
    ONE_TO_ONE,
    SETTINGS,
    Statement,
    compile_triggers,
    database,
    prepare,
    statements,
)
from linkgate.cli.output import print_table
from linkgate.database import Connection, connect
from linkgate.server import DEFAULT_VERSION, Server, temporary_server
from linkgate.server.binaries import DEFAULT_PYTHON, PYTHONS


@contextmanager
def server_with(python: str) -> Iterator[Server]:
    os.environ["LINKGATE_SERVER_PYTHON"] = python
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        yield server


def cpu_seconds(connection: Connection, sql: str) -> float:
    backend = psutil.Process(connection.info.backend_pid)
    backend.cpu_affinity([min(os.sched_getaffinity(0))])
    before = sum(backend.cpu_times()[:2])
    connection.execute(sql)
    return sum(backend.cpu_times()[:2]) - before


def race(entrants: list[tuple[Server, str]], statement: Statement) -> list[float]:
    with ExitStack() as stack, ThreadPoolExecutor(len(entrants)) as pool:
        dsns = [stack.enter_context(database(*entrant)) for entrant in entrants]
        connections = [stack.enter_context(connect(dsn)) for dsn in dsns]
        for connection in connections:
            compile_triggers(connection)
            prepare(connection, statement)
        return list(pool.map(lambda each: cpu_seconds(each, statement.sql), connections))


@click.command(help=__doc__)
@click.option(
    "--python",
    "pythons",
    type=click.Choice(PYTHONS),
    multiple=True,
    default=[DEFAULT_PYTHON],
    help="A Python for the server. Repeat it to compare them.",
)
@click.option("--rows", default=100_000, show_default=True, help="Rows in a statement.")
@click.option("--rounds", default=3, show_default=True, help="Runs of each statement.")
@click.option("--only", default="", metavar="TEXT", help="Only the loads whose name has this.")
def main(pythons: tuple[str, ...], rows: int, rounds: int, only: str) -> None:
    lines = []
    with ExitStack() as stack:
        entrants = [(stack.enter_context(server_with(DEFAULT_PYTHON)), BASELINE)]
        entrants += [(stack.enter_context(server_with(python)), LINKGATE) for python in pythons]
        entrants.append((entrants[1][0], ONE_TO_ONE))
        for statement in (each for each in statements(rows) if only in each.name):
            races = [race(entrants, statement) for _ in range(rounds)]
            line = [statement.name, f"{median(each[0] for each in races) * 1e6 / rows:.0f}"]
            for place in range(1, len(entrants)):
                ratios = [each[0] / each[place] for each in races]
                line.append(f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
            lines.append(line)
    print_table(["Rows for the same CPU time", "baseline µs a row", *pythons, "one_to_one"], lines)


if __name__ == "__main__":
    main()
