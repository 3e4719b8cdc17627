"""Times a whole night's job through the command line, each step as a ratio to the load.

python -m bench.nightly [--links N]... [--cardinality C]... [--by rescore] [--clock cpu]
python -m bench.nightly CLAIMS... --outcomes FILE...
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import psutil

from bench.contenders import LINKGATE, SETTINGS, TABLE, database
from linkgate.cli.output import print_table
from linkgate.database import connect, scalar
from linkgate.plpython.rules.claims import tier_of
from linkgate.policy.file import starter_policy
from linkgate.server import Server, temporary_server

WHOLE = "whole job"
GOALS = {"outcomes": 1.5, "reconcile": 1.5, "seal and verify": 1.0, WHOLE: 5.0}
GOAL_BYTES, GOAL_GROWTH = 3000, 1.3
# The share of synthetic claims, their scores, and how often they are true.
_BANDS = ((0.3, range(90, 101), 1.0), (0.35, range(80, 90), 0.6), (0.35, range(60, 80), 0.3))
_RIVALS = 0.1  # the share that want an earlier claim's record
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_ON_TABLE, _NOTE = ("--table", TABLE), ("-m", "Nightly")
Command = tuple[str | Path, ...]


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float  # of the client and the server
    client_mb: float
    server_mb: float  # the most that one process had to itself


class Night(NamedTuple):
    links: int
    changed: int
    bytes: int
    steps: dict[str, Cost]


def write_synthetic(folder: Path, links: int) -> tuple[list[Path], list[Path]]:
    """An overconfident matcher's claims and their outcomes. About 70% of the links will change."""
    chance, paths = random.Random(0), (folder / "claims.jsonl", folder / "outcomes.csv")
    with paths[0].open("w") as claims, paths[1].open("w") as outcomes:
        outcomes.write("source_id,target_id,outcome\n")
        for n in range(links):
            _, scores, accuracy = chance.choices(_BANDS, [share for share, *_ in _BANDS])[0]
            record = chance.randrange(n + 1) if chance.random() < _RIVALS else n
            source, target = f"left:{record * 7919 % 10**7}", f"right:{n * 104729 % 10**7}"
            claim = {
                "source_id": source,
                "target_id": target,
                "matcher": "name_similarity",
                "confidence_score": (score := chance.choice(scores)),
                "confidence_tier": tier_of(score),
                "evidence": [
                    {"signal_name": name, "weight": round(chance.uniform(0.1, 1), 3)}
                    for name in ("full_name", "birth_year")
                ],
                "match_method": "fuzzy",
            }
            claims.write(json.dumps(claim) + "\n")
            outcome = "success" if chance.random() < accuracy else "failure"
            outcomes.write(f"{source},{target},{outcome}\n")
    return [paths[0]], [paths[1]]


def steps_of(claims: Sequence[Path], outcomes: Sequence[Path], by: str) -> dict[str, list[Command]]:
    ways: dict[str, dict[str, list[Command]]] = {
        "reconcile": {"reconcile": [("reconcile", *_ON_TABLE, "--apply", *_NOTE)]},
        "rescore": {
            "rescore": [("calibrate",), ("rescore", *_ON_TABLE)],
            "review approve": [("review", "approve", *_ON_TABLE, *_NOTE)],
        },
    }
    return {
        "load": [("load", each, *_ON_TABLE) for each in claims],
        "outcomes": [("outcomes", each, *_ON_TABLE) for each in outcomes],
        **ways[by],
        "seal and verify": [("seal",), ("verify",)],
    }


def measure(server: Server, dsn: str, commands: Sequence[Command]) -> Cost:
    postmaster = psutil.Process(server.pid)
    cpu, wall, client, backend = -_cpu_of(postmaster), 0.0, 0, 0
    for command in commands:
        started = time.perf_counter()
        words = [sys.executable, "-m", "linkgate", *command, "--dsn", dsn]
        run = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
            backend = max(backend, *_private_bytes(postmaster))
            time.sleep(0.05)
        wall += time.perf_counter() - started
        _, run.returncode, usage = ended
        if run.returncode:
            raise click.ClickException(f"linkgate {command[0]} failed.")
        cpu += usage.ru_utime + usage.ru_stime
        client = max(client, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    time.sleep(0.2)  # for its backends to end
    return Cost(wall, cpu + _cpu_of(postmaster), client / 1e6, backend / 1e6)


def _cpu_of(postmaster: psutil.Process) -> float:
    """A process that has ended is counted among its parent's times."""
    seconds = float(sum(postmaster.cpu_times()[:4]))
    for child in postmaster.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def _private_bytes(postmaster: psutil.Process) -> Iterator[int]:
    for child in postmaster.children():
        with suppress(psutil.NoSuchProcess):
            memory = child.memory_info()
            yield memory.rss - getattr(memory, "shared", 0)


@contextmanager
def guarded(server: Server, cardinality: str) -> Iterator[str]:
    """A new database under the starter policy, with this cardinality."""
    policy = tomllib.loads(starter_policy())
    policy["tables"][TABLE]["cardinality"] = cardinality
    with database(server, LINKGATE) as dsn:
        with connect(dsn) as connection:
            connection.execute("SELECT linkgate.deploy_policy(%s, 'Nightly')", [json.dumps(policy)])
        yield dsn


def night(server: Server, dsn: str, steps: dict[str, list[Command]]) -> Night:
    def ask(query: str) -> int:
        with connect(dsn) as connection:
            return int(scalar(connection, query))

    size = "SELECT pg_database_size(current_database())"
    empty = ask(size)
    costs = {name: measure(server, dsn, commands) for name, commands in steps.items()}
    wall, cpu, client, backend = zip(*costs.values(), strict=True)
    costs[WHOLE] = Cost(sum(wall), sum(cpu), max(client), max(backend))
    grown, links = ask(size) - empty, "SELECT count(DISTINCT link_key) FROM linkgate.lineage"
    return Night(ask(links), ask(f"{links} WHERE kind = 'review'"), grown, costs)


def typical(nights: Sequence[Night]) -> Night:
    """The median of each figure."""
    first = nights[0]
    steps = {
        name: Cost(*map(median, zip(*(each.steps[name] for each in nights), strict=True)))
        for name in first.steps
    }
    return first._replace(bytes=round(median(each.bytes for each in nights)), steps=steps)


def report(title: str, done: Night, first: Night, clock: str) -> list[str]:
    """Prints a night beside the first of its kind, and returns the goals that it misses."""
    each_link = done.bytes / done.links
    click.echo(
        f"\n{title}: {done.links:,} links, {done.changed / done.links:.0%} changed, "
        f"{each_link:,.0f} bytes a link (goal {GOAL_BYTES:,})"
    )
    missed = ["bytes a link"] * (each_link > GOAL_BYTES)
    rows: list[list[Any]] = []
    for name, cost in done.steps.items():
        seconds = getattr(cost, clock)
        ratio = seconds / getattr(done.steps["load"], clock)
        growth = seconds / done.links / (getattr(first.steps[name], clock) / first.links)
        missed += [name] * (ratio > GOALS.get(name, ratio))
        missed += [f"growth of {name}"] * (growth > GOAL_GROWTH)
        times = (f"{seconds:.1f}", f"{seconds / done.links * 1e6:.0f}", f"{ratio:.2f}")
        memory = (f"{cost.client_mb:.0f}", f"{cost.server_mb:.0f}")
        rows.append([name, *times, GOALS.get(name), f"{growth:.2f}", *memory])
    times = (f"{clock} s", "us a link", "x load")
    print_table(["step", *times, "goal", "x first size", "client MB", "server MB"], rows)
    return [f"{each} ({title}, {done.links:,})" for each in missed]


@click.command(help=__doc__)
@click.argument("claims", nargs=-1, type=_FILE)
@click.option("--outcomes", multiple=True, type=_FILE, help="The outcomes of those claims.")
@click.option(
    "--links",
    "sizes",
    multiple=True,
    type=click.IntRange(100, 10**7),
    default=[20_000],
    help="How many synthetic claims. Repeat it to compare the cost of a link between sizes.",
)
@click.option(
    "--cardinality",
    "cardinalities",
    multiple=True,
    type=click.Choice(["many_to_many", "one_to_one"]),
    default=["many_to_many", "one_to_one"],
)
@click.option(
    "--by",
    type=click.Choice(["reconcile", "rescore"]),
    default="reconcile",
    help="Bring the table up to date by reconcile, or by rescore and review approve.",
)
@click.option(
    "--clock",
    type=click.Choice(["wall", "cpu"]),
    default="wall",
    help="On a busy machine, CPU time is the steadier.",
)
@click.option("--rounds", type=click.IntRange(1), default=1, help="Nights to take medians of.")
def main(
    claims: Sequence[Path],
    outcomes: Sequence[Path],
    sizes: Sequence[int],
    cardinalities: Sequence[str],
    by: str,
    clock: str,
    rounds: int,
) -> None:
    if bool(claims) != bool(outcomes):
        raise click.UsageError("Give files of claims together with --outcomes.")
    missed = []
    with tempfile.TemporaryDirectory() as name, temporary_server(settings=SETTINGS) as server:
        for cardinality in cardinalities:
            nights = []
            for size in sizes[:1] if claims else sizes:
                files = (claims, outcomes) if claims else write_synthetic(Path(name), size)
                alike = []
                for _ in range(rounds):
                    with guarded(server, cardinality) as dsn:
                        alike.append(night(server, dsn, steps_of(*files, by)))
                nights.append(typical(alike))
                missed += report(cardinality, nights[-1], nights[0], clock)
    if missed:
        raise click.ClickException(f"Short of the goal: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
