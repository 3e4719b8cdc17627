import json

from linkgate.database import scalar
from tests.support.links import TABLE


def test_a_misspelt_key_is_named_and_an_absent_one_is_missed(db):
    items = json.dumps([{"Key": {}, "outcome": "success"}, {}])
    answers = scalar(db, "SELECT linkgate.record_outcomes(%s, %s)", [TABLE, items])
    assert [each["error"] for each in answers] == [
        'the member "Key" is unknown',
        "the key is missing",
    ]
