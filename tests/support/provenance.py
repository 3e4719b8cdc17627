"""Signals dated by the real clock, and a policy with a matcher named for each of the stakes."""

import json
from datetime import UTC, datetime, timedelta

from linkgate.database import scalar
from tests.support.links import claim, insert, stored

MINUTE, HOUR, DAY = 60, 3600, 86400
POLICY = {
    "gate": {"audit": "transactional"},
    "classes": {"high": {"stakes": "serious", "ceiling": 1.0}},
    "matchers": {"negligible": {"class": "low"}, "moderate": {}, "serious": {"class": "high"}},
    "signals": {
        "full_name": {"group": "name"},
        "surname": {"group": "name"},
        "born": {"durable": True},
        "gallery": {"volatile": True},
    },
    "origins": {"forum": {"trust": "low"}, "wiki": {"trust": "moderate"}},
}


def signal(name, weight=1, source=None, age=None, **fields):
    if source:
        fields["source"] = source
    if age is not None:
        fields["observed_at"] = (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    return {"signal_name": name, "weight": weight, **fields}


def seen(name, weight=1, age=MINUTE, **fields):
    return signal(name, weight, "direct_observation", age, **fields)


def written(db, evidence, matcher="negligible"):
    """A plain INSERT of a claim of 90. Gives the stored row, or else the audit's report."""
    insert(db, claim(evidence=evidence, matcher=matcher))
    return stored(db) or scalar(db, "SELECT report FROM linkgate.confidence_audit")


def assess(db, evidence, stakes="moderate", score=None):
    query = "SELECT linkgate.assess(%s, %s, %s::integer)"
    return scalar(db, query, [json.dumps(evidence), stakes, score])
