"""Nothing that a release offered to programs has gone."""

import re
from pathlib import Path

import pytest

from tests.releases.surface import offered

LISTS = sorted(Path(__file__).parent.glob("[0-9]*/offered.txt"))
pytestmark = pytest.mark.parametrize("listed", LISTS, ids=lambda path: path.parent.name)


@pytest.fixture(scope="module")
def today():
    return offered()


def test_all_that_it_offered_is_still_there(listed, today):
    gone = sorted(set(listed.read_text("utf-8").splitlines()) - today)
    assert not gone, "\n".join(["No longer true:", *gone])


def test_its_list_has_the_answer_of_every_command_with_json(listed):
    facts = listed.read_text("utf-8")
    with_json = set(re.findall(r"(?m)^command (.+) --json is a flag$", facts))
    assert with_json == set(re.findall(r"(?m)^json (linkgate[a-z ]+?) has ", facts))
