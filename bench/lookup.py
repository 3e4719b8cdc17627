"""Times one link's explain and history in a large lineage, and a scan of stale_links.

The link, its factor and that factor's pairs go through the real gate. The events around them are
synthetic and are put there by plain SQL: hashed and sealed, but no table holds their links.

    python -m bench.lookup [--events 5000000]

Five million events need about 4 GB in the temporary folder.
"""

import argparse
import json
import os
import sys
from datetime import UTC, datetime
from statistics import median
from time import perf_counter

from psycopg.types.json import Jsonb

from linkgate.audit.sealing import seal
from linkgate.calibration.factors import calibrate
from linkgate.database import Connection, connect, scalar
from linkgate.lifecycle.install import install
from linkgate.plpython.store import lineage
from linkgate.server import temporary_server

GOAL_MS = 50
TABLE = "db2.entity_links"
SCANNED_EVENTS = 100_000
WINDOW = 200
REPEATS = 51
EVIDENCE = [{"signal_name": "name", "weight": 0.6}, {"signal_name": "born", "weight": 0.4}]
DATED = [{**each, "source": "direct_observation", "observed_at": "2020-01-01"} for each in EVIDENCE]
LOOKUPS = {
    "explain": "SELECT linkgate.explain(%s, %s)",
    "history": "SELECT * FROM linkgate.link_history WHERE link_table = %s AND link_key = %s"
    " ORDER BY event_id",
}

# In 100 events: 84 applications (one with dated evidence), 10 stages, 5 outcomes and a factor.
_FILLER = f"""
    SELECT {lineage.NEXT_ID}, {lineage.now()}, kind, CASE WHEN kind <> 'factor' THEN '{TABLE}' END,
           CASE WHEN kind <> 'factor' THEN
               jsonb_build_object('source_id', 'filler:' || n, 'target_id', 'filler:' || n) END,
           concat('{{"version":1,"matcher":"filler","method":"fuzzy","claimed_score":90,',
                  '"claimed_tier":"VERIFIED","score":90,"tier":"VERIFIED","level":"high",',
                  '"stamp":[1,1,1,10000],"role":"postgres","evidence":',
                  CASE n %% 100 WHEN 0 THEN %(dated)s ELSE %(plain)s END, '}}')
    FROM generate_series(%(first)s::int8, %(last)s) AS n, LATERAL (
        SELECT CASE WHEN n %% 100 < 84 THEN 'application' WHEN n %% 100 < 94 THEN 'stage'
                    WHEN n %% 100 < 99 THEN 'outcome' ELSE 'factor' END) AS chosen (kind)"""


def fill(db: Connection, first: int, last: int) -> None:
    """Building the index afterwards is several times quicker than keeping it up."""
    index = scalar(db, "SELECT pg_get_indexdef('linkgate.lineage_by_link'::regclass)")
    for event in ("drop", "end"):
        db.execute(f"ALTER EVENT TRIGGER linkgate_guard_{event} DISABLE")
    db.execute("DROP INDEX linkgate.lineage_by_link")
    values = {"first": first, "last": last, "plain": Jsonb(EVIDENCE), "dated": Jsonb(DATED)}
    db.execute(f"WITH {lineage.append_sql(_FILLER)} SELECT", values)
    db.execute(index)
    db.execute("ANALYZE linkgate.lineage")


def key(n: int) -> dict[str, str]:
    return {"source_id": f"a:{n}", "target_id": f"b:{n}"}


def submit(db: Connection, scores: dict[int, int]) -> None:
    links = [
        key(n)
        | {
            "confidence_score": score,
            "confidence_tier": "VERIFIED" if score >= 80 else "SPECULATIVE",
            "evidence": EVIDENCE,
            "match_method": "fuzzy",
            "last_reviewed": datetime.now(UTC).isoformat(),
            "requires_review": False,
        }
        for n, score in scores.items()
    ]
    db.execute("SELECT linkgate.submit_many(%s, %s)", [TABLE, Jsonb(links)])


def write_link(db: Connection) -> None:
    """Link 0 gets a factor with a full window of pairs, and then twenty held attempts."""
    others = range(1, WINDOW + 1)
    submit(db, dict.fromkeys(others, 90))
    outcomes = [{"key": key(n), "outcome": "success" if n % 4 else "failure"} for n in others]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])
    calibrate(db)
    for score in (90, *range(20)):
        submit(db, {0: score})
    seal(db)
    story = scalar(db, LOOKUPS["explain"], [TABLE, Jsonb(key(0))])
    found = (len(story["pairs"]), story["later_attempt_count"], story["seal"] is not None)
    if found != (WINDOW, 20, True):
        sys.exit(f"explain left something out: pairs, attempts and seal are {found}")


def milliseconds(db: Connection, query: str, *values: object) -> float:
    start = perf_counter()
    db.execute(query, values).fetchall()
    return (perf_counter() - start) * 1000


def time_lookups(dsn: str) -> dict[str, dict[str, float]]:
    figures = {}
    for name, query in LOOKUPS.items():
        first, again = [], []
        for _ in range(REPEATS):
            with connect(dsn) as db:
                db.execute("SET ROLE linkgate_auditor")
                first.append(milliseconds(db, query, TABLE, Jsonb(key(0))))
                again.append(milliseconds(db, query, TABLE, Jsonb(key(0))))
        figures[name] = {
            "new_connection_ms": round(median(first), 1),
            "new_connection_best_ms": round(min(first), 1),
            "same_connection_ms": round(median(again), 1),
        }
    return figures


def time_scans(db: Connection) -> dict[str, float]:
    return {
        f"{view}_ms": round(
            min(milliseconds(db, f"SELECT count(tier) FROM linkgate.{view}") for _ in range(3))
        )
        for view in ("stale_links", "stored_claims")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=5_000_000)
    events = parser.parse_args().events
    scanned = min(events, SCANNED_EVENTS)
    settings = {"fsync": "off", "maintenance_work_mem": "512MB"}
    with temporary_server(settings=settings) as server, connect(server.dsn()) as db:
        install(db, starter=True)
        fill(db, 1, scanned)
        scans = {"events": scanned, **time_scans(db)}
        print(f"Filling the lineage to {events:,} synthetic events", file=sys.stderr)
        fill(db, scanned + 1, events)
        write_link(db)
        lookups = time_lookups(server.dsn())
    load = round(os.getloadavg()[0], 1)
    print(json.dumps({"events": events, "load_average": load, **lookups, "scans": scans}, indent=2))
    if max(max(each.values()) for each in lookups.values()) >= GOAL_MS:
        sys.exit(f"A lookup took {GOAL_MS} ms or more.")


if __name__ == "__main__":
    main()
