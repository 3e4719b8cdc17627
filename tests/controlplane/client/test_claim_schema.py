import json

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from linkgate.cli import main
from linkgate.client.claim_schema import claim_schema
from tests.support.signals import signal, weigh

EVIDENCE = claim_schema()["properties"]["evidence"]
VALUES = [None, True, 0, 1, -1, 1.5, 2.0, 10**400, "", " ", "x", "inference", [], ["x"], [""], {}]
VALUES += ["2026-01-01", "2026-01-01T00:00:00Z", "2026-01-01T00:00:00", ["x"] * 257]


def test_the_command_prints_a_valid_schema():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    Draft202012Validator.check_schema(schema)
    assert schema == claim_schema()


@pytest.mark.parametrize("field", [*EVIDENCE["items"]["properties"], "note"])
def test_the_schema_and_the_gate_accept_the_same_signals(field):
    for value in VALUES:
        item = {**signal("a"), field: value}
        assert Draft202012Validator(EVIDENCE).is_valid([item]) != bool(weigh(item).errors), value
