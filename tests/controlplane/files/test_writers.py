import csv
import io
import json
from datetime import date

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from linkgate.errors import BadInput
from linkgate.files import Claim, RejectsWriter, SafeCsvWriter, read_claims
from tests.controlplane.files.samples import (
    FORMATS,
    KEY,
    as_csv,
    as_jsonl,
    claims,
    expected,
    link,
    opened,
    outline,
    rows,
)
from tests.controlplane.files.test_sssom import HEADER, mapping


def written(header, *lines):
    out = io.StringIO(newline="")
    writer = SafeCsvWriter(out, header)
    for line in lines:
        writer.write(line)
    return out.getvalue()


@pytest.mark.parametrize(
    "text",
    ["=x", "-5", "+1", "@a", "\t=x", "007", "1.10", "1e5", "1-2", "MARCH1", "1" * 16, "TRUE"],
)
def test_what_a_spreadsheet_would_run_or_respell_is_marked_as_text(text):
    assert list(csv.reader(io.StringIO(written([text], [text])))) == [[f"'{text}"]] * 2


def test_ordinary_values_are_written_plainly():
    row = ["shop:1", "'t Hooft", "123", -5, 0.5, True, None, {"a": 1}]
    assert written(["x"], row).splitlines()[1] == 'shop:1,\'t Hooft,123,-5,0.5,true,,"{""a"": 1}"'


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("'\"=-+ \t\r\n,;#07.Exé\ufeff", min_size=1, max_size=7))
@example("1.23457E+11")
@example('="007"')
@example("=x '")
def test_any_id_reads_back(text):
    assert claims(written(KEY, [text, text])) == [dict.fromkeys(KEY, text)]


def reject_all(content, path):
    with opened(content) as file, RejectsWriter(path, file) as rejects:
        for row in file:
            rejects.write(row.line, row.raw, getattr(row, "reason", "speculative"))
        assert rejects.count == file.total
    return path.read_bytes()


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.jsonl"])
@pytest.mark.parametrize("kind", FORMATS)
def test_rejects_load_again_as_the_same_claims(kind, name, tmp_path):
    links = [link("007"), link("-5", confidence_score=-3), link(" @x ", requires_review=True)]
    content = FORMATS[kind]([each | {"requires_review": False} for each in links])
    once = reject_all(content, tmp_path / name)
    assert claims(once) == claims(reject_all(once, tmp_path / name)) == claims(content)
    with opened(once) as file:
        assert file.notes == []


def test_rejects_keep_line_and_reason(tmp_path):
    content = as_csv([link(confidence_score="high", colour="=red")]) + 'a,"b\n'
    text = reject_all(content, tmp_path / "rejects.csv").decode("utf-8-sig")
    first, second = csv.DictReader(io.StringIO(text))
    assert (first["linkgate_line"], first["colour"]) == ("2", "'=red")
    assert first["linkgate_reason"] == "confidence_score 'high' is not a number"
    assert (second["linkgate_line"], second["linkgate_text"]) == ("3", 'a,"b')
    mended = rows(text.replace(",high,", ",87,"))
    assert [mended[0].fields] == expected(link())
    assert mended[1].raw == 'a,"b'


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.jsonl"])
def test_a_broken_json_line_is_mended_in_place(name, tmp_path):
    content = as_jsonl([link("a"), link("b")]).replace('"b", ', '"b" oops ')
    mended = reject_all(content, tmp_path / name).replace(b" oops", b",")
    assert claims(mended) == expected(link("a"), link("b"))


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        as_csv([link("a"), link("b?")]).encode().replace(b"?", b"\xff"),
        as_csv([link("a"), link("1.23457E+11")]),
        FORMATS["xlsx"]([link("a"), link(date(2026, 3, 1))]),
    ],
    ids=["undecodable", "rounded", "date"],
)
def test_a_damaged_id_stays_unreadable(content, name, tmp_path):
    for _ in range(2):
        content = reject_all(content, tmp_path / name)
        assert [source_id for _, source_id in outline(rows(content))] == ["a", None]


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.jsonl"])
def test_an_id_that_came_as_a_float_reloads_as_the_same_id(name, tmp_path):
    content = as_jsonl([link(9.0)])
    assert claims(reject_all(content, tmp_path / name)) == claims(content) == expected(link("9"))


def test_sssom_rejects_keep_the_sets_matcher(tmp_path):
    [row] = rows(reject_all(HEADER + mapping(), tmp_path / "rejects.csv"))
    assert isinstance(row, Claim)
    assert row.fields == claims(HEADER + mapping())[0]


def test_rejects_never_overwrite_the_input(tmp_path):
    path = tmp_path / "links.jsonl"
    path.write_text(json.dumps(link()))
    with read_claims(path, KEY) as file:
        with pytest.raises(BadInput, match="another name"):
            RejectsWriter(tmp_path / ".." / tmp_path.name / path.name, file)
        with pytest.raises(BadInput, match="Cannot write"):
            RejectsWriter(tmp_path / "absent" / "rejects.csv", file)
    assert json.loads(path.read_text()) == link()
