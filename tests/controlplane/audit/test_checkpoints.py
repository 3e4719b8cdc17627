"""Keys, checkpoints and proofs."""

import json
import stat
from base64 import b64decode, b64encode

import pytest
from pymerkle import InmemoryTree

from linkgate.audit.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from linkgate.audit.notes import Note, generate_key, read_public_key, read_signing_key
from linkgate.audit.proofs import parse_proof
from linkgate.audit.prove import latest_decision, prove_consistency, prove_inclusion
from linkgate.audit.verify import verify
from linkgate.database import scalar
from linkgate.errors import BadInput, Refused
from tests.support.links import TABLE, claim, deploy, insert, key, upsert
from tests.support.logs import (
    append_plain_events,
    event_of,
    offline,
    record_outcomes,
    reseal,
    seal,
    tamper,
)

# The example in the documentation of Go's golang.org/x/mod/sumdb/note.
GO_PRIVATE = "PRIVATE+KEY+PeterNeumann+c74f20a3+AYEKFALVFGyNhPJEMzD1QIDr+Y7hfZx09iUvxdXHKDFz"
GO_PUBLIC = "PeterNeumann+c74f20a3+ARpc2QcUPDhMQegwxbzhKqiBfsVkmqq/LDE4izWy10TW"
GO_TEXT = (
    "If you think cryptography is the answer to your problem,\n"
    "then you don't know what your problem is.\n"
)
GO_SIGNATURE = (
    "x08go/ZJkuBS9UG/SffcvIAQxVBtiFupLLr8pAcElZInNIuGUgYN1FFYC2pZSNXgKvqfqdngotpRZb6KE6RyyBwJnAM="
)


def test_keys_and_notes_equal_those_of_the_reference_implementation(tmp_path):
    path = tmp_path / "key"
    path.touch(0o600)
    path.write_text(GO_PRIVATE)
    signer, note = read_signing_key(path), f"{GO_TEXT}\n— PeterNeumann {GO_SIGNATURE}\n"
    assert str(signer.public) == GO_PUBLIC
    assert str(signer.sign(GO_TEXT)) == note
    assert Note.parse(note).is_signed_by(read_public_key(GO_PUBLIC))
    assert not Note.parse(note.replace("think", "know")).is_signed_by(signer.public)


def test_a_private_key_is_private_and_never_overwritten(signing_key, tmp_path):
    path = tmp_path / "audit.key"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert read_public_key(tmp_path / "audit.key.pub") == signing_key.public
    with pytest.raises(BadInput, match="never overwritten"):
        generate_key(path, "example.org/other")
    with pytest.raises(BadInput, match="it is the private key") as refusal:
        read_public_key(path)
    assert path.read_text()[-20:-1] not in str(refusal.value)
    with pytest.raises(BadInput, match="no spaces"):
        generate_key(tmp_path / "new.key", "my log")
    path.chmod(0o644)
    with pytest.raises(BadInput, match="chmod 600"):
        read_signing_key(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", " \n").encode(),
        lambda text: f"{text}— witness.example {b64encode(bytes(76)).decode()}\n\n".encode(),
    ],
    ids=["windows", "powershell", "no last newline", "trailing spaces", "cosigned"],
)
def test_a_checkpoint_survives_being_passed_around(signing_key, tmp_path, save):
    (tmp_path / "copy").write_bytes(save(str(Checkpoint.sign(signing_key, 7, bytes(32)).note)))
    assert read_checkpoint(tmp_path / "copy", signing_key.public).size == 7


def test_a_folders_latest_checkpoint_is_its_largest_whatever_it_is_called(signing_key, tmp_path):
    for name, size in (("000000000000009", 9), ("2031-january", 5), ("0", 12)):
        note = Checkpoint.sign(signing_key, size, bytes(32)).note
        (tmp_path / f"{name}.checkpoint").write_text(str(note), "utf-8")
        assert read_checkpoint(tmp_path, signing_key.public).size == max(size, 9)


def test_a_checkpoint_needs_its_own_keys_signature(signing_key, tmp_path):
    namesake = generate_key(tmp_path / "other.key", signing_key.public.name)
    genuine = str(Checkpoint.sign(signing_key, 7, bytes(32)).note)
    for text in (str(Checkpoint.sign(namesake, 7, bytes(32)).note), genuine.replace("\n7", "\n8")):
        (tmp_path / "copy").write_text(text, "utf-8")
        with pytest.raises(Refused, match="no valid signature"):
            read_checkpoint(tmp_path / "copy", signing_key.public)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("UPDATE linkgate.lineage SET at = now() WHERE id = 100", "does not extend"),
        ("DELETE FROM linkgate.lineage WHERE id > 100", "was cut off"),
    ],
)
def test_a_rewritten_tree_is_never_signed(history, signing_key, tmp_path, damage, said):
    folder = tmp_path / "checkpoints"
    first = write_checkpoint(history, signing_key, folder)
    assert not write_checkpoint(history, signing_key, folder).is_new
    tamper(history, damage)
    append_plain_events(history, 5)
    reseal(history)
    with pytest.raises(Refused, match=said):
        write_checkpoint(history, signing_key, folder)
    assert list(folder.iterdir()) == [first.path]
    with pytest.raises(Refused, match="was altered"):
        prove_inclusion(history, 50, first.checkpoint)


def test_proofs_from_a_large_tree_are_short_and_read_little(db, signing_key, tmp_path):
    checkpoints = []
    for count in (3, 500, 20_000, 77):
        append_plain_events(db, count)
        seal(db)
        checkpoints.append(write_checkpoint(db, signing_key, tmp_path).checkpoint)
    last = checkpoints[-1]
    db.execute("ANALYZE")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    reads = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
        " WHERE relid = 'linkgate.lineage'::regclass"
    )
    for id in (1, 256, 257, 4096, 12_345, last.size):
        before = scalar(db, reads)
        proof = parse_proof(str(prove_inclusion(db, id, last)))
        proof.check(signing_key.public)
        assert (proof.facts()["event_id"], len(proof.hashes) <= 15) == (id, True)
        assert scalar(db, reads) - before <= 513
    prove_inclusion(db, 300, checkpoints[1]).check(signing_key.public)
    for place, old in enumerate(checkpoints):
        for new in checkpoints[place:]:
            parse_proof(str(prove_consistency(db, old, new))).check(signing_key.public)
    with pytest.raises(Refused, match="newer than this checkpoint"):
        prove_inclusion(db, last.size, checkpoints[1])
    with pytest.raises(BadInput, match="older one first"):
        prove_consistency(db, last, checkpoints[0])


def test_an_independent_library_gives_the_signed_root(history, signing_key, tmp_path):
    tree = InmemoryTree(algorithm="sha256")
    for (entry,) in history.execute(
        "SELECT concat(id, chr(10), (extract(epoch FROM at) * 1000000)::int8, chr(10), kind,"
        " chr(10), link_table, chr(10), link_key, chr(10), body)"
        " FROM linkgate.sealed_events JOIN linkgate.lineage ON id = event_id ORDER BY leaf_index"
    ):
        tree.append_entry(entry.encode())
    origin, size, root, *_ = (
        write_checkpoint(history, signing_key, tmp_path).path.read_text("utf-8").split("\n")
    )
    assert (origin, int(size)) == ("example.org/links", tree.get_size())
    assert b64decode(root) == tree.get_root()


def test_a_key_is_found_however_it_is_spelled(db, role):
    db.execute(
        f"CREATE TABLE dated (n int, day date, LIKE {TABLE}, PRIMARY KEY (n, day));"
        " ALTER TABLE dated DROP id, DROP source_id, DROP target_id"
    )
    deploy(db, tables={"public.dated": {"key": ["n", "day"]}})
    link = {name: value for name, value in claim().items() if name not in key()}
    insert(db, {**link, "n": 7, "day": "2024-03-04"}, table="dated")
    found = latest_decision(
        role("linkgate_auditor"), "public.dated", '{"day": "20240304", "n": "7"}'
    )
    assert found == event_of(db, "application")
    for wrong in ('{"n": 8, "day": "2024-03-04"}', "7", "{"):
        with pytest.raises(BadInput):
            latest_decision(db, "public.dated", wrong)


def test_going_on_from_a_checkpoint_reads_only_what_is_new(history, signing_key, tmp_path):
    since = write_checkpoint(history, signing_key, tmp_path).checkpoint
    assert verify(history, since=since).ok
    upsert(history, claim(1, 100), claim(2, 51), claim(6, 70), claim(40), claim(41, 10))
    record_outcomes(history, range(200, 210), "failure")
    history.execute("CALL linkgate.tick()")
    insert(history, claim(42))
    whole, rest = verify(history), verify(history, since=since)
    assert (rest.problems, rest.root, rest.seals) == ([], whole.root, 1)
    assert (rest.links, rest.decisions < 30 < 300 < whole.decisions) == (15, True)

    newer = event_of(history, "application", 40)
    for damage, event_id in (
        (f"UPDATE linkgate.lineage SET at = now() WHERE id = {newer}", newer),
        (f"DELETE FROM linkgate.lineage WHERE id = {newer}", newer),
        ("DELETE FROM linkgate.unsealed", event_of(history, "application", 42)),
        (f"UPDATE {TABLE} SET confidence_score = 99 WHERE source_id = 'a:1'", None),
    ):
        with history.transaction(force_rollback=True):
            tamper(history, damage)
            assert verify(history, since=since).problems[0].event_id == event_id


def test_the_commands_from_a_new_key_to_a_checked_proof(db, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    signing = ("checkpoint", "--key", "audit.key")
    public = ("--public-key", "audit.key.pub")
    assert offline(*signing, "--new-key", "example.org/links").stdout.startswith(
        "example.org/links+"
    )
    first = json.loads(cli(*signing, "--dir", "signed", "--json").stdout)
    insert(db, claim(1))
    assert cli(*signing, "--dir", "signed").stdout.split("\n")[1] == str(first["tree_size"] + 1)

    proof = cli("prove", "link", TABLE, json.dumps(key(1)), "--checkpoint", "signed").stdout
    assert (
        proof == cli("prove", "event", event_of(db, "application"), "--checkpoint", "signed").stdout
    )
    (tmp_path / "link").write_text(proof, "utf-8")
    facts = json.loads(offline("prove", "check", "link", *public, "--json").stdout)
    assert (json.loads(facts["link_key"]), json.loads(facts["body"])["score"]) == (key(1), 90)
    assert offline("prove", "check", "link").exit_code == 2
    entry = proof.split("\n")[1].removeprefix("extra ")
    better = b64encode(b64decode(entry).replace(b'"score":90', b'"score":99')).decode()
    (tmp_path / "link").write_text(proof.replace(entry, better), "utf-8")
    assert offline("prove", "check", "link", *public).exit_code == 1

    (tmp_path / "grown").write_bytes(
        cli("prove", "consistency", first["path"], "signed").stdout_bytes
    )
    assert offline("prove", "check", "grown", *public).stdout.startswith("The proof holds.")

    assert cli("verify", "--checkpoint", "signed").exit_code == 2
    assert "and 2 checkpoints" in cli("verify", "--checkpoint", "signed", *public).stdout
    assert json.loads(cli("verify", "--since", first["path"], *public, "--json").stdout)["ok"]
    tamper(db, "UPDATE linkgate.lineage SET at = now() WHERE id = 2")
    failed = cli("verify", "--checkpoint", "signed", *public)
    assert (failed.exit_code, failed.stdout.split("\n")[1]) == (1, "  event 2: it fails its hash")
    assert "the log was rewritten" in failed.stdout
