"""Runs the manual's worked examples as a reader would, and compares the output that it shows."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from linkgate.database import scalar
from linkgate.server import temporary_server
from tests.support.links import claim, insert
from tests.support.manual import blocks, section
from tests.support.paths import ROOT
from tests.support.servers import VERSION

LABELLING = re.compile(r"^# Fill in .*\n", re.MULTILINE)


@pytest.fixture(scope="module")
def psql():
    with temporary_server(VERSION, start=False) as server:
        return server.program("psql")


@pytest.fixture
def shell(dsn, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script, status=0):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"LINKGATE_DSN": dsn, "PATH": path},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.replace("\N{BYTE ORDER MARK}", "")

    return run


def assert_shows(output, shown):
    """The manual may leave lines out."""
    printed = (line.split() for line in output.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        assert line.split() in printed, output


def label(sheet, is_true):
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        for place, row in enumerate(rows):
            writer.writerow(row | {"outcome": "success" if is_true(place, row) else "failure"})


def run_and_label(shell, folder, script, is_true):
    """Fills in the latest sheet wherever a comment tells the reader to."""
    *steps, last = LABELLING.split(script)
    for step in steps:
        shell(step)
        label(folder / re.findall(r"-o (\S+)", step)[-1], is_true)
    return shell(last)


@pytest.mark.parametrize("page", ["gate", "evidence", "calibration", "published-table", "lineage"])
def test_a_concept_pages_example(page, shell, psql, tmp_path):
    example = blocks(section(f"docs/{page}.md", "An example"))
    assert example[-1].language == "text"
    output = ""
    for language, file, text in example:
        if file:
            (tmp_path / file).write_text(text)
        elif language == "sql":
            (tmp_path / "example.sql").write_text(text)
            output = shell(f'"{psql}" "$LINKGATE_DSN" -X -v ON_ERROR_STOP=1 -f example.sql')
        elif language == "sh":
            output = shell(text, status=int(text.endswith("# exits 1\n")))
        else:
            assert_shows(output, text)


def test_the_certificates_example(db, shell, tmp_path):
    example = section("docs/certificates.md", "An example")
    insert(db, *map(claim, range(1000)))
    printed = run_and_label(shell, tmp_path, blocks(example)[0].text, lambda place, _: place >= 3)
    shown = " ".join(re.findall(r"^> (.*)", example, re.MULTILINE))
    varying = re.compile(r"on \d+ \w+ \d+|certificate \d+")
    assert varying.sub("", shown) == varying.sub("", printed.splitlines()[-1])


def test_the_readme_goes_from_claims_to_a_certified_table(db, shell, tmp_path):
    (job,) = blocks(section("README.md", "From claims to a certified table"))
    lines = ["source_id,target_id,confidence_score,confidence_tier,match_method,evidence"]
    evidence = '"[{""signal_name"": ""name"", ""weight"": 1}]"'
    for n in range(400):
        lines.append(f"a:{n},b:{n},95,VERIFIED,fuzzy,{evidence}")
        lines.append(f"a:{n},b:{n + 1},85,VERIFIED,fuzzy,{evidence}")
        lines.append(f"a:x{n},b:y{n},70,PROBABLE,fuzzy,{evidence}")
    (tmp_path / "claims.csv").write_text("\n".join(lines))

    def is_true(_, row):
        return row["source_id"][2:] == row["target_id"][2:]

    with_a_server = job.text[job.text.index("linkgate install") :]
    printed = run_and_label(shell, tmp_path, with_a_server, is_true)
    assert "of the 400 links" in printed
    assert "300 sampled, 0 false" in printed
    assert scalar(db, "SELECT count(*) FROM db2.entity_links_published") == 400


def test_a_new_table_can_be_guarded(db, shell, tmp_path):
    policy, commands, table = blocks((ROOT / "docs/existing-tables.md").read_text())
    db.execute("CREATE SCHEMA crm;" + table.text)
    (tmp_path / "policy.toml").write_text(shell("linkgate policy show") + policy.text)
    shell(commands.text)
    assert scalar(db, "SELECT count(*) FROM crm.matches_published") == 0
