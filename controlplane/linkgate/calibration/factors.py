"""Runs calibration, and reads where each factor stands."""

from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from typing import Any

from psycopg.pq import TransactionStatus

from linkgate.database import Connection, records, scalar

_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Calibrated:
    """`cycles` and `anomalies` are the events appended, with factors in ten-thousandths."""

    admitted: int
    cycles: list[dict[str, Any]]
    anomalies: list[dict[str, Any]]


@dataclass(frozen=True)
class BandReport:
    scope: str
    label: str
    band: int
    top: int
    factor: float  # what a claim gets, after any cap
    capped_by: str | None
    outcomes: int  # in the window
    waiting: int  # not yet read by a cycle
    too_few: bool
    claimed: float | None
    observed: float | None
    interval: tuple[float, float] | None
    moved_at: datetime
    moved_by: str
    moved_from: float | None
    frozen_until: datetime | None  # only while a volume anomaly stops rises


def calibrate(connection: Connection) -> Calibrated:
    return Calibrated(**scalar(connection, "SELECT linkgate.calibrate()"))


def factors(connection: Connection, matcher: str | None = None) -> list[BandReport]:
    """Every scope and band, or those that govern one matcher."""
    is_idle = connection.info.transaction_status == TransactionStatus.IDLE
    with connection.transaction():
        if is_idle:  # one snapshot, so that a deploy cannot come between the reads
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        bands = scalar(connection, "SELECT linkgate._factor_report(%s)", [matcher])
        rows = records(
            connection,
            "SELECT scope, band, waiting, moved_at, moved_by, moved_from::float8, frozen_until"
            " FROM linkgate.factors",
        )
    moves = {(row.pop("scope"), row.pop("band")): row for row in rows}
    return [
        BandReport(
            interval=wilson_interval(band.pop("successes"), band["outcomes"]), **band, **move
        )
        for band in bands
        if (move := moves.get((band["scope"], band["band"])))
    ]


def wilson_interval(successes: float, count: int) -> tuple[float, float] | None:
    if not count:
        return None
    middle = successes + _Z**2 / 2
    reach = _Z * sqrt(successes * (count - successes) / count + _Z**2 / 4)
    scale = count + _Z**2
    return round(abs(middle - reach) / scale, 4), round((middle + reach) / scale, 4)
