"""Made the files in this folder, with linkgate 0.1.0 (commit 522d650). All of it is synthetic.

PYTHONPATH=<checkout of 0.1.0>/controlplane python make.py

The dump comes from the oldest supported PostgreSQL, so that every later one restores it.
"""

import gzip
import json
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

import linkgate
from linkgate.server import temporary_server

HERE = Path(__file__).parent
LINKS, WORKS = "db2.entity_links", '"Art Data"."Works"'
SIGNALS = [{"signal_name": "full_name", "weight": 0.7}, {"signal_name": "née", "weight": 0.3}]
# Long past the last policy's max_claim_age, as any hold will be by the time that it is upgraded.
LONG_AGO = datetime.now(UTC) - timedelta(days=300)


def key(n):
    return {"source_id": f"a:{n}", "target_id": f"b:{n}"}


def claim(score, /, **fields):
    tier = "VERIFIED" if score >= 80 else "PROBABLE" if score >= 50 else "SPECULATIVE"
    return {
        "confidence_tier": tier,
        "evidence": SIGNALS,
        "match_method": "fuzzy",
        "last_reviewed": LONG_AGO.isoformat(),
        "requires_review": False,
        **fields,
    }


def link(n, score, matcher="careful", **fields):
    return key(n) | claim(score, confidence_score=score, matcher=matcher, **fields)


def work(n, score):
    return {"Left": n, "Right": str(UUID(int=n)), "remark": "Zoë's"} | claim(score, score=score)


def deploy(db, reason, max_claim_age):
    document = {
        "gate": {"max_claim_age": max_claim_age},
        "matchers": {"careful": {}, "hasty": {}},
        "tables": {
            LINKS: {"key": ["source_id", "target_id"], "on_delete": "record"},
            "db2.identity_matches": {"key": ["source_id", "target_id"], "on_block": "reject"},
            "db2.cross_platform_connections": {"key": ["source_id", "target_id"]},
            WORKS: {"key": ["Left", "Right"], "columns": {"confidence_score": "score"}},
        },
    }
    db.execute("SELECT linkgate.deploy_policy(%s, %s, true)", [Jsonb(document), reason])


def adopt_works(db, command):
    """Works 2 (speculative) and 3 (no evidence) become legacy rows, and 4 is then held."""
    db.execute((HERE / "tables.sql").read_text())
    rows = [work(1, 90), work(2, 30), work(3, 90) | {"evidence": None}, work(4, 85)]
    db.execute(
        f"INSERT INTO {WORKS} SELECT * FROM jsonb_populate_recordset(NULL::{WORKS}, %s)",
        [Jsonb(rows)],
    )
    deploy(db, "Guard the works", max_claim_age="400d")
    command("adopt", WORKS)
    linkgate.submit(db, WORKS, work(4, 55))


def write_links(db):
    """Links 1 to 14 have stories of their own. 100 to 119 tighten the hasty matcher's factor."""

    def submit(*links):
        db.execute("SET ROLE loader")
        linkgate.submit_many(db, LINKS, links, run="nightly")
        db.execute("RESET ROLE")

    def review(call, *arguments):
        db.execute("SET ROLE curator")
        db.execute(f"SELECT linkgate.{call}", arguments)
        db.execute("RESET ROLE")

    def outcome(n, word):
        review("record_outcome(%s, %s, %s)", LINKS, Jsonb(key(n)), word)

    item = "(SELECT id FROM linkgate.review_queue WHERE link_key = %s)"
    submit(*(link(n, 90) for n in range(1, 11)), *(link(n, 90, "hasty") for n in range(100, 120)))
    db.execute("SELECT linkgate.seal()")
    submit(link(2, 55), link(3, 75), link(4, 55), link(5, 55))  # held, and 2 and 3 stay so
    review(f"approve({item}, 'born in another year')", Jsonb(key(4)))
    review(f"reject({item}, 'the first claim was right')", Jsonb(key(5)))
    review("retract(%s, %s, 'two people')", LINKS, Jsonb(key(6)))
    db.execute(f"UPDATE {LINKS} SET requires_review = true WHERE source_id = 'a:7'")
    outcome(8, "failure")
    outcome(9, "failure")
    outcome(9, "success")  # a correction
    db.execute(f"DELETE FROM {LINKS} WHERE source_id = 'a:10'")
    submit(link(6, 90), link(11, 30), link(12, 101), link(13, 85, evidence=SIGNALS[:1]))
    for n in range(100, 120):
        outcome(n, "confirmed" if n % 5 < 3 else "rejected")
    db.execute("CALL linkgate.tick()")
    submit(link(14, 94, "hasty"))


def dump(server, dsn):
    def output(program, *options):
        words = [server.program(program), "--dbname", dsn, *options]
        text = subprocess.run(words, check=True, capture_output=True, encoding="utf-8").stdout
        return re.sub(r"(?m)^\\(un)?restrict .*\n", "", text)  # older clients lack these

    roles = re.sub(r"(?m)^\w+ ROLE postgres\b.*\n", "", output("pg_dumpall", "--roles-only"))
    (HERE / "dump.sql.gz").write_bytes(gzip.compress((roles + output("pg_dump")).encode(), mtime=0))


def main():
    with temporary_server(15) as server, tempfile.TemporaryDirectory() as scratch:
        dsn = server.dsn()

        def command(*words):
            words = [sys.executable, "-m", "linkgate", "--dsn", dsn, *words, "--json"]
            done = subprocess.run(words, check=True, stdout=subprocess.PIPE, cwd=scratch)
            return json.loads(done.stdout)

        with psycopg.connect(dsn, autocommit=True) as db:
            command("install", "--starter")
            db.execute("CREATE ROLE loader; CREATE ROLE analyst")
            db.execute("CREATE ROLE curator IN ROLE linkgate_reviewer")
            adopt_works(db, command)
            db.execute((HERE / "dependants.sql").read_text())
            write_links(db)
            deploy(db, "Want fresh claims", max_claim_age="24h")
            command("checkpoint", "--key", "audit.key", "--new-key", "example.org/links")
            command("checkpoint", "--key", "audit.key", "--dir", "checkpoints")
            command("export", "lineage.jsonl.gz")
            # Work that the upgrade finds half done: an outcome to admit, and events to seal.
            linkgate.record_outcome(db, LINKS, key(1), "success")
            assert command("verify")["ok"]
        dump(server, dsn)
        shutil.copy(max(Path(scratch, "checkpoints").glob("*")), HERE / "log.checkpoint")
        for name in ("audit.key.pub", "lineage.jsonl.gz"):
            shutil.copy(Path(scratch, name), HERE)


if __name__ == "__main__":
    main()
