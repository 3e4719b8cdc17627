import csv
import gzip
import io
import json
from dataclasses import replace

import pytest

from linkgate.audit import export
from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.export import export_lineage, export_sssom
from linkgate.audit.snapshot import read_ahead
from linkgate.audit.verify import verify, verify_file
from linkgate.errors import BadInput
from tests.support.links import TABLE, claim, insert
from tests.support.logs import edit_body, event_of, offline, reseal


def exported(db, path):
    with path.open("wb") as out:
        export_lineage(db, out)
    return path


def test_an_export_verifies_as_its_database_does(history, signing_key, tmp_path):
    checkpoints = [write_checkpoint(history, signing_key, tmp_path).checkpoint]
    insert(history, claim(40))
    result = verify_file(exported(history, tmp_path / "log"), checkpoints)
    assert result == replace(verify(history, checkpoints), links=0)
    assert (result.ok, result.unsealed) == (True, 1)


@pytest.mark.parametrize(
    ("kind", "members", "check"),
    [("factor", {"factor": 9999}, "factor"), ("application", {"score": 61}, "score")],
)
def test_the_file_alone_recomputes_factors_and_scores(history, tmp_path, kind, members, check):
    id = event_of(history, kind)
    edit_body(history, id, **members)
    reseal(history)
    first = verify_file(exported(history, tmp_path / "log")).problems[0]
    assert (first.check, first.event_id) == (check, id)


def test_lines_edited_or_swapped_are_findings(history, tmp_path):
    path = exported(history, tmp_path / "log")
    lines = path.read_text("utf-8").split("\n")
    id = json.loads(lines[200])["id"]
    edited = [*lines[:200], lines[200].replace(":90", ":99"), *lines[201:]]
    swapped = [*lines[:200], lines[201], lines[200], *lines[202:]]
    for changed in (edited, swapped):
        path.write_text("\n".join(changed), "utf-8")
        result = offline("verify", "--file", path, "--json")
        assert (result.exit_code, json.loads(result.stdout)["problems"][0]["event_id"]) == (1, id)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda lines: lines[:-1], "cut off"),
        (lambda lines: lines[:200] + lines[201:], "records, not"),
        (lambda lines: lines + lines, "after its end"),
        (lambda lines: [lines[0], lines[200], *lines[1:]], "line 3 is out of order"),
        (lambda lines: [*lines[:9], b"{\n", *lines[9:]], "line 10 is no record"),
        (lambda lines: [lines[0].replace(b'"version":1', b'"version":2')], "Upgrade linkgate"),
        (lambda lines: [], "not a lineage export"),
        (lambda lines: [gzip.compress(b"".join(lines))[:-20]], "Cannot read"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "UTF-16"),
    ],
)
def test_a_file_that_is_not_a_whole_export_is_refused(history, tmp_path, change, said):
    path = exported(history, tmp_path / "log")
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(BadInput, match=said):
        verify_file(path)


def test_an_export_survives_windows(history, tmp_path):
    path = exported(history, tmp_path / "log")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert verify_file(path).ok


def test_the_command_writes_whole_files_only(db, cli, tmp_path, monkeypatch):
    insert(db, claim(1), claim(2, 10))
    path = tmp_path / "log.jsonl.gz"
    summary = json.loads(cli("export", path, "--json").stdout)
    assert summary["audit_rows"] == 1
    assert f"Checked {summary['events']} events" in offline("verify", "--file", path).stdout
    before = path.read_bytes()
    assert gzip.decompress(before).split(b"\n")[1:] == cli("export").stdout_bytes.split(b"\n")[1:]

    def lose_the_connection(connection):
        return read_ahead(connection, "SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(export.tables, "records", lose_the_connection)
    assert cli("export", path).exit_code == 3
    assert cli("export", tmp_path / "no" / "folder").exit_code == 2
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_full_disk_in_the_middle_of_the_log_leaves_the_connection_usable(db):
    class Filling(io.BytesIO):
        def write(self, data):
            if self.tell() > 100_000:
                raise OSError("no space left")
            return super().write(data)

    insert(db, *(claim(n) for n in range(3000)))
    with pytest.raises(OSError, match="no space left"):
        export_lineage(db, Filling())
    assert export_lineage(db, io.BytesIO())["events"] > 3000


def test_audit_rows_as_csv_hold_no_formula(db, cli, tmp_path):
    db.execute('CREATE ROLE "=1+1" SUPERUSER; SET ROLE "=1+1"')
    try:
        insert(db, claim(1, -5, source_id="Zoë,\n"))
    finally:
        db.execute('RESET ROLE; DROP ROLE "=1+1"')
    cli("export", tmp_path / "audit.csv")
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["db_role"], row["attempted_score"]) == ("'=1+1", "-5")
    assert json.loads(row["record_id"])["source_id"] == "Zoë,\n"
    other = cli("export", "--format", "csv", "--table", "db2.identity_matches")
    assert len(other.stdout.splitlines()) == 1


def test_sssom_has_the_published_links_and_needs_only_a_reader(db, cli, role):
    insert(db, claim(1, 90), claim(2, 60, requires_review=True), claim(3, 10))
    out = io.BytesIO()
    prefixes = {"a": "https://example.org/a/", "b": "https://example.org/b/"}
    assert export_sssom(role("linkgate_reader"), out, TABLE, prefixes) == 2
    rows = [line.split("\t") for line in out.getvalue().decode().splitlines()[-2:]]
    assert [(row[0], row[2], row[4]) for row in rows] == [
        ("a:1", "b:1", "0.90"),
        ("a:2", "b:2", "0.60"),
    ]

    command = ("export", "--format", "sssom", "--table")
    options = [word for pair in prefixes.items() for word in ("--prefix", *pair)]
    assert cli(*command, TABLE, *options).stdout.endswith("PROBABLE, requires review\n")
    assert "no prefix" in cli(*command, TABLE).stderr
    assert "no table db2.other" in cli(*command, "db2.other").stderr
