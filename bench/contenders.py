"""The things that a write benchmark compares, and the synthetic claims that it sends them."""

import json
import random
import secrets
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from linkgate.database import Connection, connect
from linkgate.lifecycle.install import install
from linkgate.lifecycle.starter import starter_sql
from linkgate.plpython.rules.claims import METHODS, tier_of
from linkgate.plpython.rules.policy import parse
from linkgate.policy.deploy import deploy
from linkgate.policy.file import starter_policy
from linkgate.server import Server

NO_TRIGGER, BASELINE, LINKGATE = CONTENDERS = ("no trigger", "baseline", "linkgate")
ONE_TO_ONE = "linkgate, one_to_one"
COLUMNS = (
    "source_id, target_id, confidence_score, confidence_tier, evidence, match_method,"
    " last_reviewed, requires_review, matcher"
)
CLAIM_COLUMNS = COLUMNS.split(", ")[2:]
TABLE = "db2.entity_links"
INSERT = f"INSERT INTO {TABLE} ({COLUMNS}) SELECT {COLUMNS} FROM claims"
UPSERT = f"{INSERT} ON CONFLICT (source_id, target_id) DO UPDATE SET " + ", ".join(
    f"{name} = EXCLUDED.{name}" for name in CLAIM_COLUMNS
)
# fsync stays on. Checkpoints are kept out of the timed runs, for every contender alike.
SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "16GB", "checkpoint_timeout": "1h"}

_SIGNALS = ("full_name", "birth_year", "death_year", "nationality", "gallery", "ulan_id", "medium")
_SOURCES = ("direct_observation", "session_context", "persistent_memory")


class Statement(NamedTuple):
    name: str
    goal: float  # its rate, as a multiple of the baseline's
    sql: str
    claims: bytes
    stored: bytes = b""  # the links that are there before it


def _evidence(chance: random.Random, now: datetime) -> str:
    """Two to five signals with their own weights. Some speak against; a quarter give a source."""
    signals: list[dict[str, object]] = [
        {"signal_name": name, "weight": round(chance.uniform(0.3, 1), 3)}
        for name in chance.sample(_SIGNALS, chance.randint(2, 5))
    ]
    if len(signals) > 2 and chance.random() < 0.2:
        signals[-1]["weight"] = -round(chance.uniform(0.01, 0.2), 3)
    if chance.random() < 0.25:
        for signal in signals:
            signal["source"] = chance.choice(_SOURCES)
        seen = now - timedelta(seconds=chance.randrange(30 * 86400))
        signals[0]["observed_at"] = seen.isoformat(timespec="seconds")
    return json.dumps(signals)


def copy_text(
    count: int, first: int = 0, blocked: float = 0, seed: int = 1, gain: int = 0
) -> bytes:
    """Claims in COPY's text format. With the same seed, `gain` raises the same links' scores."""
    chance, now, lines = random.Random(seed), datetime.now(UTC), []
    for n in range(first, first + count):
        score = gain + (
            chance.randint(0, 45) if chance.random() < blocked else chance.randint(50, 97)
        )
        row = (
            f"left:{n}", f"right:{chance.randrange(10**7)}", score, tier_of(score),
            _evidence(chance, now), chance.choice(METHODS), now, "f", f"m{chance.randrange(3)}",
        )  # fmt: skip
        lines.append("\t".join(map(str, row)) + "\n")
    return "".join(lines).encode()


def copy_into(connection: Connection, table: str, text: bytes) -> None:
    with connection.cursor().copy(f"COPY {table} ({COLUMNS}) FROM STDIN") as copy:
        copy.write(text)


def fill_claims_table(connection: Connection, text: bytes) -> None:
    """Fill the table `claims`, which the timed statements select from."""
    connection.execute(
        "DROP TABLE IF EXISTS claims;"
        f" CREATE TABLE claims AS SELECT 0 AS n, {COLUMNS} FROM db2.entity_links WITH NO DATA;"
        " ALTER TABLE claims ALTER n SET NOT NULL, ALTER n ADD GENERATED ALWAYS AS IDENTITY"
    )
    copy_into(connection, "claims", text)
    connection.execute("VACUUM ANALYZE claims")


def statements(rows: int) -> list[Statement]:
    passing, improved = copy_text(rows), copy_text(rows, gain=2)
    return [
        Statement("INSERT ... SELECT", 1.5, INSERT, passing),
        Statement("Upsert, half the links new", 1, UPSERT, improved, copy_text(rows // 2)),
        Statement("Upsert, no link new", 1, UPSERT, improved, passing),
        Statement("INSERT, 70% blocked", 1, INSERT, copy_text(rows, blocked=0.7)),
    ]


def compile_triggers(connection: Connection) -> None:
    copy_into(connection, TABLE, copy_text(20, first=-20, blocked=0.5))


def prepare(connection: Connection, statement: Statement) -> None:
    copy_into(connection, TABLE, statement.stored)
    connection.execute(f"VACUUM ANALYZE {TABLE}")
    fill_claims_table(connection, statement.claims)


@contextmanager
def worker(dsn: str) -> Iterator[None]:
    command = [sys.executable, "-m", "linkgate", "worker", "--dsn", dsn]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
            if process.poll() is not None:
                raise RuntimeError("the worker stopped during the run")
        finally:
            process.terminate()


@contextmanager
def database(server: Server, contender: str) -> Iterator[str]:
    """A new database that has db2.entity_links, guarded as `contender` guards it."""
    name = f"bench_{secrets.token_hex(4)}"
    with connect(server.dsn()) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            with connect(server.dsn(dbname=name)) as connection:
                if contender in (LINKGATE, ONE_TO_ONE):
                    install(connection, starter=True)
                else:
                    connection.execute(starter_sql().encode())
                if contender == ONE_TO_ONE:
                    document = tomllib.loads(starter_policy())
                    document["tables"][TABLE]["cardinality"] = "one_to_one"
                    deploy(connection, parse(document), "One link for a record")
                if contender == BASELINE:
                    connection.execute(Path(__file__).with_name("baseline.sql").read_text())
            yield server.dsn(dbname=name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
