"""A rival is blocked, takes the place of a false winner, and joins three records into an entity."""

from psycopg.types.json import Jsonb

import linkgate
from linkgate.database import Connection, scalar
from linkgate.demo.narration import Say, require
from linkgate.review.reconcile import explained, reconcile

TABLE = "db2.identity_matches"
SETTINGS = {"cardinality": "one_to_one", "dataset": "prefix", "symmetric": True}
_SCORES = {("a:1", "b:7"): 95, ("a:1", "b:8"): 85, ("b:8", "c:3"): 90}
_CLAIM = {
    "matcher": "careful",
    "confidence_tier": "VERIFIED",
    "evidence": [{"signal_name": name, "weight": 0.5} for name in ("name", "birth_year")],
    "match_method": "fuzzy",
    "last_reviewed": "now",
    "requires_review": False,
}


def show_rivals(connection: Connection, say: Say) -> None:
    say(f"\n7. In {TABLE} a record may have one link into each other dataset.")
    keys = [{"source_id": source, "target_id": target} for source, target in _SCORES]
    claims = [
        key | _CLAIM | {"confidence_score": score}
        for key, score in zip(keys, _SCORES.values(), strict=True)
    ]
    verdicts = [each.reason or "passed" for each in linkgate.submit_many(connection, TABLE, claims)]
    require(verdicts == ["passed", "outranked", "passed"], "the rival to be outranked", verdicts)
    told = zip(_SCORES.items(), verdicts, strict=True)
    say("   => " + "; ".join(f"{a} {b} at {score} {verdict}" for ((a, b), score), verdict in told))

    say("   The first link is labelled false, and a reviewer runs `linkgate reconcile --apply`.")
    connection.execute("SELECT linkgate.record_outcome(%s, %s, 'failure')", [TABLE, Jsonb(keys[0])])
    changes = reconcile(connection, TABLE, "The first link is false").changes
    made = {each.change: each.example for each in changes}
    require(made == {"removed": keys[0], "added": keys[1]}, "the rival to take its place", made)
    for each in reversed(changes):
        say(f"   => {each.change} {' '.join((each.example or {}).values())}: {explained(each)}")

    query = "SELECT array_agg(record ORDER BY record) FROM linkgate.entity(%s, 'c:3')"
    records = scalar(connection, query, [TABLE])
    require(records == ["a:1", "b:8", "c:3"], "an entity of three records", records)
    say(f"   => The entity of c:3 is now {', '.join(records)}.")
