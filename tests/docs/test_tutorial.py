"""Follows the tutorial, command for command, on synthetic artists."""

import csv
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from http.cookiejar import CookieJar
from pathlib import Path
from random import Random
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from examples.museums.match import COLUMNS
from linkgate.server import Server
from tests.support.manual import blocks
from tests.support.paths import ROOT

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
KEEP_DSN = '\nprintf %s "${LINKGATE_DSN:-}" > dsn'


def write_museums(folder):
    """Each museum has some of each family of three, whose names are alike."""
    random, rows = Random(0), {museum: [] for museum in COLUMNS}

    def word(letters):
        return "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=letters))

    for family in range(220):
        surname = word(random.randint(4, 12))
        for member in range(3):
            id, name, born = 3 * family + member, f"{word(7)} {surname}", random.randint(1800, 1950)
            for own in rows.values():
                if random.random() < 0.45:
                    wikidata = (
                        id if random.random() < 0.97 else random.random()
                    )  # a few ids disagree
                    years = (born, born + 70) if random.random() < 0.9 else (0, 0)
                    own.append((id, name, *years, 500_000 + id, f"Q{wikidata}"))
    for museum, header in COLUMNS.items():
        with (folder / f"{museum}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows[museum]])


@contextmanager
def serving(command, **options):
    """Yields the address that the command prints."""
    words = [*command.split(), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search("http.*", line)))
        finally:
            process.terminate()


def follow(folder, use_page):
    """Yields each output that the tutorial shows, with what the commands before it printed."""
    for script in ("match.py", "label.py"):
        shutil.copy(ROOT / "examples/museums" / script, folder)
    options, printed = {"cwd": folder, "env": os.environ | {"PATH": PATH, "LINKGATE_DSN": ""}}, ""
    try:
        for language, file, text in blocks((ROOT / "docs/tutorial.md").read_text()):
            if file:
                (folder / file).write_text(text)
            elif language == "text":
                yield text, printed
            elif "review serve" in text:
                with serving(text, **options) as address:
                    use_page(address)
            else:
                script = ["bash", "-eo", "pipefail", "-c", text + KEEP_DSN]
                done = subprocess.run(script, capture_output=True, encoding="utf-8", **options)
                assert done.returncode == 0, done.stdout + done.stderr
                options["env"]["LINKGATE_DSN"] = (folder / "dsn").read_text()
                printed = (done.stdout + done.stderr).replace("\N{BYTE ORDER MARK}", "")
    finally:
        Server(folder / ".linkgate").stop("immediate")


def see_a_spot_check(address):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    overview = browser.open(address).read().decode()
    assert "New spot check" in overview
    secret = re.search(r'name="secret" value="(.*?)"', overview)[1]
    form = urlencode({"secret": secret, "table": "db2.entity_links", "size": 50}).encode()
    browser.addheaders = [("Origin", address.partition("/?")[0])]  # as a browser sends with a form
    question = browser.open(urljoin(address, "/label/spot-check"), form).read().decode()
    assert "Are these the same?" in question
    assert re.search(r"(?si)born.*\b1[89]\d\d\b.*died", question), "the records are shown"


def words_of(text):
    """What stays the same on other data."""
    return set(re.findall(r"(?<![\w:])[a-z_]{2,}(?![\w:])", text))


def test_the_tutorial_ends_with_a_true_crosswalk(tmp_path):
    write_museums(tmp_path)
    outputs = list(follow(tmp_path, see_a_spot_check))

    assert len(outputs) == 7
    for shown, printed in outputs:
        assert words_of(shown) <= words_of(printed), printed
    with (tmp_path / "crosswalk.csv").open(encoding="utf-8-sig") as file:
        _, *rows = csv.reader(file)
    people = [{id.split(":")[1] for id in row if id} for row in rows]
    assert len(rows) > 200
    assert sum(len(each) > 1 for each in people) < len(rows) / 50
