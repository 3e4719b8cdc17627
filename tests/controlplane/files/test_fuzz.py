"""Damaged files give rows or BadInput, and a claim is always something that COPY can take."""

import json
import os
import random
from contextlib import suppress
from datetime import datetime

import psycopg
import pytest

from linkgate.errors import BadInput
from linkgate.files import Claim, RejectsWriter
from tests.controlplane.files.samples import FORMATS, as_csv, link, opened
from tests.controlplane.files.test_splink import V4, V5
from tests.controlplane.files.test_sssom import HEADER, mapping

ROUNDS = int(os.environ.get("LINKGATE_FUZZ_ROUNDS", "100"))
LINKS = [link(str(n), last_reviewed="25/04/2026 9:00", requires_review="no") for n in range(4)]
SEEDS = {kind: save(LINKS) for kind, save in FORMATS.items()} | {
    "utf-16": as_csv(LINKS).encode("utf-16"),
    "splink": FORMATS["csv"]([V4] * 3),
    "splink-jsonl": FORMATS["jsonl"]([V5] * 3),
    "sssom": (HEADER + mapping() * 3).encode(),
}
DEBRIS = [
    *(bytes([byte]) for byte in b"\"',;\t\r\n\0\xff[]{}:#%=\\-"),
    *(b"\\ud800", b"\\u0000", b"e99999", b"e-" + b"9" * 20, b"9" * 5000, b"NaN", b"[" * 2000),
    "\u0663\u00b2".encode(),
]
ODD_VALUES = [
    None,
    True,
    [],
    {},
    [[1]],
    "",
    "%",
    "sNaN",
    "-inf",
    "\ud800",
    "\0",
    1e308,
    10**400,
    -0.0,
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content))
        content[at : at + rng.choice([0, 0, 1, 9])] = rng.choice([b"", *DEBRIS])
    return bytes(content)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def count_claims(content, rejects_path):
    try:
        file = opened(content, score_scale=100)
    except BadInput:
        return 0
    with file, RejectsWriter(rejects_path, file) as rejects:
        found = list(file)
        assert len(found) == file.total
        for row in found:
            rejects.write(row.line, row.raw, getattr(row, "reason", "blocked"))
    all_fields = [row.fields for row in found if isinstance(row, Claim)]
    for fields in all_fields:
        assert {"source_id", "target_id"} <= set(fields) <= set(file.fields)
        assert abs(fields.pop("confidence_score", 0)) < 2**31
        assert isinstance(fields.pop("requires_review", True), bool)
        assert all(b"\0" not in value.encode() for value in fields.values())
        json.loads(fields.get("evidence", "[]"), parse_constant=refuse)
        if "last_reviewed" in fields and "infinity" not in fields["last_reviewed"]:
            assert datetime.fromisoformat(fields["last_reviewed"]).tzinfo
    return len(all_fields)


@pytest.mark.parametrize("kind", SEEDS)
def test_damaged_bytes(kind, tmp_path):
    rng = random.Random(kind)
    paths = [tmp_path / "rejects.csv", tmp_path / "rejects.jsonl"]
    assert count_claims(SEEDS[kind], paths[0]) >= 3
    for _ in range(ROUNDS // 5 if kind == "xlsx" else ROUNDS):
        count_claims(damaged(SEEDS[kind], rng), rng.choice(paths))


@pytest.mark.parametrize("row", [LINKS[0], V4, V5], ids=["plain", "splink 4", "splink 5"])
def test_any_value_in_any_field_spares_the_next_row(row, tmp_path):
    for name in row:
        lines = [json.dumps(each) for odd in ODD_VALUES for each in (row | {name: odd}, row)]
        assert count_claims("\n".join(lines), tmp_path / "rejects.csv") >= len(ODD_VALUES)


def test_postgresql_takes_every_claim(empty_database):
    rng = random.Random(1)
    edges = ["1e131071", "1e131072", "1e-16383", "1.5e-16383", "0e200000", "9" * 4000, "1e5000"]
    times = ["0001-01-01", "9999-12-31T23:59-15:59", "1800-01-01", "2026-01-01T00:00+01:00:00.5"]
    contents = [
        *(damaged(SEEDS[kind], rng) for kind in ("csv", "jsonl", "splink") for _ in range(ROUNDS)),
        *(json.dumps(link(evidence=[0.5])).replace("0.5", edge) for edge in edges),
        *(json.dumps(link(last_reviewed=time)) for time in times),
    ]
    with psycopg.connect(empty_database) as connection:
        connection.execute(
            "CREATE TABLE links (source_id text NOT NULL, target_id text NOT NULL,"
            " confidence_score integer, confidence_tier text, evidence jsonb, match_method text,"
            " last_reviewed timestamptz, requires_review boolean, matcher text, context text)"
        )
        sent = 0
        with connection.cursor().copy("COPY links FROM STDIN") as copy:
            for content in contents:
                with suppress(BadInput), opened(content, timezone="Europe/Amsterdam") as file:
                    for claim in (row for row in file if isinstance(row, Claim)):
                        copy.write_row([claim.fields.get(name) for name in file.fields])
                        sent += 1
        assert connection.execute("SELECT count(*) FROM links").fetchone() == (sent,)
    assert sent > 3 * ROUNDS
