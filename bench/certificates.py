"""A certificate's draw against the bulk write rate of the same run, and its memory.

python -m bench.certificates [--small N] [--large N]
"""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import click
import psutil

from bench.audit import sealing_rate, write_rate
from bench.contenders import LINKGATE, SETTINGS, database
from linkgate import certificates
from linkgate.database import connect, scalar
from linkgate.server import DEFAULT_VERSION, Server, temporary_server

_TABLE = "db2.entity_links"


def _peak_megabytes(backend: psutil.Process, task: Future[Any]) -> float:
    """The backend's own memory, without the shared buffers that it has touched."""
    peak = 0
    while not task.done():
        memory = backend.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    return peak / 1e6


def measure(server: Server, claims: int) -> Iterator[str]:
    with database(server, LINKGATE) as dsn, ThreadPoolExecutor() as pool:
        with connect(dsn) as writer:
            writing = claims / write_rate(writer, claims)
            sealing_rate(writer)
            writer.execute("VACUUM ANALYZE")
        with connect(dsn) as connection:
            backend = psutil.Process(connection.info.backend_pid)
            start = time.perf_counter()
            task = pool.submit(certificates.draw, connection, _TABLE)
            memory = _peak_megabytes(backend, task)
            drawn, drawing = task.result(), time.perf_counter() - start
            if drawn.links != scalar(connection, f"SELECT count(*) FROM {_TABLE}_published"):
                raise RuntimeError(f"the draw counted {drawn.links} links, unlike the view")
            yield f"{drawn.links:,} links, written in {writing:.1f} s"
            yield (
                f"  drawing {drawn.sampled}: {drawing:.1f} s, {drawing / writing:.2f} of the write "
                f"time, backend's peak {memory:.0f} MB"
            )
            start = time.perf_counter()
            certificates.standing(connection)
            yield f"  the certificate, and what has moved: {time.perf_counter() - start:.2f} s"


@click.command(help=__doc__)
@click.option("--small", default=100_000, show_default=True, help="Claims in the first table.")
@click.option("--large", default=1_000_000, show_default=True, help="Claims in the second.")
def main(small: int, large: int) -> None:
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        for claims in (small, large):
            for line in measure(server, claims):
                click.echo(line)


if __name__ == "__main__":
    main()
