"""Proofs that anyone with the public key can check, with no database."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from linkgate.audit.checkpoints import Checkpoint, parse_count
from linkgate.audit.disk import read_text
from linkgate.audit.notes import PublicKey, from_base64, to_base64
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.lineage import merkle

_INCLUSION = "c2sp.org/tlog-proof@v1"
_CONSISTENCY = "linkgate/consistency-proof@v1"
_MAX_BYTES = 1 << 26
_ENTRY = re.compile(
    r"([0-9]{1,19})\n([0-9]{1,17})\n([^\n]+)\n(.*?)\n(\{[^\n]*\}|)\n(\{.*)", re.DOTALL
)
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


def _text(head: list[str], hashes: list[bytes], checkpoint: Checkpoint) -> str:
    return "\n".join([*head, *map(to_base64, hashes), "", str(checkpoint.note)])


@dataclass(frozen=True)
class InclusionProof:
    """That an event is in a checkpoint's tree. `entry` is the bytes behind the event's hash."""

    entry: bytes
    index: int
    hashes: list[bytes]
    checkpoint: Checkpoint

    def __str__(self) -> str:
        head = [_INCLUSION, f"extra {to_base64(self.entry)}", f"index {self.index}"]
        return _text(head, self.hashes, self.checkpoint)

    def holds(self) -> bool:
        tree, leaf = self.checkpoint, merkle.leaf_hash(self.entry)
        return merkle.proves_inclusion(leaf, self.index, tree.size, tree.root, self.hashes)

    def check(self, key: PublicKey) -> None:
        self.checkpoint.require_signature(key, "The proof's checkpoint")
        if not self.holds():
            raise Refused("The proof is false: its event and hashes do not give the signed root.")

    def facts(self) -> dict[str, Any]:
        match = _ENTRY.fullmatch(self.entry.decode(errors="replace"))
        if match is None:
            raise BadInput("The proof's entry is not a lineage event. Check the file's name.")
        id, micros, kind, table, key, body = match.groups()
        return {
            "proves": "inclusion",
            "origin": self.checkpoint.origin,
            "tree_size": self.checkpoint.size,
            "leaf_index": self.index,
            "event_id": int(id),
            "at": _UNIX_EPOCH + timedelta(microseconds=int(micros)),
            "kind": kind,
            "link_table": table or None,
            "link_key": key or None,
            "body": body,
        }


@dataclass(frozen=True)
class ConsistencyProof:
    """That a checkpoint's tree only appends to an older one's."""

    old: Checkpoint
    hashes: list[bytes]
    checkpoint: Checkpoint

    def __str__(self) -> str:
        head = [_CONSISTENCY, f"old {to_base64(str(self.old.note).encode())}"]
        return _text(head, self.hashes, self.checkpoint)

    def holds(self) -> bool:
        old, new = self.old, self.checkpoint
        return merkle.proves_consistency(old.size, old.root, new.size, new.root, self.hashes)

    def check(self, key: PublicKey) -> None:
        self.old.require_signature(key, "The proof's older checkpoint")
        self.checkpoint.require_signature(key, "The proof's newer checkpoint")
        if not self.holds():
            raise Refused("The proof is false: its hashes do not give both signed roots.")

    def facts(self) -> dict[str, Any]:
        return {
            "proves": "consistency",
            "origin": self.checkpoint.origin,
            "old_size": self.old.size,
            "old_root": to_base64(self.old.root),
            "tree_size": self.checkpoint.size,
            "root": to_base64(self.checkpoint.root),
        }


Proof = InclusionProof | ConsistencyProof


def _field(lines: list[str], name: str) -> str:
    if not lines or not lines[0].startswith(f"{name} "):
        raise ValueError(f"its `{name}` line is missing")
    return lines.pop(0).removeprefix(f"{name} ")


def _hashes(lines: list[str]) -> list[bytes]:
    return [from_base64(line, "one of its hashes", merkle.HASH_SIZE) for line in lines]


def parse_proof(text: str) -> Proof:
    """Raises ValueError. It checks the form alone."""
    head, _, note = text.partition("\n\n")
    kind, *lines = head.split("\n")
    if kind == _INCLUSION:
        entry = from_base64(_field(lines, "extra"), "its entry")
        index = parse_count(_field(lines, "index"), "its index")
        return InclusionProof(entry, index, _hashes(lines), Checkpoint.parse(note))
    if kind == _CONSISTENCY:
        old = from_base64(_field(lines, "old"), "its older checkpoint").decode()
        return ConsistencyProof(Checkpoint.parse(old), _hashes(lines), Checkpoint.parse(note))
    raise ValueError(f"its first line is neither {_INCLUSION} nor {_CONSISTENCY}")


def read_proof(path: Path) -> Proof:
    try:
        return parse_proof(read_text(path, "a proof", _MAX_BYTES))
    except ValueError as error:
        raise BadInput(f"{path} is not a proof: {error}. Copy it again.") from None
