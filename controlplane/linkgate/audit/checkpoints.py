"""Signed statements of the tree's size and root (C2SP tlog-checkpoint), kept in a folder."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from linkgate.audit.disk import atomic_file, read_text
from linkgate.audit.notes import Note, PublicKey, SigningKey, from_base64, to_base64
from linkgate.audit.snapshot import sealed_tree, snapshot, stored_tree
from linkgate.database import Connection
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.lineage import merkle

CHECKPOINT_INTERVAL = 3600.0  # seconds between a worker's checkpoints
_SUFFIX = ".checkpoint"
_OWN_NAME = re.compile("[0-9]{15}")
_DECIMAL = re.compile("0|[1-9][0-9]{0,17}")


def parse_count(text: str, what: str) -> int:
    if not _DECIMAL.fullmatch(text):
        raise ValueError(f"{what} is not a plain decimal number")
    return int(text)


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        """Raises ValueError. It does not check the signature."""
        note = Note.parse(text)
        lines = note.text.split("\n")[:-1]
        if len(lines) < 3 or not all(lines):
            raise ValueError("it does not start with a name, a size and a root, one on each line")
        root = from_base64(lines[2], "its root", merkle.HASH_SIZE)
        return cls(lines[0], parse_count(lines[1], "its size"), root, note)

    @classmethod
    def sign(cls, key: SigningKey, size: int, root: bytes) -> "Checkpoint":
        origin = key.public.name
        return cls(origin, size, root, key.sign(f"{origin}\n{size}\n{to_base64(root)}\n"))

    def require_signature(self, key: PublicKey, name: object = "The checkpoint") -> None:
        if self.origin != key.name or not self.note.is_signed_by(key):
            raise Refused(
                f"{name} has no valid signature by the key {key.name}+{key.id.hex()}. "
                "It was altered, or it belongs to another key."
            )


def _read(file: Path, key: PublicKey | None) -> Checkpoint:
    try:
        checkpoint = Checkpoint.parse(read_text(file, "a checkpoint"))
    except ValueError as error:
        raise BadInput(f"{file} is not a checkpoint: {error}. Copy it again.") from None
    if key:
        checkpoint.require_signature(key, file)
    return checkpoint


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob(f"*{_SUFFIX}") if not file.name.startswith("."))


def _latest(files: list[Path], key: PublicKey | None) -> tuple[Checkpoint, Path]:
    """Our own names sort by size. A file that somebody renamed has to be read to tell."""
    own = [file for file in files if _OWN_NAME.fullmatch(file.stem)]
    candidates = [*own[-1:], *(file for file in files if not _OWN_NAME.fullmatch(file.stem))]
    return max(((_read(file, key), file) for file in candidates), key=lambda each: each[0].size)


def _given_files(path: Path) -> list[Path]:
    files = _files(path) if path.is_dir() else [path]
    if not files:
        raise BadInput(f"{path} holds no checkpoint. Write one with `linkgate checkpoint`.")
    return files


def read_checkpoint(path: Path, key: PublicKey | None) -> Checkpoint:
    """A file's checkpoint, or a folder's latest. With a key, it must be signed by that key."""
    return _latest(_given_files(path), key)[0]


def read_checkpoints(path: Path, key: PublicKey) -> list[Checkpoint]:
    """A file's checkpoint, or all of a folder's."""
    return [_read(file, key) for file in _given_files(path)]


@dataclass(frozen=True)
class Written:
    checkpoint: Checkpoint
    path: Path
    is_new: bool


def write_checkpoint(connection: Connection, key: SigningKey, folder: Path) -> Written:
    """Sign what is sealed now, unless the folder has it already. Safe to call on a schedule.

    Raises Refused, and signs nothing, unless the tree extends the folder's latest checkpoint.
    """
    with _locked(folder), snapshot(connection):
        size, root = sealed_tree(connection)
        if files := _files(folder):
            previous, path = _latest(files, key.public)
            _require_extension(connection, previous, path, size, root)
            if previous.size == size:
                return Written(previous, path, is_new=False)
        with stored_tree(connection, size) as subtrees:
            if merkle.Frontier.of(size, subtrees).root() != root:
                raise Refused(
                    "The lineage does not give the last seal's root, so nothing was signed. "
                    "Run `linkgate verify`."
                )
        checkpoint = Checkpoint.sign(key, size, root)
        path = folder / f"{size:015}{_SUFFIX}"
        with atomic_file(path) as file:
            file.write(str(checkpoint.note).encode())
        return Written(checkpoint, path, is_new=True)


def _require_extension(
    connection: Connection, previous: Checkpoint, path: Path, size: int, root: bytes
) -> None:
    if size < previous.size:
        raise Refused(
            f"The tree has {size:,} events, but {path} was signed at {previous.size:,}, so nothing "
            "was signed. The log was cut off, or this is an older copy or a standby that lags. "
            "Run `linkgate verify --checkpoint`."
        )
    with stored_tree(connection, size) as subtrees:
        proof = merkle.consistency_proof(previous.size, size, subtrees)
    if not merkle.proves_consistency(previous.size, previous.root, size, root, proof):
        raise Refused(
            f"The tree does not extend {path}, so nothing was signed. The log was rewritten, or "
            "this is another database. Run `linkgate verify --checkpoint`."
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two signers must not each extend the same checkpoint in a different way."""
    from filelock import lock_descriptor  # slow to load, and `verify` never needs it

    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if sys.platform == "win32":  # which cannot lock a folder
                descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT)
            else:
                descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            lock_descriptor(descriptor)
        except OSError as error:
            raise BadInput(f"Cannot keep checkpoints in {folder}: {error.strerror}.") from None
        yield
