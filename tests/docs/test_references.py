"""The references that are written by hand list all that the source has."""

import re

from linkgate.audit.checks.bodies import LINK_KINDS, STORY_KINDS
from linkgate.plpython.rules.reports import REASONS
from linkgate.plpython.rules.stories import REVIEWED
from tests.support.paths import ROOT

FILES = (*ROOT.glob("plpython/**/*.py"), *ROOT.glob("sql/**/*.sql"))
SOURCE = "\n".join(path.read_text() for path in FILES)


def named_in(page):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs/reference" / page).read_text()))


def test_every_sqlstate():
    raised = re.findall(
        r"""(?m)(?:ERRCODE = |sqlstate=|^[A-Z_]+ = )["']([0-9L]\w{4})["']""", SOURCE
    )
    assert {"0A000", "01L01", "LG003"} <= set(raised) <= named_in("errors.md")


def test_every_kind_reason_action_and_flag():
    kinds = re.findall(r'lineage\.append\(\s*db,\s*"(\w+)"', SOURCE)
    actions = re.findall(r'\.log\([\w.\[\]]+, "(\w+)"', SOURCE)
    assert {"draw", "displace"} <= {*kinds, *actions}
    words = {*kinds, *actions, *LINK_KINDS, *STORY_KINDS, *REASONS, *REVIEWED}
    assert words - named_in("lineage.md") == set()
