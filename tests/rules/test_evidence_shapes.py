"""Evidence that differs only in its weights is weighed as if it had never been seen."""

import json
import random

from linkgate.plpython.rules.evidence import Scales
from linkgate.plpython.rules.policy import parse

WEIGHTS = [0.5, 0.001, 1, 7.25, 900, 0, 0.0, -0.2, -3, 1e-30, 1e308, "1", True]
EXTRAS = [
    {},
    {},
    {"source": "direct_observation"},
    {"source": "inference"},
    {"source": "direct_observation", "observed_at": "2026-01-01"},
    {"note": {"weight": 2}},
]


def test_a_remembered_shape_gives_the_same_answer():
    chance, policy = random.Random(1), parse({})
    seasoned = Scales(policy)
    for _ in range(20_000):
        signals = [
            {"signal_name": chance.choice("ab"), "weight": chance.choice(WEIGHTS)}
            | chance.choice(EXTRAS)
            for _ in range(chance.randint(1, 3))
        ]
        text, now = json.dumps(signals), 1767225600 + chance.choice([60, 10**8])
        one, other = seasoned.weigh(text, now), Scales(policy).weigh(text, now)
        assert (one.level, one.corroborated, one.errors) == (
            other.level,
            other.corroborated,
            other.errors,
        ), text
    assert seasoned._shapes
