"""Write rates with no trigger, with the hand-written baseline, and with linkgate and its worker.

python -m bench.writes [--rows N] [--rounds N] [--seconds N]
"""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import median
from typing import NamedTuple

import click

from bench.contenders import (
    BASELINE,
    CLAIM_COLUMNS,
    COLUMNS,
    CONTENDERS,
    LINKGATE,
    NO_TRIGGER,
    SETTINGS,
    TABLE,
    Statement,
    compile_triggers,
    copy_into,
    copy_text,
    database,
    fill_claims_table,
    prepare,
    statements,
    worker,
)
from linkgate.cli.output import print_table
from linkgate.database import Connection, connect, scalar
from linkgate.server import DEFAULT_VERSION, Server, temporary_server

WARM_UP_SECONDS = 3
CLIENT_CLAIMS = 10_000


class Site(NamedTuple):
    server: Server
    contender: str
    dsn: str
    connection: Connection


class Load(NamedTuple):
    name: str
    goal: float
    rate: Callable[[Site], float]


@contextmanager
def site(server: Server, contender: str) -> Iterator[Site]:
    with (
        database(server, contender) as dsn,
        worker(dsn) if contender == LINKGATE else nullcontext(),
        connect(dsn) as connection,
    ):
        compile_triggers(connection)
        yield Site(server, contender, dsn, connection)


def _rate(site: Site, text: bytes, write: Callable[[], object]) -> float:
    """Rows a second, having checked that the right rows were stored."""
    scores = [int(line.split(b"\t")[2]) for line in text.splitlines()]
    kept = [score for score in scores if score >= 50 or site.contender == NO_TRIGGER]
    site.connection.execute("CHECKPOINT")
    start = time.perf_counter()
    write()
    seconds = time.perf_counter() - start
    total = f"SELECT sum(confidence_score) FROM {TABLE} WHERE source_id NOT LIKE 'left:-%'"
    if scalar(site.connection, total) != sum(kept):
        raise RuntimeError(f"{site.contender} did not store the rows that it should")
    return len(scores) / seconds


def by_statement(statement: Statement, site: Site) -> float:
    prepare(site.connection, statement)
    return _rate(site, statement.claims, lambda: site.connection.execute(statement.sql))


def by_copy(text: bytes, site: Site) -> float:
    return _rate(site, text, lambda: copy_into(site.connection, TABLE, text))


def by_clients(clients: int, pause: int, seconds: int, site: Site) -> float:
    """The median second of a pgbench run, in transactions of one row, once it has warmed up."""
    fill_claims_table(site.connection, copy_text(CLIENT_CLAIMS))
    site.connection.execute("CREATE INDEX ON claims (n); CHECKPOINT")
    insert = (
        f"INSERT INTO {TABLE} ({COLUMNS}) SELECT :client_id::text, :turn::text,"
        f" {', '.join(CLAIM_COLUMNS)} FROM claims WHERE n = :n;"
    )
    steps = ["BEGIN;", insert, f"\\sleep {pause} ms", "COMMIT;"] if pause else [insert]
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(
            "\n".join(["\\set turn :turn + 1", f"\\set n random(1, {CLIENT_CLAIMS})", *steps])
        )
        script.flush()
        options = f"-n -M prepared -D turn=0 -P 1 -c {clients} -T {WARM_UP_SECONDS + seconds}"
        command = [
            str(site.server.program("pgbench")),
            *options.split(),
            "-f",
            script.name,
            site.dsn,
        ]
        progress = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return median(map(float, re.findall(r"([\d.]+) tps", progress)[WARM_UP_SECONDS:]))


def loads(rows: int, seconds: int) -> list[Load]:
    return [
        Load("COPY", 1.5, partial(by_copy, copy_text(rows))),
        *(Load(each.name, each.goal, partial(by_statement, each)) for each in statements(rows)),
        Load("16 clients", 1.5, partial(by_clients, 16, 0, seconds)),
        Load("16 clients, 5 ms before COMMIT", 10, partial(by_clients, 16, 5, seconds)),
        Load("One client", 0.7, partial(by_clients, 1, 0, seconds)),
    ]


def compare(server: Server, load: Load, rounds: int) -> list[str]:
    """The contenders take turns, so that a slow minute falls on all of them."""
    rates: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    for _ in range(rounds):
        for contender in CONTENDERS:
            with site(server, contender) as here:
                rates[contender].append(load.rate(here))
    ratios = [ours / theirs for ours, theirs in zip(rates[LINKGATE], rates[BASELINE], strict=True)]
    return [
        load.name,
        *(f"{median(rates[contender]):,.0f}" for contender in CONTENDERS),
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{load.goal:g} {'met' if median(ratios) >= load.goal else 'MISSED'}",
    ]


@click.command(help=__doc__)
@click.option("--rows", default=100_000, show_default=True, help="Rows in a bulk statement.")
@click.option("--rounds", default=5, show_default=True, help="Turns for each contender.")
@click.option("--seconds", default=5, show_default=True, help="Length of a run of clients.")
@click.option("--only", default="", metavar="TEXT", help="Only the loads whose name has this.")
def main(rows: int, rounds: int, seconds: int, only: str) -> None:
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        lines = [
            compare(server, load, rounds) for load in loads(rows, seconds) if only in load.name
        ]
    print_table(["Rows a second", *CONTENDERS, "ratio to baseline", "goal"], lines)


if __name__ == "__main__":
    main()
