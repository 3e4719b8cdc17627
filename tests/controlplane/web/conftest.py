import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from linkgate.web import Access, open_site
from tests.support.links import TABLE, deploy
from tests.support.logins import login
from tests.support.records import map_records
from tests.support.requirements import unavailable

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture
def artists(db):
    map_records(db)
    deploy(db, tables={TABLE: {"cardinality": "one_to_one"}}, matchers={"m": {}, "other": {}})


@pytest.fixture(scope="module")
def browser():
    found = os.environ.get("LINKGATE_TEST_BROWSER") or next(
        filter(None, map(shutil.which, _BROWSERS)), None
    )
    if not found:
        unavailable("no Chromium: install it, or name it in LINKGATE_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def site(artists, role):
    with open_site(Access(login(role("linkgate_reviewer")))) as opened:
        yield opened


@pytest.fixture
def window(browser):
    """Opens an address in a browser of its own. It may fetch nothing else, and log no error."""
    faults = []
    with ExitStack() as contexts:

        def open_at(url, **options):
            page = contexts.enter_context(browser.new_context(**options)).new_page()
            origin = url.partition("/?")[0]
            page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
            page.on("pageerror", lambda each: faults.append(each))
            page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
            page.goto(url)
            return page

        yield open_at
    assert faults == []
