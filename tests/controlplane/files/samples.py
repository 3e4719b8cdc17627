"""Synthetic rows, and the ways to save them."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from linkgate.files import Claim, ReadOptions, read_claims

KEY = ("source_id", "target_id")
EVIDENCE = [{"signal_name": "name", "weight": 0.7}, {"signal_name": "year", "weight": -0.25}]


def link(source_id="007", **changes):
    return {
        "source_id": source_id,
        "target_id": "Zoë",
        "confidence_score": 87,
        "confidence_tier": "VERIFIED",
        "evidence": EVIDENCE,
        "match_method": "fuzzy",
        **changes,
    }


def expected(*links):
    return [each | {"evidence": json.dumps(each["evidence"])} for each in links]


def _grid(links):
    cells = [[json.dumps(v) if isinstance(v, list) else v for v in x.values()] for x in links]
    return [list(links[0]), *cells]


def as_csv(links, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(_grid(links))
    return out.getvalue()


def as_jsonl(links):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in links)


def saved(workbook):
    out = io.BytesIO()
    workbook.save(out)
    return out.getvalue()


def as_workbook(links):
    workbook = openpyxl.Workbook()
    for row in _grid(links):
        workbook.active.append(row)
    return workbook


def as_parquet(links, **types):
    table = pa.Table.from_pylist(links)
    for name, kind in types.items():
        table = table.set_column(table.column_names.index(name), name, table[name].cast(kind))
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


FORMATS = {
    "csv": lambda links: as_csv(links).encode(),
    "tsv": lambda links: as_csv(links, "\t").encode(),
    "jsonl": lambda links: as_jsonl(links).encode(),
    "json": lambda links: json.dumps(links, indent=1).encode(),
    "xlsx": lambda links: saved(as_workbook(links)),
    "parquet": as_parquet,
}


def stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def opened(content, table_columns=(), key=KEY, **options):
    return read_claims(stream(content), key, table_columns, ReadOptions(**options))


def rows(content, *args, **options):
    with opened(content, *args, **options) as file:
        found = list(file)
        assert len(found) == file.total
    return found


def claims(content, *args, **options):
    found = rows(content, *args, **options)
    assert all(isinstance(row, Claim) for row in found), found
    return [row.fields for row in found]


def outline(found):
    """Each row's line, and its source_id if it is a claim."""
    return [
        (row.line, row.fields["source_id"] if isinstance(row, Claim) else None) for row in found
    ]
