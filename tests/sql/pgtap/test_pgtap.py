"""Each .sql file in this folder is one pgTAP test, in a fresh database with the starter tables."""

from pathlib import Path

import pytest

from tests.support import pgtap

FILES = sorted(Path(__file__).parent.glob("*.sql"))


def test_the_suite_is_not_empty():
    assert FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pgtap(server, dsn, path):
    pgtap.load(server, dsn)
    if problems := pgtap.problems(server, dsn, path):
        pytest.fail("\n".join([path.name, *problems]), pytrace=False)
