"""Seeded damage to each kind of file. None may crash a reader or change what is proved."""

import gzip
import json
import random
from contextlib import suppress

import pytest

from linkgate.audit.checkpoints import read_checkpoint, write_checkpoint
from linkgate.audit.export import export_lineage
from linkgate.audit.notes import read_public_key
from linkgate.audit.proofs import read_proof
from linkgate.audit.prove import prove_consistency, prove_inclusion
from linkgate.audit.verify import verify_file
from linkgate.errors import LinkgateError
from linkgate.plpython.rules.lineage.events import event_hash
from tests.support.logs import append_plain_events, seal

SPLINTERS = [
    b"\n",
    b"\n\n",
    b" ",
    b"\0",
    b"\xff",
    b"=",
    b"-1",
    b"9" * 5000,
    b"[" * 5000,
    b"\\ud800",
]
VALUES = [None, True, -1, 0, 2**63 - 1, 10**30, 0.5, "", "x", "\ud800", [], [[]], [2**70] * 4, {}]


def mangled(data, chance):
    at = chance.randrange(len(data))
    patch = chance.choice([b"", bytes([data[at] ^ 1 << chance.randrange(8)]), *SPLINTERS])
    return data[:at] + patch + data[at + chance.choice([0, 1, 1, 40, len(data)]) :]


def test_keys_checkpoints_and_proofs(history, signing_key, tmp_path):
    public = signing_key.public
    old = write_checkpoint(history, signing_key, tmp_path).checkpoint
    append_plain_events(history, 9)
    seal(history)
    new = write_checkpoint(history, signing_key, tmp_path).checkpoint

    def proved(path):
        proof = read_proof(path)
        proof.check(public)
        return proof.facts()

    chance, path = random.Random(1), tmp_path / "fuzzed"
    for sample, read in (
        (public, read_public_key),
        (new.note, lambda path: read_checkpoint(path, public).note.text),
        (prove_inclusion(history, 100, new), proved),
        (prove_consistency(history, old, new), proved),
    ):
        path.write_bytes(data := str(sample).encode())
        truth = read(path)
        for _ in range(250):
            path.write_bytes(mangled(data, chance))
            with suppress(LinkgateError):
                assert read(path) == truth


@pytest.fixture
def lines(history, tmp_path):
    with (tmp_path / "log").open("wb") as out:
        export_lineage(history, out)
    return (tmp_path / "log").read_bytes().splitlines()


def passes(path, lines):
    path.write_bytes(b"\n".join(lines))
    with suppress(LinkgateError):
        return verify_file(path).ok
    return False


def by_sort(lines):
    """The places of each type of record and kind of event, so that rare ones get their turn."""
    places = {}
    for place, record in enumerate(map(json.loads, lines)):
        places.setdefault(record.get("kind") or record.get("type"), []).append(place)
    del places[None]
    return places


def test_damaged_records_of_an_export_never_pass(lines, tmp_path):
    chance, sorts = random.Random(2), list(by_sort(lines).values())
    for turn in range(80):
        place = chance.choice(chance.choice(sorts))
        record = json.loads(lines[place])
        if turn % 2:
            line = mangled(lines[place], chance)
        else:
            line = json.dumps(
                record | {chance.choice(list(record)): chance.choice(VALUES)}
            ).encode()
        if passes(tmp_path / "fuzzed", [*lines[:place], line, *lines[place + 1 :]]):
            assert json.loads(line) == record


def test_a_damaged_gzipped_export_passes_only_if_it_says_the_same(lines, tmp_path):
    chance, text = random.Random(4), b"\n".join(lines)
    packed = gzip.compress(text, mtime=0)
    assert passes(tmp_path / "fuzzed", [packed])
    for _ in range(40):
        if passes(tmp_path / "fuzzed", [data := mangled(packed, chance)]):
            assert gzip.decompress(data) == text


def test_forged_bodies_with_valid_hashes_never_crash_a_check(lines, tmp_path):
    chance = random.Random(3)
    sorts = [places for places in by_sort(lines).values() if b'"event"' in lines[places[0]]]
    for _ in range(30):
        forged = list(lines)
        for places in chance.sample(sorts, 5):
            event = json.loads(lines[place := chance.choice(places)])
            body = json.loads(event["body"])
            event["body"] = json.dumps(body | {chance.choice(list(body)): chance.choice(VALUES)})
            event["hash"] = event_hash(*list(event.values())[1:-1]).hex()
            forged[place] = json.dumps(event).encode()
        assert not passes(tmp_path / "fuzzed", forged)
