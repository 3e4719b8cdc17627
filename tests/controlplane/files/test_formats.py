import gzip
import io
import json
import os
import sys
import tracemalloc
from datetime import datetime

import pyarrow as pa
import pytest

from linkgate.errors import BadInput
from linkgate.files import read_claims, text
from tests.controlplane.files.samples import (
    FORMATS,
    KEY,
    as_csv,
    as_jsonl,
    as_parquet,
    as_workbook,
    claims,
    expected,
    link,
    opened,
    outline,
    rows,
    saved,
)

LINKS = [link("007"), link("b", confidence_score=55, confidence_tier="PROBABLE"), link("c")]
CSV = as_csv(LINKS)
HEADER, A, B, C = CSV.splitlines()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", FORMATS)
def test_the_format_comes_from_the_content(kind, pack, tmp_path):
    path = tmp_path / "links.txt"
    path.write_bytes(pack(FORMATS[kind](LINKS)))
    with read_claims(path, KEY) as file:
        assert (file.format, file.total, file.notes) == (kind, 3, [])
        assert [row.fields for row in file] == expected(*LINKS)
        assert [row.fields for row in file] == expected(*LINKS)


def test_a_pipe_on_standard_input(monkeypatch):
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(CSV.encode()))
    os.close(writer)
    with open(reader) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        with read_claims("-", KEY) as file:
            assert [row.fields for row in file] == expected(*LINKS)


SAVED_DIFFERENTLY = {
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": as_csv(LINKS, "\t").encode("utf-16"),
    "utf-16 with no mark": CSV.encode("utf-16-be"),
    "cp1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": "sep=;\n" + as_csv(LINKS, ";"),
    "title": f'[Draft] "Links", April,,\n,,,\n\n{CSV}',
    "empty rows": f"{HEADER}\n\n{A}\n,,,,,\n{B}\n \n{C}",
    "headers": CSV.replace("source_id", " Source ID").replace("match_method", "matchMethod"),
    "words": CSV.replace("VERIFIED", "Verified ").replace("fuzzy", " FUZZY"),
    "spaces": f"{HEADER}\n{A}\n{B}\n" + C.replace('"[', ' "[').replace(']"', ']" '),
    "trailing commas": CSV.replace("\n", ",,\n"),
    "joined": f"{HEADER}\n{A}\n\ufeff{HEADER}\n{B}\n{C}\n",
    "id as a formula": CSV.replace("007", '"=""007"""'),
    "pandas evidence": CSV.replace('""', "'"),
    "evidence over lines": CSV.replace("}, {", "},\n{"),
    "jsonl in utf-16": as_jsonl(LINKS).encode("utf-16"),
    "fenced csv": f"```csv\n{CSV}```\n",
    "fenced jsonl": f"```json\n// April\n{as_jsonl(LINKS)}```\n",
    "one-line array": json.dumps(LINKS),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in LINKS),
    "mixed spellings": as_jsonl(LINKS).replace("source_id", "Source ID", 1),
}


@pytest.mark.parametrize("name", SAVED_DIFFERENTLY)
def test_a_file_saved_differently_gives_the_same_claims(name):
    assert claims(SAVED_DIFFERENTLY[name]) == expected(*LINKS)


def test_a_named_encoding_and_a_guessed_one():
    content = as_csv([link(target_id="Łódź")]).encode("cp1250")
    assert claims(content, encoding="cp1250")[0]["target_id"] == "Łódź"
    with opened(content) as file:
        assert "--encoding" in file.notes[0]


def test_one_cp1252_letter_far_into_the_file():
    links = [*[link(target_id="x")] * 3000, link()]
    assert claims(as_csv(links).encode("cp1252"))[-1]["target_id"] == "Zoë"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'x,y,87,VERIFIED,"[{,fuzzy', "quote"),
        (b"x,y,8,7,VERIFIED,[],fuzzy", "7 cells under 6 columns"),
        (b"x\xff,y,87,VERIFIED,[],fuzzy", "--encoding"),
        (b"x\0,y,87,VERIFIED,[],fuzzy", "NUL"),
        (b",y,87,VERIFIED,[],fuzzy", "source_id is missing"),
        (b"1.23457E+11,y,87,VERIFIED,[],fuzzy", "spreadsheet"),
        (b"x,y,high,VERIFIED,[],fuzzy", "confidence_score 'high' is not a number"),
        (b"x,y,87,VERIFIED,[{oops,fuzzy", "not valid JSON"),
    ],
)
def test_a_bad_csv_row_costs_only_itself(bad, reason):
    found = rows(f"{HEADER}\n{A}\n".encode() + bad + f"\n{B}\n{C}\n".encode())
    assert outline(found) == [(2, "007"), (3, None), (4, "b"), (5, "c")]
    assert reason in found[1].reason


@pytest.mark.parametrize(
    "bad", ['{"source_id": "x", "evi', "[1]", "oops", '{"a":' * 100_000], ids=len
)
@pytest.mark.parametrize("position", [0, 1])
def test_a_bad_json_line_costs_only_itself(bad, position):
    lines = as_jsonl(LINKS).splitlines()
    lines.insert(position, bad)
    ids = ["007", "b", "c"]
    ids.insert(position, None)
    found = rows("\n".join(lines))
    assert outline(found) == list(enumerate(ids, 1))
    assert found[position].raw == bad


@pytest.mark.parametrize("bad", [json.dumps(link())[:-30], '{"source_id": oops}', "null"])
def test_a_bad_array_element_costs_only_itself(bad):
    good = [json.dumps(each) for each in LINKS]
    found = rows("[\n" + ",\n".join([good[0], bad, *good[1:]]) + "\n]")
    assert outline(found) == [(2, "007"), (3, None), (4, "b"), (5, "c")]


@pytest.mark.parametrize("cut", [1, 20])
def test_an_array_cut_short_says_so(cut):
    found = rows(json.dumps(LINKS)[:-cut])
    assert [name for _, name in outline(found)] == ["007", "b", *["c"] * (cut == 1), None]


def test_an_array_larger_than_the_window():
    links = [link(str(n), target_id="é" * (n % 97 + 1)) for n in range(1500)]
    assert claims(json.dumps(links)) == expected(*links)


def test_an_endless_line_is_not_held(monkeypatch):
    monkeypatch.setattr(text, "MAX_ROW_CHARS", 2000)
    found = rows(f"{HEADER}\n{A}\n{'x' * 9000}\n{B}\n")
    assert outline(found) == [(2, "007"), (3, None), (4, "b")]
    assert len(found[1].raw) == 1000


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json"])
def test_rows_are_not_kept(kind):
    def peak(count):
        content = FORMATS[kind]([link(f"{n}{'x' * 4000}") for n in range(count)])
        source = io.BytesIO(content)
        tracemalloc.start()
        try:
            with read_claims(source, KEY) as file:
                assert sum(1 for _ in file) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1200) < 1.3 * peak(300)


def test_cells_are_read_as_a_workbook_shows_them():
    workbook = as_workbook([link(7, confidence_score=0.29, last_reviewed=datetime(2026, 4, 3, 9))])
    sheet = workbook.active
    sheet["A2"].number_format, sheet["C2"].number_format = "000", "0%"
    sheet.insert_rows(1, 2)
    sheet["A1"] = "April's links"
    workbook.create_sheet("Notes", 0).append(["Read me"])
    [row] = rows(saved(workbook))
    assert row.line == 4
    assert [row.fields] == expected(
        link(confidence_score=29, last_reviewed="2026-04-03T09:00:00+00:00")
    )


@pytest.mark.parametrize("damaged", [datetime(2026, 3, 1), 1234567890123450000, "#REF!"])
def test_an_id_that_a_workbook_damaged_is_not_loaded(damaged):
    assert outline(rows(FORMATS["xlsx"]([link(damaged), link(12)]))) == [(2, None), (3, "12")]


@pytest.mark.parametrize(
    "damaged", ["1e+05", "1,2e+11", "#BEZUG!", "#NV", "#\u041d/Д", "#¡VALOR!", "#DIV/0!", "#####"]
)
def test_a_damaged_id_is_known_in_any_language(damaged):
    sound = ["#12", "#tag", "#AB", "1e5", "12E45"]
    found = outline(rows(FORMATS["csv"]([link(each) for each in (damaged, *sound)])))
    assert [source_id for _, source_id in found] == [None, *sound]


@pytest.mark.parametrize(
    ("number", "pattern", "shown"),
    [
        (12345678, "000-00-0000", "012-34-5678"),
        (21340001, r"00000\-0000", "02134-0001"),
        (12, "[$-409]00000;@", "00012"),
        (12, '"ID"0000', "ID0012"),
        (12345, "00-00", "123-45"),
        (12, "0.00", "12"),
        (1200, "#,##0", "1200"),
    ],
)
def test_an_id_is_read_as_its_number_format_shows_it(number, pattern, shown):
    workbook = as_workbook([link(number)])
    workbook.active["A2"].number_format = pattern
    assert outline(rows(saved(workbook))) == [(2, shown)]


def test_two_sheets_of_rows_need_a_choice():
    workbook = as_workbook(LINKS)
    may = workbook.copy_worksheet(workbook.active)
    may.title, may["A2"] = "May", "m"
    with pytest.raises(BadInput, match=r"'Sheet', 'May'.*--sheet"):
        opened(saved(workbook))
    with pytest.raises(BadInput, match="no such sheet"):
        opened(saved(workbook), sheet="June")
    assert claims(saved(workbook), sheet="may")[0]["source_id"] == "m"


def test_parquet_types():
    evidence = [{"signal_name": "a", "weight": 1.5, "origin": "x"}, {"signal_name": "b"}]
    row = link(12.0, confidence_score=0.29, evidence=evidence, last_reviewed=1775226600123456789)
    content = as_parquet([row], confidence_score=pa.float32(), last_reviewed=pa.timestamp("ns"))
    [claim] = claims(content, score_scale=1)
    assert (claim["source_id"], claim["confidence_score"]) == ("12", 29)
    assert claim["last_reviewed"] == "2026-04-03T14:30:00.123456+00:00"
    assert json.loads(claim["evidence"]) == evidence


def test_a_parquet_time_out_of_range_costs_only_its_row():
    links = [link("a", last_reviewed=2**63 - 1), link("b", last_reviewed=0)]
    content = as_parquet(links, last_reviewed=pa.timestamp("us"))
    assert outline(rows(content)) == [(1, None), (2, "b")]


def test_a_workbooks_last_digits():
    links = [link(confidence_score=each) for each in (0.1 + 0.7, 0.9999999999999999)]
    found = claims(FORMATS["xlsx"](links), score_scale=1)
    assert [each["confidence_score"] for each in found] == [80, 99]


@pytest.mark.parametrize(("kind", "module"), [("xlsx", "openpyxl"), ("parquet", "pyarrow.parquet")])
def test_a_missing_extra_names_the_install(kind, module, monkeypatch):
    content = FORMATS[kind](LINKS)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BadInput, match=rf"pip install '\.\[{kind}\]'"):
        opened(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(CSV.encode())[:-20], "damaged gzip"),
        (b"PK\x03\x04 nothing", "not a readable xlsx"),
        (b"PAR1 nothing", "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        (b"left,right\n1,2\n", "'left', 'right'.*--map source_id=COLUMN"),
        (b"source_id,target_id,source_id\n1,2,3\n", "two columns are named 'source_id'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_the_cause(content, message):
    with pytest.raises(BadInput, match=message):
        opened(content)


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(BadInput, match="Cannot read"):
            read_claims(path, KEY)


@pytest.mark.parametrize("content", ["", "\n\n", "[]", HEADER])
def test_no_rows(content):
    with opened(content) as file:
        assert (list(file), file.notes) == ([], ["the input has no rows."])


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize(
    "lines",
    [
        ['a,"3 inch,x,90', "b,plain,y,90", "", 'c,4",z,60'],
        ['a,"3 inch,x', 'c,4",z,60'],
        ['a,x,x,"90', 'c,y,z,60"'],
    ],
)
def test_a_quoted_cell_that_swallows_rows_stops_the_file(lines, delimiter):
    content = "\n".join(["source_id,label,target_id,confidence_score", "o,o,o,90", *lines])
    with pytest.raises(BadInput, match=f"line 3: .* runs to line {len(lines) + 2}"):
        opened(content.replace(",", delimiter))


@pytest.mark.parametrize(
    "note", ["Flat 2,\nHigh St, Bath\n\nUK", "[1, 2, 3,\n4, 5, 6, 7, 8, 9, 0]"]
)
def test_a_cell_may_still_have_lines(note):
    assert claims(as_csv([link(note=note)]), ["note"])[0]["note"] == note
