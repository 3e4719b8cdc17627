"""Tells a file's format from its content."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from linkgate.errors import BadInput
from linkgate.files.delimited import Delimited
from linkgate.files.header import Known
from linkgate.files.json_rows import json_array, json_lines
from linkgate.files.mapping_set import MappingSet
from linkgate.files.options import ReadOptions
from linkgate.files.parquet import Parquet
from linkgate.files.rows import Record
from linkgate.files.source import peek
from linkgate.files.text import detect_encoding, open_text
from linkgate.files.xlsx import Workbook

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstd -dc FILE | linkgate ... -",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xz -dc FILE | linkgate ... -",
    b"BZh91AY": "compressed with bzip2. Pipe it in: bzip2 -dc FILE | linkgate ... -",
    b"%PDF-": "a PDF. Export the data as CSV",
}
_ARRAY_START = re.compile(r'\[\s*(?:[\[\]{"]|$|(?:null|true|false|-?[\d.]+)\s*,)')
_INDENTED_OBJECT_START = re.compile(r'\{\s*[\r\n]\s*"')


@dataclass(frozen=True)
class Table:
    format: str
    records: Callable[[], Iterator[Record]]
    """Starts again from the first row on each call."""
    columns: Sequence[str] = ()
    """JSON has no header: its columns are found by reading it."""
    encoding: str | None = None
    comments: Sequence[str] = ()
    """The `#` lines above the header, without the `#`."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """What stands around the rows of a JSON mapping set."""


def open_table(data: IO[bytes], name: str, known: Known, options: ReadOptions) -> Table:
    magic = peek(data, 8)
    if magic.startswith(b"PAR1"):
        parquet = Parquet(data, name)
        return Table("parquet", parquet.records, parquet.columns)
    if magic.startswith(b"PK\x03\x04"):
        workbook = Workbook(data, known, name, options.sheet)
        return Table("xlsx", workbook.records, workbook.header.columns)
    for start, advice in _UNSUPPORTED.items():
        if magic.startswith(start):
            raise BadInput(f"{name} is {advice}.")

    encoding = detect_encoding(data, options.encoding)
    with open_text(data, encoding) as stream:
        top = stream.read(2**16).lstrip("\ufeff").strip()
    lines = [line.lstrip() for line in top.splitlines() if line.strip()][:20]
    objects = sum(line.startswith("{") for line in lines)
    if (mappings := MappingSet(data, encoding, name)).is_one(top):
        return Table("json", mappings.records, encoding=encoding, metadata=mappings.metadata)
    if _ARRAY_START.match(top) or _INDENTED_OBJECT_START.match(top):
        return Table("json", partial(json_array, data, encoding, known), encoding=encoding)
    as_lines = Table("jsonl", partial(json_lines, data, encoding), encoding=encoding)
    if not top or top.startswith('{"'):
        return as_lines
    table = Delimited(data, encoding, known, name)
    if objects and sum(map(known, table.header.columns)) < 2:
        return as_lines  # whose first line is damaged
    kind = "tsv" if table.delimiter == "\t" else "csv"
    return Table(kind, table.records, table.header.columns, encoding, table.comments)
