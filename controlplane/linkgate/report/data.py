"""What the report shows. The server aggregates, so the rows read do not grow with the lineage."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from linkgate.database import Connection
from linkgate.plpython.rules.stories import REVIEWED

AGES = {"under a day": "1 day", "under a week": "7 days", "under 30 days": "30 days"}
OLDEST_AGE = "30 days or more"
_MOST_BARS = 60
_POINTS_IN_A_LINE = 200
_BAR_WIDTHS = {
    "10 ms": timedelta(milliseconds=10),
    "100 ms": timedelta(milliseconds=100),
    "250 ms": timedelta(milliseconds=250),
    "second": timedelta(seconds=1),
    "5 seconds": timedelta(seconds=5),
    "15 seconds": timedelta(seconds=15),
    "minute": timedelta(minutes=1),
    "5 minutes": timedelta(minutes=5),
    "15 minutes": timedelta(minutes=15),
    "hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "4 weeks": timedelta(weeks=4),
    "52 weeks": timedelta(weeks=52),
}


class Period(NamedTuple):
    start: datetime
    end: datetime

    @property
    def bar(self) -> tuple[str, timedelta]:
        """A round width, and its name."""
        widths = list(_BAR_WIDTHS.items())
        least = (self.end - self.start) / _MOST_BARS
        return next((each for each in widths if each[1] >= least), widths[-1])

    @property
    def resolution(self) -> timedelta:
        return max((self.end - self.start) / _POINTS_IN_A_LINE, timedelta(milliseconds=1))


class Bar(NamedTuple):
    start: datetime
    verdict: str  # passed, downgraded or the reason
    held: bool
    decisions: int


class Bin(NamedTuple):
    pairs: int
    score: float  # the mean, from 0 to 1
    observed: float


@dataclass(frozen=True)
class Reliability:
    matcher: str | None
    claimed: list[Bin]
    calibrated: list[Bin]

    @property
    def pairs(self) -> int:
        return sum(each.pairs for each in self.claimed)


class Line(NamedTuple):
    band: int
    top: int
    in_force: bool
    times: list[datetime]
    factors: list[float]


@dataclass(frozen=True)
class Trajectory:
    scope: str
    lines: list[Line]
    anomalies: list[datetime]


class Deploy(NamedTuple):
    version: int
    at: datetime
    amendment: bool


class Waiting(NamedTuple):
    table: str
    reason: str
    age: str
    items: int
    oldest: datetime


def period(connection: Connection) -> Period | None:
    """A tampered time may be one that Python cannot hold."""
    ((start, end),) = connection.execute(
        "SELECT min(at), max(at) FROM linkgate.lineage"
        " WHERE at BETWEEN '1970-01-01' AND '9000-01-01'"
    )
    return start and Period(start, end)


def decisions(connection: Connection, over: Period) -> list[Bar]:
    """On writers' claims. A review, a rescore or a move only restates one."""
    rows = connection.execute(
        """SELECT date_bin(%s, at, '2001-01-01 00:00Z'),
                  coalesce(reason, CASE WHEN 'downgraded' = ANY (flags) THEN 'downgraded' END,
                           'passed'),
                  held, count(*)
           FROM linkgate.decisions WHERE at BETWEEN %s AND %s AND NOT flags && %s::text[]
           GROUP BY 1, 2, 3 ORDER BY 1""",
        [over.bar[1], *over, ["moved", *REVIEWED]],
    )
    return [Bar(*row) for row in rows]


def reliability(connection: Connection, limit: int) -> tuple[list[Reliability], int]:
    """The matchers with most outcomes, and how many have any. Trials and imports have no score."""
    rows = connection.execute(
        """WITH bins AS (
               SELECT matcher, calibrated, count(*) AS pairs, avg(points) / 100 AS score,
                      avg(value) AS observed
               FROM linkgate.outcomes,
                    LATERAL (VALUES (false, claimed_score), (true, score)) AS s (calibrated, points)
               WHERE superseded_by IS NULL AND value IS NOT NULL AND score IS NOT NULL
               GROUP BY matcher, calibrated, least(points / 10, 9)
           ), ranked AS (
               SELECT *, dense_rank() OVER (ORDER BY total DESC, matcher) AS place
               FROM (SELECT *, sum(pairs) OVER (PARTITION BY matcher) AS total FROM bins) AS bins
           )
           SELECT (SELECT max(place) FROM ranked), matcher, calibrated, pairs, score::float8,
                  observed::float8
           FROM ranked WHERE place <= %s ORDER BY place, score""",
        [limit],
    ).fetchall()
    found: dict[str | None, Reliability] = {}
    for _, matcher, calibrated, *values in rows:
        own = found.setdefault(matcher, Reliability(matcher, [], []))
        (own.calibrated if calibrated else own.claimed).append(Bin(*values))
    return list(found.values()), rows[0][0] if rows else 0


def trajectories(connection: Connection, over: Period, limit: int) -> tuple[list[Trajectory], int]:
    """The scopes that have moved most, and how many have had a move, a cycle or an anomaly."""
    scopes = connection.execute(
        """SELECT scope, count(*) OVER () FROM (
               SELECT scope, factor <> factor_before AS moved, n IS NOT NULL AS active
               FROM linkgate.factor_history
               UNION ALL SELECT scope, true, true FROM linkgate.anomalies) AS events
           GROUP BY scope HAVING bool_or(moved OR active)
           ORDER BY count(*) FILTER (WHERE moved) DESC, scope LIMIT %s""",
        [limit],
    ).fetchall()
    values = {"scopes": [scope for scope, _ in scopes], "step": over.resolution, **over._asdict()}
    chosen = "scope = ANY (%(scopes)s) AND at BETWEEN %(start)s AND %(end)s"
    # Of each short stretch, a line keeps its start and where the stretch left the factor.
    points = connection.execute(
        f"""SELECT scope, band, top,
                   (scope, band, top) IN (SELECT scope, band, top FROM linkgate.factors),
                   max(at), (max(ARRAY[event_id, factor]))[2]::float8
            FROM linkgate.factor_history WHERE {chosen}
            GROUP BY scope, band, top, factor_before IS NULL, date_bin(%(step)s, at, %(start)s)
            ORDER BY scope, band, top, max(event_id)""",
        values,
    )
    found = {scope: Trajectory(scope, [], []) for scope, _ in scopes}
    for (scope, band, top, in_force), group in groupby(points, lambda row: row[:4]):
        times, factors = zip(*(row[4:] for row in group), strict=True)
        found[scope].lines.append(Line(band, top, in_force, list(times), list(factors)))
    for scope, at in connection.execute(
        f"SELECT scope, min(at) FROM linkgate.anomalies WHERE {chosen}"
        " GROUP BY scope, date_bin(%(step)s, at, %(start)s)",
        values,
    ):
        found[scope].anomalies.append(at)
    return list(found.values()), scopes[0][1] if scopes else 0


def deploys(connection: Connection, over: Period) -> list[Deploy]:
    """Those too close to tell apart count as their last."""
    rows = connection.execute(
        "SELECT max(version), max(deployed_at), bool_or(amendment) FROM linkgate.policies"
        " WHERE deployed_at BETWEEN %s AND %s GROUP BY date_bin(%s, deployed_at, %s) ORDER BY 1",
        [*over, over.resolution, over.start],
    )
    return [Deploy(*row) for row in rows]


def backlog(connection: Connection) -> list[Waiting]:
    ages = " ".join(f"WHEN opened_at > now() - interval '{v}' THEN '{n}'" for n, v in AGES.items())
    rows = connection.execute(
        f"SELECT link_table, reason, CASE {ages} ELSE '{OLDEST_AGE}' END, count(*), min(opened_at)"
        " FROM linkgate.review_queue GROUP BY 1, 2, 3 ORDER BY 1, 2"
    )
    return [Waiting(*row) for row in rows]
