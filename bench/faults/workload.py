"""The writers, reviewers, deployer and recorder of outcomes. All their links are synthetic."""

import traceback
from collections.abc import Callable
from random import Random
from threading import Event, Thread
from typing import Any

from psycopg.types.json import Jsonb

from bench.faults.client import LOST, MATCHERS, REJECTING, SKIPPING, TABLES, Client, key_of
from bench.faults.ledger import Ledger
from linkgate.database import scalar

WRITER, REVIEWER, ADMIN = "writer", "reviewer", "admin"
# Few, and far apart, so that a calibrated score is seldom mistaken for a claimed one.
SCORES = (20, 60, 73, 85, 100, 100)
_CONTESTED = [f"contested:{n}" for n in range(40)]
_ISOLATION = [*["READ COMMITTED"] * 4, "REPEATABLE READ", "SERIALIZABLE"]
_MORE_THAN_AN_AUDIT_BATCH = 800


def policy(chance: Random) -> dict[str, Any]:
    """Every factor is under 1, so that applying one twice shows."""
    key = list(key_of(""))
    return {
        "gate": {"audit": chance.choice(["durable", "auto"]), "score_drop": chance.randint(15, 30)},
        "tables": {SKIPPING: {"key": key}, REJECTING: {"key": key, "on_block": "reject"}},
        "matchers": {name: {} for name in MATCHERS[:2]},
        "calibration": {"min_new": 5, "min_samples": 10},
        "classes": {"standard": {"ceiling": chance.choice([0.9, 0.95, 0.99])}},
    }


def write(client: Client, chance: Random) -> None:
    def statement() -> None:
        table = chance.choice([SKIPPING, SKIPPING, REJECTING])
        sources = chance.sample(_CONTESTED, chance.choice([1, 1, 2, 8]))
        form = chance.choice([client.upsert, client.upsert, client.submit, "amend", "save"])
        if callable(form):
            form(table, [client.ledger.claim(each, chance.choice(SCORES)) for each in sources])
        elif form == "amend":
            client.amend(table, client.ledger.claim(sources[0], None))
        else:
            client.save(table, sources[0])

    with client.transaction(chance.choice(_ISOLATION), commit=chance.random() < 0.85):
        statement()
        if chance.random() < 0.2:
            with client.undone_savepoint():
                statement()
            statement()


def load(client: Client, chance: Random) -> None:
    ledger = client.ledger
    prefix, size = ledger.token(), chance.choice([20, 100, _MORE_THAN_AN_AUDIT_BATCH])
    scores = chance.choices([20, 100], [7, 3], k=size)
    claims = [ledger.claim(f"{prefix}:{n}", score) for n, score in enumerate(scores)]
    with client.transaction(commit=chance.random() < 0.85):
        client.copy(claims)


def review(client: Client, chance: Random) -> None:
    action = chance.choice([*["approve", "reject"] * 4, "retract", *["reinstate"] * 4, "promote"])
    with client.transaction(commit=chance.random() < 0.9):
        if action in ("approve", "reject"):
            query = "SELECT id FROM linkgate.review_queue WHERE link_key ->> 'source_id' = ANY (%s)"
            if items := client.connection.execute(query, [chance.sample(_CONTESTED, 6)]).fetchall():
                client.act(f"{action}(%s, %s)", chance.choice(items)[0])
        else:
            link = chance.choice(TABLES), Jsonb(key_of(chance.choice(_CONTESTED)))
            client.act(f"{action}(%s, %s, %s)", *link)


def record(client: Client, chance: Random) -> None:
    """Fresh pairs on links just loaded, and corrections on contested ones."""
    with client.transaction(commit=chance.random() < 0.9):
        query = f"SELECT ARRAY(SELECT source_id FROM {SKIPPING} ORDER BY id DESC LIMIT 8)"
        sources = [*scalar(client.connection, query), chance.choice(_CONTESTED)]
        words = chance.choices(["success", "partial", "failure"], [16, 2, 2], k=len(sources))
        client.record_outcomes(dict(zip(sources, words, strict=True)))


def deploy(client: Client, chance: Random) -> None:
    with client.transaction(commit=chance.random() < 0.8):
        change_policy(client, chance)


def change_policy(client: Client, chance: Random, audit: str | None = None) -> None:
    # With a signal of its own, because a policy that changes nothing is not recorded.
    document = policy(chance)
    document["signals"] = {client.ledger.token(): {"durable": True}}
    if audit:
        document["gate"]["audit"] = audit
    client.act("deploy_policy(%s, amend => true, reason => %s)", Jsonb(document))


Step = Callable[[Client, Random], None]
# Each actor's step, its role, and the longest pause between its steps in seconds.
_CAST: list[tuple[Step, str, float]] = [
    *[(write, WRITER, 0.03)] * 3,
    (load, WRITER, 1.0),
    *[(review, REVIEWER, 0.05)] * 2,
    (record, REVIEWER, 0.4),
    (deploy, ADMIN, 1.0),
]


class Workload:
    def __init__(self, dsn: str, ledger: Ledger, seed: int) -> None:
        self._stop = Event()
        self.clients = [Client(dsn, role, ledger) for _, role, _ in _CAST]
        self._threads = [
            Thread(target=self._act, args=(step, client, Random(f"{seed} {n}"), pause), daemon=True)
            for n, (client, (step, _, pause)) in enumerate(zip(self.clients, _CAST, strict=True))
        ]

    def __enter__(self) -> "Workload":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for client, thread in zip(self.clients, self._threads, strict=True):
            thread.join(30)
            if thread.is_alive():
                client.ledger.surprises.append("a client hung")

    def commits(self) -> list[int]:
        return [client.commits for client in self.clients]

    def _act(self, step: Step, client: Client, chance: Random, pause: float) -> None:
        try:
            while not self._stop.wait(chance.uniform(0, pause)):
                with client.surviving() as failure:
                    step(client, chance)
                if failure == [LOST]:
                    self._stop.wait(0.2)  # a storm of connections would slow the recovery
        except Exception:
            client.ledger.surprises.append(traceback.format_exc())
        finally:
            client.close()
