"""C2SP signed notes with Ed25519, and keys in the encoding of Go's sumdb/note package."""

import os
import sys
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from linkgate.audit.disk import atomic_file, read_text
from linkgate.errors import BadInput

_ED25519 = b"\1"
_PRIVATE = "PRIVATE+KEY+"
_SIGNATURE_START = "\N{EM DASH} "
_MAX_SIGNATURES = 100


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str, what: str, size: int | None = None) -> bytes:
    """Raises ValueError, also for a second spelling of the same bytes."""
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        data = None
    if data is None or to_base64(data) != text or size not in (None, len(data)):
        raise ValueError(f"{what} is not " + (f"{size} bytes in base64" if size else "base64"))
    return data


def _is_key_name(name: str) -> bool:
    return bool(name) and name.isprintable() and " " not in name and "+" not in name


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.raw)}"


@dataclass(frozen=True)
class Note:
    text: str
    signatures: tuple[tuple[str, bytes], ...]  # a key's name; its id and the signature

    @classmethod
    def parse(cls, whole: str) -> "Note":
        """Raises ValueError."""
        text, blank_line, tail = whole.rpartition("\n\n")
        lines = tail.split("\n")
        if not blank_line or lines.pop() or not 0 < len(lines) <= _MAX_SIGNATURES:
            raise ValueError("it does not end in a blank line and signatures")
        if any(character < " " and character != "\n" for character in whole):
            raise ValueError("it holds a control character")
        signatures = []
        for line in lines:
            name, _, signature = line.removeprefix(_SIGNATURE_START).partition(" ")
            if not line.startswith(_SIGNATURE_START) or not _is_key_name(name):
                raise ValueError("a signature does not start with an em dash and a key's name")
            signatures.append((name, from_base64(signature, "a signature")))
        return cls(text + "\n", tuple(signatures))

    def __str__(self) -> str:
        lines = (f"{_SIGNATURE_START}{name} {to_base64(each)}\n" for name, each in self.signatures)
        return f"{self.text}\n{''.join(lines)}"

    def is_signed_by(self, key: PublicKey) -> bool:
        """Signatures by other keys, such as witnesses', are ignored."""
        own = [each[4:] for name, each in self.signatures if (name, each[:4]) == (key.name, key.id)]
        try:
            for signature in own:
                Ed25519PublicKey.from_public_bytes(key.raw).verify(signature, self.text.encode())
        except InvalidSignature:
            return False
        return bool(own)


class SigningKey:
    def __init__(self, name: str, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._key.public_key().public_bytes_raw())

    def sign(self, text: str) -> Note:
        return Note(text, ((self.public.name, self.public.id + self._key.sign(text.encode())),))


def public_key_path(key_path: Path) -> Path:
    return key_path.with_name(key_path.name + ".pub")


def generate_key(path: Path, name: str) -> SigningKey:
    """Write a private key that only its owner can read, and the public key beside it."""
    if not _is_key_name(name):
        raise BadInput(
            "A log's name has no spaces and no plus sign. Use one like example.org/links."
        )
    for each in (path, public_key_path(path)):
        if os.path.lexists(each):
            raise BadInput(f"{each} exists, and a key is never overwritten. Give another name.")
    seed = Ed25519PrivateKey.generate().private_bytes_raw()
    key = SigningKey(name, seed)
    with atomic_file(path, mode=0o600, replace=False) as file:
        file.write(
            f"{_PRIVATE}{name}+{key.public.id.hex()}+{to_base64(_ED25519 + seed)}\n".encode()
        )
    with atomic_file(public_key_path(path)) as file:
        file.write(f"{key.public}\n".encode())
    return key


def _key_parts(text: str) -> tuple[str, str, bytes]:
    name, _, rest = text.partition("+")
    key_id, _, encoded = rest.partition("+")
    data = from_base64(encoded, "its last part", 33)
    if not _is_key_name(name) or data[:1] != _ED25519:
        raise ValueError("it is not a named Ed25519 key")
    return name, key_id, data[1:]


def _check_id(key: PublicKey, key_id: str) -> None:
    if key.id.hex() != key_id.lower():
        raise ValueError("its parts do not belong together")


def read_signing_key(path: Path) -> SigningKey:
    text = read_text(path, "a key").strip()
    try:
        if not text.startswith(_PRIVATE):
            raise ValueError(f"it does not start with {_PRIVATE}")
        name, key_id, seed = _key_parts(text.removeprefix(_PRIVATE))
        key = SigningKey(name, seed)
        _check_id(key.public, key_id)
    except ValueError as error:
        raise BadInput(
            f"{path} is not a private key: {error}. `linkgate checkpoint --new-key` makes one."
        ) from None
    # Windows keeps rights in access lists, and reports every file as open to all.
    if sys.platform != "win32" and path.stat().st_mode & 0o007:
        raise BadInput(f"Every user can reach the private key {path}. Run chmod 600 on it.")
    return key


def read_public_key(given: str | Path) -> PublicKey:
    """`given` is the key's file, or the key itself."""
    text = str(given)
    source = "The text given"
    if text.count("+") < 2 or os.path.exists(given):
        text, source = read_text(Path(given), "a key").strip(), str(given)
    try:
        if text.startswith(_PRIVATE):
            raise ValueError("it is the private key")
        name, key_id, raw = _key_parts(text)
        key = PublicKey(name, raw)
        _check_id(key, key_id)
    except ValueError as error:
        raise BadInput(f"{source} is not a public key: {error}. Give the .pub file.") from None
    return key
