"""The manual's generated pages are current, and its links lead somewhere."""

import re

import pytest

from linkgate.reference import cli, sql
from tests.support.manual import PAGES
from tests.support.paths import ROOT


def test_the_command_reference_is_current():
    assert (ROOT / "docs/reference/cli.md").read_text() == cli.page()


def test_the_sql_reference_is_current(db):
    assert (ROOT / "docs/reference/sql.md").read_text() == sql.page(db)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_import_in_the_manual_works():
    text = "\n".join(page.read_text() for page in PAGES)
    imports = re.findall(r"^from linkgate\S* import .*", text, re.MULTILINE)
    assert imports
    exec("\n".join(imports), {})


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in readme] == []
