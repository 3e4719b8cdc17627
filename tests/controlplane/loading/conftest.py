import json

import pytest

from linkgate.database import records, scalar
from tests.support.links import TABLE, queue


@pytest.fixture
def run(cli):
    def run(command, content, *options, table=TABLE, exit_code=0):
        result = cli(command, "-", "--table", table, "--json", *options, input=content)
        assert result.exit_code == exit_code, result.output
        summary = json.loads(result.stdout)
        assert sum(row["rows"] for row in summary["results"]) == summary["rows"]
        return {row["reason"] or row["status"]: row["rows"] for row in summary["results"]}

    return run


@pytest.fixture
def twice(db, run):
    """Runs a command, and shows that to run it again changes nothing."""

    def state():
        stored = records(db, f"SELECT * FROM {TABLE} ORDER BY source_id, target_id")
        rows = [row | {"last_reviewed": None} for row in stored]  # a load renews this
        return scalar(db, "SELECT max(id) FROM linkgate.lineage"), queue(db), rows

    def twice(*arguments, **options):
        counts = run(*arguments, **options)
        before = state()
        run(*arguments, **options)
        assert state() == before
        return counts

    return twice
