"""The claim's JSON Schema accepts what the real gate can read, and nothing else."""

from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator, FormatChecker

from linkgate.client.claim_schema import claim_schema
from tests.support.links import check, claim
from tests.support.provenance import signal

SCHEMA = claim_schema()
FORMATS = FormatChecker(formats=())
FORMATS.checks("date-time", raises=ValueError)(
    lambda value: not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None
)
VALIDATOR = Draft202012Validator(SCHEMA, format_checker=FORMATS)
VALUES = [
    *(None, True, False, 0, 1, -1, 1.5, 90.0, 100, 101, 10**400, {}, [], ["x"], [""], [{}]),
    *("", " ", "x", "90", "true", "exact", "inferred", "Exact", "inference"),
    *("VERIFIED", "PROBABLE", "SPECULATIVE", "verified", "x" * 200, "x" * 201, "x" * 5000),
    *([signal("a")], [signal("a")] * 256, [signal("a")] * 257, ["x"] * 257),
]
MOMENTS = ["2020-01-01", "2020-01-01T00:00:00Z", "2020-01-01T00:00:00", "2020-01-01 00:00:00+05:30"]


def disagreements(db, links):
    """A tier that does not fit its score is readable, and is the gate's alone to refuse."""
    return [
        repr(value)[:60]
        for value, link in links
        if VALIDATOR.is_valid(link)
        == (check(db, link)["reason"] in ("invalid_fields", "empty_evidence"))
    ]


@pytest.mark.parametrize("field", SCHEMA["properties"])
def test_a_claims_fields(gate, field):
    values = [*VALUES, datetime.now(UTC).isoformat()]
    links = [(value, claim(**{field: value})) for value in values]
    links.append(("absent", {name: value for name, value in claim().items() if name != field}))
    assert disagreements(gate, links) == []


@pytest.mark.parametrize(
    "field", [*SCHEMA["properties"]["evidence"]["items"]["properties"], "note"]
)
def test_a_signals_fields(gate, field):
    items = [(value, {**signal("a"), field: value}) for value in VALUES + MOMENTS]
    items.append(("absent", {name: value for name, value in signal("a").items() if name != field}))
    assert disagreements(gate, [(value, claim(evidence=[item])) for value, item in items]) == []
