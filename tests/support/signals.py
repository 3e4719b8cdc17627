"""Builds evidence for the tests."""

import json
from datetime import datetime, timezone

from linkgate.plpython.rules.evidence import Weigher
from linkgate.plpython.rules.policy import parse

NOW = 1_800_000_000.0  # 2027-01-15T08:00:00Z
HOUR, DAY = 3600, 86400
LISTED = {
    "signals": {
        "full_name": {"group": "name"},
        "surname": {"group": "Name"},
        "born": {"durable": True},
        "gallery": {"volatile": True},
    },
    "origins": {"Web Forum": {"trust": "low"}},
}


def weigher(wanted=2, **evidence):
    return Weigher(
        parse({**LISTED, "gate": {"min_independent_signals": wanted}, "evidence": evidence})
    )


WEIGHER = weigher()


def signal(name, weight=1, source=None, age=None, **fields):
    if source is not None:
        fields["source"] = source
    if age is not None:
        # datetime.UTC is newer than the oldest Python that the rules run on.
        moment = datetime.fromtimestamp(NOW - age, timezone.utc)  # noqa: UP017
        fields["observed_at"] = moment.isoformat()
    return {"signal_name": name, "weight": weight, **fields}


def seen(name, weight=1, age=0, **fields):
    return signal(name, weight, "direct_observation", age, **fields)


def weigh(*signals, on=WEIGHER):
    return on.weigh(json.dumps(signals), NOW)


def assess(*signals, stakes="moderate", claimed_score=None, on=WEIGHER):
    return on.assessment(json.dumps(signals), NOW, stakes, claimed_score)
