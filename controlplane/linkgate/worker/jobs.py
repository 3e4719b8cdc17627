"""The worker's jobs: calibrate, seal, sign checkpoints and deliver to DB1."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linkgate.audit.checkpoints import CHECKPOINT_INTERVAL, write_checkpoint
from linkgate.audit.notes import SigningKey
from linkgate.audit.sealing import seal
from linkgate.calibration.factors import calibrate
from linkgate.database import Connection
from linkgate.database.transactions import with_lock_retries
from linkgate.worker.db1 import deliver
from linkgate.worker.endpoint import Endpoint
from linkgate.worker.loop import Job, log

INTERVAL = 5.0
_CALIBRATION_PATIENCE = 10.0


@dataclass(frozen=True)
class Checkpoints:
    key: SigningKey
    folder: Path
    interval: float = CHECKPOINT_INTERVAL

    def write(self, connection: Connection) -> dict[str, Any]:
        written = write_checkpoint(connection, self.key, self.folder)
        return {"wrote": str(written.path) if written.is_new else None}


@dataclass(frozen=True)
class Delivery:
    dsn: str = field(repr=False)  # it may hold a password
    source_name: str | None = None

    def deliver(self, source: Connection, db1: Connection) -> dict[str, Any]:
        delivered = deliver(source, db1, self.source_name)
        if delivered.rewound:
            log.warning(
                "DB1 had read seals that this database lacks, so it read them all again. That "
                "follows a failover or a restore. If it recurs, give each database a --source-name."
            )
        return {"claims": delivered.claims, "resolved": delivered.resolved}


def jobs(
    dsn: str | None,
    interval: float = INTERVAL,
    checkpoints: Checkpoints | None = None,
    delivery: Delivery | None = None,
) -> list[Job]:
    def source() -> Endpoint:
        return Endpoint(dsn or os.environ.get("LINKGATE_DSN", ""), "the gate's database")

    # The two halves of linkgate.tick(), apart, so that a long seal holds no lock on the policy.
    sealing = Job("seal", _seal, [source()], interval)
    wanted = [Job("calibrate", _calibrate, [source()], interval), sealing]
    if checkpoints:
        wanted.append(
            Job("checkpoint", checkpoints.write, [source()], checkpoints.interval, sealing)
        )
    if delivery:
        endpoints = [source(), Endpoint(delivery.dsn, "DB1")]
        wanted.append(Job("deliver", delivery.deliver, endpoints, interval, sealing))
    return wanted


def _calibrate(connection: Connection) -> dict[str, Any]:
    result = with_lock_retries(connection, lambda: calibrate(connection), _CALIBRATION_PATIENCE)
    return {
        "outcomes": result.admitted,
        "cycles": len(result.cycles),
        "anomalies": len(result.anomalies),
    }


def _seal(connection: Connection) -> dict[str, Any]:
    return {"events": seal(connection).events}
