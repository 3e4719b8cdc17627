import csv
import gzip
import json

import pytest
from click.testing import CliRunner
from psycopg.conninfo import make_conninfo

import linkgate
from linkgate.cli import main
from linkgate.client.calls import Entity
from tests.support.entities import LINKS, guard, link
from tests.support.links import TABLE, deploy

PREFIXES = [word for name in "mnw" for word in ("--prefix", name, f"https://example.org/{name}/")]


@pytest.fixture
def museums(db):
    deploy(db, tables={TABLE: {"dataset": "prefix", "symmetric": True}})
    link(db, ("m:1", "n:é"), ("n:é", "w:1"), ("w:1", "m:2"), ("w:3", "n:3"))


def test_a_reader_gets_a_column_for_each_dataset(museums, dsn, role, tmp_path):
    reader = role("linkgate_reader").info
    login = make_conninfo(dsn, user=reader.user, password=reader.password)
    path = tmp_path / "crosswalk.csv"
    done = CliRunner().invoke(main, ["--dsn", login, "entities", str(path), "--table", TABLE])
    assert "2 entities of 6 records" in done.stderr
    assert "several rows: 1." in done.stderr
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines())) == [
        ["entity_id", "m", "n", "w"],
        ["m:1", "m:1", "n:é", "w:1"],
        ["m:1", "m:2", "", ""],
        ["n:3", "", "n:3", "w:3"],
    ]
    links = ["--dsn", login, "export", "--table", TABLE, "--format", "sssom", *PREFIXES]
    assert "Exported 4 links" in CliRunner().invoke(main, links).stderr


def test_the_other_formats(museums, cli, tmp_path):
    path = tmp_path / "crosswalk.jsonl.gz"
    assert json.loads(cli("entities", path, "--table", TABLE, "--json").stdout)["records"] == 6
    last = gzip.decompress(path.read_bytes()).splitlines()[-1]
    assert json.loads(last) == {"entity_id": "n:3", "m": None, "n": "n:3", "w": "w:3"}

    lines = cli("entities", "--table", TABLE, "--format", "sssom", *PREFIXES).stdout.splitlines()
    rows = csv.DictReader((each for each in lines if each[0] != "#"), delimiter="\t")
    assert [(row["subject_id"], row["object_id"], row["confidence"]) for row in rows] == [
        ("m:1", "n:é", ""),
        ("m:1", "w:1", ""),
        ("m:1", "m:2", ""),
        ("n:3", "w:3", ""),
    ]


def test_ids_stay_text_and_no_two_columns_share_a_name(db, cli):
    guard(db, "a text, b text", "x text NOT NULL, y text NOT NULL", dataset=["x", "y"])
    assert cli("entities", "--table", LINKS).stdout.strip("\ufeff\r\n") == "entity_id"
    link(db, ("=1+1", "007", "entity_id", "m"), table=LINKS, columns="abxy")
    assert cli("entities", "--table", LINKS).stdout.lstrip("\ufeff").splitlines() == [
        "entity_id,entity_id_,m",
        "entity_id:=1+1,'=1+1,'007",
    ]
    prefixes = [*PREFIXES, "--prefix", "entity_id", "https://example.org/e/"]
    assert "\tm:007\t" in cli("entities", "--table", LINKS, "--format", "sssom", *prefixes).stdout
    defaults = ["--subject-prefix", "m", "--object-prefix", "n"]
    published = cli("export", "--table", LINKS, "--format", "sssom", *PREFIXES, *defaults)
    assert "\tn:007\t" in published.stdout


def test_what_cannot_be_exported_says_why_and_leaves_no_file(db, cli, tmp_path):
    guard(db, "a text, b text, c text")
    for name, table, said in [
        ("out.csv", LINKS, "`ends` in its policy"),
        ("out.csv", "db2.none", "There is no table"),
        ("out.xlsx", TABLE, "No format ends in .xlsx"),
    ]:
        done = cli("entities", tmp_path / name, "--table", table)
        assert (done.exit_code, said in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_one_entity_from_python(museums, db):
    assert linkgate.entity(db, TABLE, "w:3") == Entity("n:3", {"n": ["n:3"], "w": ["w:3"]})
    assert linkgate.entity(db, TABLE, "w:3", dataset="m") is None
