"""The pgTAP runner must be able to fail."""

import pytest

from tests.support import pgtap
from tests.support.requirements import unavailable
from tests.support.servers import temporary_database


@pytest.fixture(scope="module")
def run(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pgtap")
    (folder / "included.sql").write_text("SELECT pass(:'word');")

    def run(body):
        (folder / "test.sql").write_text(f"BEGIN;\n{body}\nROLLBACK;\n")
        return "\n".join(pgtap.problems(server, dsn, folder / "test.sql"))

    with temporary_database(server) as dsn:
        pgtap.load(server, dsn)
        yield run


@pytest.mark.parametrize("plan", ["plan(1)", "no_plan()"])
def test_passing_file_may_use_psql_commands(run, plan):
    assert run(f"SELECT {plan};\n\\set word hi\n\\ir included.sql\nSELECT finish();") == ""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("SELECT plan(1); SELECT is(1, 2, 'sum'); SELECT finish();", "have: 1"),
        ("SELECT plan(2); SELECT pass(); SELECT finish();", "ran 1 tests, but planned 2"),
        ("SELECT no_plan(); SELECT pass();", "ran 1 tests, but planned []"),
        ("SELECT 1;", "no tests ran"),
        ("SELECT plan(1); SELECT pass(); SELECT 1 / 0;", "division by zero"),
    ],
)
def test_failing_file(run, body, expected):
    assert expected in run(body)


def test_a_missing_requirement_is_a_loud_skip_but_fails_ci(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with pytest.warns(match="NOT RUN: no pgTAP"), pytest.raises(pytest.skip.Exception):
        unavailable("no pgTAP")
    monkeypatch.setenv("CI", "true")
    with pytest.raises(pytest.fail.Exception, match="no pgTAP"):
        unavailable("no pgTAP")
